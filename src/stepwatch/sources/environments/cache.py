"""One environment per set of dependencies: resolved once, built once, and never changed."""

import dataclasses
import logging
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from stepwatch.config import matrix
from stepwatch.config.packaging_files import strict
from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.masking import masked
from stepwatch.masking.requirements import mask_origins
from stepwatch.model.records import Environment, Lock, digest
from stepwatch.sources.cache import holding, make_once, remove_broken, remove_unused
from stepwatch.sources.environments.bytecode import compile_bytecode
from stepwatch.sources.environments.conda import LOCK_PREFIX, CondaEnvironment
from stepwatch.sources.environments.dating import DatedNeeds, resolve_as_of, without_dates
from stepwatch.sources.environments.interpreters import Interpreter, find_interpreter, inspect
from stepwatch.sources.environments.resolving import Needs, Resolver
from stepwatch.sources.environments.torch_builds import (
    Resolution,
    flags_to_find,
    just_this_build,
    suits_the_card,
)
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.gpus import has_gpu

log = logging.getLogger(__name__)

_KEPT_SECONDS, _KEPT_BY_A_NIGHT = 30 * 86_400, 7 * 86_400
_KEPT_RENEWALS = 100


class EnvironmentCache:
    """The variants of one cell of the matrix that its revisions need."""

    def __init__(self, project: Project, uv: Uv, environment: Environment) -> None:
        self._cache_dir = project.cache_dir
        self._locks = max(_renewed_locks(project).glob("*"), default=self._cache_dir / "locks")
        self._uv = uv
        self._variables = environment.build_variables
        self._built: dict[Resolution, Interpreter] = {}
        self._conda = None
        if matrix.is_conda(environment):
            self._conda = CondaEnvironment(project, environment, self._locks)
        self._python = environment.python
        self._resolved: set[Path] = set()

    @cached_property
    def base_python(self) -> Interpreter:
        return (
            self._conda.interpreter() if self._conda else find_interpreter(self._python, self._uv)
        )

    @property
    def _identity(self) -> tuple[object, ...]:
        return str(self.base_python.executable), self.base_python.lock.python, self._variables

    def check(self, needs: Needs) -> None:
        """Raise if these cannot be resolved. Nothing is installed, so conda's pip part is left."""
        if self._conda:
            self._conda.lock()
        else:
            self._resolution(needs)

    def interpreter_for(self, needs: Needs) -> Interpreter:
        interpreter = self._interpreter(self._resolution(needs))
        check_pins(needs.pins, interpreter.lock)
        return interpreter

    def interpreter_with(self, packages: Mapping[str, str]) -> Interpreter:
        """An interpreter with exactly these packages, whether or not they fit together.

        In place of a version a package may have "@ " and an address.
        """
        if known := [each for each in self._built.values() if each.lock.packages == packages]:
            return known[0]
        given = self.base_python.lock.packages if self._conda else {}
        others = {name: v for name, v in sorted(packages.items()) if given.get(name) != v}
        if any(name.startswith(LOCK_PREFIX) for name in others):
            raise CannotMeasureError("conda's packages cannot be tried one at a time.")
        lines = (f"{n} {v}" if v.startswith("@") else f"{n}=={v}" for n, v in others.items())
        resolution = Resolution(tuple(lines))
        if resolution not in self._built:
            # Two sources may state one version, and must still have different locks.
            python = self._interpreter(resolution)
            marked = {
                name: f"{python.lock.packages[name].partition('+')[0]}+{digest(address)[:8]}"
                for name, address in others.items()
                if address.startswith("@") and name in python.lock.packages
            }
            lock = Lock(python.lock.python, python.lock.packages | marked)
            self._built[resolution] = dataclasses.replace(python, lock=lock)
        return self._built[resolution]

    def resolved(self, needs: Needs, preferred: Sequence[str] = ()) -> dict[str, str]:
        """Return the packages that meet these needs, in the form that `interpreter_with` takes."""
        is_dated = isinstance(needs, DatedNeeds)
        resolution = self._resolution(needs) if is_dated else self._resolve(needs, preferred, False)
        found = (re.fullmatch(r"([\w.-]+)(?:==| (?=@))(.+)", line) for line in resolution.lines)
        return {each[1]: each[2] for each in found if each}

    def _interpreter(self, resolution: Resolution) -> Interpreter:
        if resolution not in self._built:
            folder = self._cache_dir / "environments" / digest((self._identity, resolution))
            make_once(
                folder,
                lambda folder: self._build(folder, resolution),
                lambda folder: _is_whole(folder, resolution),
            )
            try:
                self._built[resolution] = self._with_conda(inspect(folder / "bin" / "python"))
            except ValueError as error:
                raise CannotMeasureError(f"{folder} is broken ({error}). Delete it.") from None
        return self._built[resolution]

    def _with_conda(self, python: Interpreter) -> Interpreter:
        if not self._conda:
            return python
        lock = Lock(python.lock.python, self.base_python.lock.packages | python.lock.packages)
        return dataclasses.replace(python, lock=lock, variables=self.base_python.variables)

    def _resolution(self, needs: Needs) -> Resolution:
        def resolve(folder: Path, earlier: Sequence[str] = ()) -> None:
            self._resolved.add(folder)
            if isinstance(needs, DatedNeeds):
                resolution = resolve_as_of(needs, self._resolve, self.base_python, self._uv.pip)
            else:
                pins_alone = msgspec.structs.replace(needs, declared=())
                preferred = self._resolution(pins_alone).lines if needs.declared else ()
                resolution = self._resolve(needs, earlier or preferred, False)
            (folder / "lock.json").write_bytes(msgspec.json.encode(resolution))

        # A patch release of Python needs a new environment, but must not move its packages.
        kind = self._python, sys.platform, platform.machine(), self._variables
        folder = self._locks / digest((self._identity if self._conda else kind, needs, has_gpu()))
        with holding(folder, resolve, lambda each: bool(_stored_resolution(each))):
            stored = _stored_resolution(folder)
            if stored and folder not in self._resolved and not suits_the_card(stored):
                resolve(folder, stored.lines)  # A fitting build may be on offer by now.
            resolution = _stored_resolution(folder)
        assert resolution
        return resolution

    def _resolve(self, needs: Needs, preferred: Sequence[str], lowest: bool) -> Resolution:
        options = ["--resolution=lowest-direct"] if lowest else []
        if self._conda:  # As pip would, leave alone what is installed and fits.
            installed, file = self.base_python.lock.packages, self._uv.folder / "installed.txt"
            asked = (*needs.pins.values(), *needs.declared)
            unfit = {name for line in asked if (name := unmet(line, installed))}
            file.write_text("\n".join(self.base_python.metadata.keys() - unfit))
            options.append(f"--excludes={file}")
        if needs.as_of:
            options += (f"--exclude-newer-package={x}=false" for x in self._undated(needs))
        resolver = Resolver(self._uv, self.base_python, self._variables, options)
        return resolver.resolve(needs, preferred)

    def _undated(self, needs: Needs) -> list[str]:
        try:
            newest = self._resolve(msgspec.structs.replace(needs, as_of=None), (), False)
        except BuildError:
            return []
        if names := without_dates(newest, self._uv.pip):
            log.warning("`as_of` cannot apply to %s: the index gives no dates.", ", ".join(names))
        return names

    def _build(self, folder: Path, resolution: Resolution) -> None:
        count = len(resolution.lines)
        log.info(
            "Building an environment: Python %s, %d packages", self.base_python.lock.python, count
        )
        sees_conda = ["--system-site-packages"] if self._conda else []
        create_venv(self._uv, self.base_python, folder, *sees_conda)
        if resolution.lines:
            requirements = folder / "lock.txt"
            requirements.write_text("\n".join(map(just_this_build, resolution.lines)) + "\n")
            self._uv.run_with_index(
                "its dependencies cannot be installed",
                *("pip", "install", "--quiet", "--no-deps"),
                *("--python", folder / "bin" / "python", "--requirements", requirements),
                *flags_to_find(resolution, self._uv.pip),
                variables=self.base_python.variables | self._variables,
            )
            # CI keys its cache by this file, so it stays, without the passwords in its addresses.
            requirements.write_text(masked(requirements.read_text()))
            mask_origins(folder)
            compile_bytecode(folder)


