"""Build and install a commit with the config's commands, or with uv where it has none."""

import dataclasses
import os
import re
import shlex
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from stepwatch.config import asv_api
from stepwatch.config.settings import Settings
from stepwatch.errors import BuildError
from stepwatch.model.records import Lock
from stepwatch.sources.commands import run_tool
from stepwatch.sources.environments.cache import create_venv
from stepwatch.sources.environments.interpreters import Interpreter, inspect
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.infrastructure_errors import blame_the_machine
from stepwatch.sources.requirements import package_in, requires_dist


def wheel_metadata(wheel: Path) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as archive:
            names = (n for n in archive.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
            return archive.read(next(names))
    except (zipfile.BadZipFile, StopIteration):
        raise BuildError(f"{wheel.name} is not a valid wheel") from None


def wheels_are_whole(folder: Path) -> bool:
    return all(map(zipfile.is_zipfile, folder.glob("*.whl")))


def package_of(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])


def own_wheel(folder: Path, project: str) -> Path | None:
    """The project's. `pip wheel` also leaves those of its dependencies."""
    wheels = sorted(folder.glob("*.whl"))
    if len(wheels) <= 1:
        return next(iter(wheels), None)
    needed = {package_in(x) for each in wheels for x in requires_dist(wheel_metadata(each))}
    own = [each for each in wheels if package_of(each) == canonicalize_name(project)]
    own = own or [each for each in wheels if package_of(each) not in needed]
    if len(own) != 1:
        raise BuildError(
            f"the build left several wheels ({', '.join(wheel.name for wheel in wheels)}); "
            "add --no-deps to build_command"
        )
    return own[0]


class Builder:
    """Builds and installs one checkout. `variables` are asv's ASV_* and the matrix's."""

    def __init__(
        self, settings: Settings, uv: Uv, source: Path, variables: Mapping[str, str], offline: bool
    ) -> None:
        self._settings = settings
        self._uv = uv
        self._source = source
        self._variables = {**variables, "ASV_BUILD_DIR": str(source)}
        self._offline = offline

    def build(self, python: Interpreter, layer: Path, wheels: Path) -> None:
        if self._settings.build_command is not None:
            self._run(self._settings.build_command, python, layer, wheels, {})
        elif not self._offline:
            self._build_with_uv(python, wheels)
        else:
            try:
                self._build_with_uv(python, wheels, "--offline", "--no-build-isolation")
            except BuildError as first:
                try:  # The environment may lack the build backend, and uv's cache have it.
                    self._build_with_uv(python, wheels, "--offline")
                except BuildError as second:
                    lacks_backend = re.search("offline|not found in the cache", second.output)
                    raise first if lacks_backend else second from None

    def install(
        self, python: Interpreter, layer: Path, wheels: Path, pins: Mapping[str, str]
    ) -> Interpreter:
        constraints = layer.with_name("pins.txt")
        plain = (re.sub(r"\[.*?\]", "", line) for line in pins.values() if "://" not in line)
        constraints.write_text("\n".join(plain))
        files = (str(constraints), *self._uv.pip.constraints)
        held = {"PIP_CONSTRAINT": " ".join(f if "://" in f else Path(f).as_uri() for f in files)}
        self._run(self._settings.install_command or [], python, layer, wheels, held)
        try:
            installed = inspect(layer / "bin" / "python")
        except ValueError as error:
            raise BuildError(f"install_command broke the environment: {error}") from None
        lock = Lock(installed.lock.python, python.lock.packages | installed.lock.packages)
        return dataclasses.replace(installed, lock=lock, variables=python.variables)

    def _build_with_uv(self, python: Interpreter, wheels: Path, *flags: str) -> None:
        self._uv.run_with_index(
            "the wheel does not build",
            *("build", "--wheel", "--python", python.executable, "--out-dir", wheels, self._source),
            *flags,
            variables=python.variables | self._variables,
            timeout=self._settings.install_timeout,
        )

    def _run(
        self,
        templates: Sequence[str],
        python: Interpreter,
        layer: Path,
        wheels: Path,
        extra: Mapping[str, str],
    ) -> None:
        self._create_layer(python, layer)
        inherited = python.variables.get("PATH") or os.environ.get("PATH", "")
        search = [str(layer / "bin"), str(python.executable.parent), inherited]
        variables = {
            **python.variables,
            **self._variables,
            **extra,
            **({"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"} if self._offline else {}),
            "ASV_ENV_DIR": str(layer),
            "ASV_BUILD_CACHE_DIR": str(wheels),
            "VIRTUAL_ENV": str(layer),
            "PIP_USER": "false",
            "PATH": os.pathsep.join(search),
        }
        fields = {k[4:].lower(): value for k, value in variables.items() if k.startswith("ASV_")}
        if wheel := own_wheel(wheels, self._settings.project):
            fields["wheel_file"] = str(wheel)
        for template in templates:
            if "{wheel_file}" in template and not wheel:
                raise BuildError("build_command left no wheel in {build_cache_dir}")
            command = asv_api.parse_command(template, fields)
            done = run_tool(
                command.argv,
                folder=self._source / (command.folder or ""),
                variables=variables | command.variables,
                timeout=self._settings.install_timeout,
            )
            accepted = command.accepted_statuses
            if accepted is not None and done.status not in accepted:
                blame_the_machine(done.output)
                raise BuildError(f"`{template}` ended with status {done.status}", done.output)

    def _create_layer(self, python: Interpreter, layer: Path) -> None:
        """A venv that sees `python`'s packages, so that commands cannot alter the shared one."""
        shutil.rmtree(layer, ignore_errors=True)
        create_venv(self._uv, python, layer)
        shared = map(str, python.site_folders)
        (site_packages,) = layer.glob("lib/*/site-packages")
        # Named to be read last: whatever the commands install must come first on the path.
        (site_packages / "~shared.pth").write_text(
            "".join(f"import site; site.addsitedir({folder!a})\n" for folder in shared)
        )
        for name in ("pip", "pip3"):
            script = layer / "bin" / name
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(layer))}/bin/python -m pip "$@"\n')
            script.chmod(0o755)
