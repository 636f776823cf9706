"""A real conda environment: solved once, locked, and installed by rattler."""

import asyncio
import dataclasses
import json
import logging
import os
import re
import subprocess
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from stepwatch.config import matrix
from stepwatch.config.environment_file import EnvironmentFile, environment_file
from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError
from stepwatch.masking import masked
from stepwatch.model.records import Environment, Lock, digest
from stepwatch.sources.cache import make_once
from stepwatch.sources.commands import inherited_variables
from stepwatch.sources.environments.interpreters import Interpreter, inspect

log = logging.getLogger(__name__)

_T = TypeVar("_T")

LOCK_PREFIX = "conda:"
_DEFAULTS = "https://repo.anaconda.com/pkgs/main"
_SHELLS_OWN = {"_", "SHLVL", "PWD", "OLDPWD"}


class CondaEnvironment:
    def __init__(self, project: Project, environment: Environment, locks: Path) -> None:
        self._file = environment_file(project) or EnvironmentFile((), (), (), {})
        self._name = environment.name
        self._folder = project.cache_dir / "conda"
        self._locks = locks
        named = (*project.settings.conda_channels, *self._file.channels)
        channels = (_channel(project, each) for each in named if each != "nodefaults")
        self._channels = list(dict.fromkeys(channels)) or ["conda-forge"]
        asked = [_spec(*entry) for entry in matrix.conda_entries(environment).items()]
        # As under asv, `pythons` and the matrix go before the file.
        asked.append(_spec("python", environment.python))
        given = set(map(_name_in, asked))
        self._specs = [*asked, *(x for x in self._file.specs if _name_in(x) not in given)]

    def lock(self) -> dict[str, str]:
        """Each package's version and build."""

        def solve(folder: Path) -> None:
            log.info("Solving the conda environment %s", self._name)
            found = {x.name.normalized: f"{x.version} {x.build}" for x in self._solve(self._specs)}
            (folder / "conda.json").write_text(json.dumps(found))

        folder = make_once(self._locks / digest((self._channels, self._specs)), solve)
        locked: dict[str, str] = json.loads((folder / "conda.json").read_text())
        return locked

    def interpreter(self) -> Interpreter:
        import rattler

        locked = self.lock()

        def install(folder: Path) -> None:
            log.info("Building a conda environment: %d packages", len(locked))
            records = self._solve([f"{name} =={exact}" for name, exact in locked.items()])
            self._run(
                rattler.install(records, folder, execute_link_scripts=True, show_progress=False)
            )

        prefix = make_once(
            self._folder / digest((self._channels, locked)),
            install,
            lambda folder: len([*folder.glob("conda-meta/*.json")]) >= len(locked),
        )
        try:
            python = inspect(prefix / "bin" / "python")
        except ValueError as error:
            raise CannotMeasureError(f"Cannot use the Python in {prefix}: {error}.") from None
        packages = python.lock.packages | {LOCK_PREFIX + k: v for k, v in locked.items()}
        variables = _activated(prefix) | self._file.variables
        return dataclasses.replace(
            python, lock=Lock(python.lock.python, packages), variables=variables
        )

    def _solve(self, specs: Sequence[str]) -> list[Any]:
        import rattler

        machine = rattler.VirtualPackage.detect()
        return self._run(rattler.solve(self._channels, specs, virtual_packages=machine))

    def _run(self, work: Coroutine[Any, Any, _T]) -> _T:
        try:
            return asyncio.run(work)
        except Exception as error:  # rattler's have no common base.
            reason = "\n".join(f"    | {line}" for line in str(error).splitlines()[:20])
            raise CannotMeasureError(
                masked(
                    f"conda cannot make the environment {self._name} from "
                    f"{', '.join(self._channels)}. Check the matrix, the environment file and "
                    f"`conda_channels`.\n{reason}"
                )
            ) from None


def _channel(project: Project, name: str) -> str:
    if name.startswith((".", "/", "~")):
        return project.path(name).as_uri()
    return _DEFAULTS if name == "defaults" else name


def _spec(name: str, version: str) -> str:
    return f"{name}={version}" if version[:1].isalnum() else f"{name} {version}".strip()


def _name_in(spec: str) -> str:
    return re.split(r"[\s=<>!~\[]", spec.rpartition("::")[2].strip())[0].lower()


def _activated(prefix: Path) -> dict[str, str]:
    """What the packages' activation scripts change, such as the names of conda's compilers."""
    before = inherited_variables()
    path = os.pathsep.join([str(prefix / "bin"), before.get("PATH", os.defpath)])
    scripts = sorted(map(str, prefix.glob("etc/conda/activate.d/*.sh")))
    after = before | {"PATH": path, "CONDA_PREFIX": str(prefix)}
    if scripts:
        command = ["bash", "-c", 'for s in "$@"; do . "$s" >&2; done; env -0', "bash", *scripts]
        listing = subprocess.run(command, env=after, capture_output=True).stdout
        after |= dict(x.partition("=")[::2] for x in os.fsdecode(listing).split("\0") if x)
    return {k: v for k, v in after.items() if before.get(k) != v and k not in _SHELLS_OWN}