def _stored_resolution(folder: Path) -> Resolution | None:
    try:
        return msgspec.json.decode((folder / "lock.json").read_bytes(), type=Resolution)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _is_whole(folder: Path, resolution: Resolution) -> bool:
    """Whether a venv is intact. Without pyvenv.cfg it would import the system's packages."""
    installed = list(folder.glob("lib/*/site-packages/*.dist-info/RECORD"))
    runs = os.access(folder / "bin" / "python", os.X_OK) and (folder / "pyvenv.cfg").is_file()
    wanted = [line for line in resolution.lines if line[:1].isalnum()]
    return runs and len(installed) >= len(wanted)


def renew_locks(project: Project) -> None:
    """Resolve this project's packages anew from now on. Others in the cache keep theirs."""
    # The last few stay, since shards that share the folder may be reading them.
    for old in sorted(_renewed_locks(project).glob("*"))[:-_KEPT_RENEWALS]:
        shutil.rmtree(old, ignore_errors=True)
    (_renewed_locks(project) / str(time.time_ns())).mkdir(parents=True, exist_ok=True)


def remove_unused_environments(project: Project, *, after_a_night: bool = False) -> None:
    """A night has used all that is current, and CI saves the rest again with each change."""
    for kind in ("environments", "conda", "copies"):
        remove_unused(
            project.cache_dir / kind, _KEPT_BY_A_NIGHT if after_a_night else _KEPT_SECONDS
        )
    if after_a_night:
        remove_broken(project.cache_dir / "environments", lambda x: (x / "bin/python").exists())


def _renewed_locks(project: Project) -> Path:
    return project.cache_dir / "renewed-locks" / digest(project.settings.project)


def create_venv(uv: Uv, python: Interpreter, folder: Path, *flags: str) -> None:
    done = uv.run("venv", "--quiet", "--no-project", "--python", python.executable, *flags, folder)
    if done.status:
        raise CannotMeasureError(f"uv cannot create an environment in {folder}:\n{done.output}")


def check_pins(pins: Mapping[str, str], lock: Lock) -> None:
    for name, line in pins.items():
        if unmet(line, lock.packages):
            raise BuildError(f"the config pins {line}, but {lock.packages[name]} was installed")


def unmet(line: str, installed: Mapping[str, str]) -> str | None:
    """The package that a requirement names, if it is installed in a version that does not fit."""
    try:
        requirement = Requirement(strict(line))
    except InvalidRequirement:
        return None  # A path or an address, which names no version.
    name = canonicalize_name(requirement.name)
    fits = name not in installed or requirement.specifier.contains(installed[name], True)
    return None if fits else name
