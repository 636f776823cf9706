"""One environment per set of dependencies: resolved once, built once, and never changed."""

import logging
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.model.records import Environment, Lock, digest
from stepwatch.sources.cache import make_once, remove_unused
from stepwatch.sources.environments.interpreters import Interpreter, find_interpreter, inspect
from stepwatch.sources.environments.resolving import Needs, Resolution, Resolver, has_gpu
from stepwatch.sources.environments.uv import Uv

log = logging.getLogger(__name__)

_KEPT_SECONDS = 30 * 86_400
_KEPT_RENEWALS = 100


class EnvironmentCache:
    """The variants of one cell of the matrix that its revisions need."""

    def __init__(self, project: Project, uv: Uv, environment: Environment) -> None:
        self._cache_dir = project.cache_dir
        self._locks = max(_renewed_locks(project).glob("*"), default=self._cache_dir / "locks")
        self._uv = uv
        self._variables = environment.build_variables
        self.base_python = find_interpreter(environment.python, uv)
        self._identity = (
            str(self.base_python.executable),
            self.base_python.lock.python,
            self._variables,
        )
        self._built: dict[Resolution, Interpreter] = {}

    def interpreter_for(self, needs: Needs) -> Interpreter:
        interpreter = self._interpreter(self._resolution(needs))
        check_pins(needs.pins, interpreter.lock)
        return interpreter

    def interpreter_with(self, packages: Mapping[str, str]) -> Interpreter:
        """An interpreter with exactly these packages, whether or not they fit together."""
        return self._interpreter(
            Resolution(tuple(f"{n}=={v}" for n, v in sorted(packages.items())))
        )

    def _interpreter(self, resolution: Resolution) -> Interpreter:
        if resolution not in self._built:
            folder = self._cache_dir / "environments" / digest((self._identity, resolution))
            make_once(
                folder,
                lambda folder: self._build(folder, resolution),
                lambda folder: _is_whole(folder, resolution),
            )
            try:
                self._built[resolution] = inspect(folder / "bin" / "python")
            except ValueError as error:
                raise CannotMeasureError(f"{folder} is broken ({error}). Delete it.") from None
        return self._built[resolution]

    def _resolution(self, needs: Needs) -> Resolution:
        def resolve(folder: Path) -> None:
            pins_alone = msgspec.structs.replace(needs, declared=())
            preferred = self._resolution(pins_alone).lines if needs.declared else ()
            resolution = Resolver(self._uv, self.base_python, self._variables).resolve(
                needs, preferred
            )
            (folder / "lock.json").write_bytes(msgspec.json.encode(resolution))

        name = digest((self._identity, needs, has_gpu()))
        resolution = _stored_resolution(
            make_once(self._locks / name, resolve, lambda each: bool(_stored_resolution(each)))
        )
        assert resolution
        return resolution

    def _build(self, folder: Path, resolution: Resolution) -> None:
        count = len(resolution.lines)
        log.info(
            "Building an environment: Python %s, %d packages", self.base_python.lock.python, count
        )
        create_venv(self._uv, self.base_python, folder)
        if resolution.lines:
            requirements = folder / "lock.txt"
            requirements.write_text("\n".join(resolution.lines) + "\n")
            self._uv.run_with_index(
                "its dependencies cannot be installed",
                *("pip", "install", "--quiet", "--no-deps", "--compile-bytecode"),
                *("--python", folder / "bin" / "python", "--requirements", requirements),
                *resolution.flags,
                variables=self._variables,
            )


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
    remove_unused(project.cache_dir / "environments", _KEPT_SECONDS)


def _renewed_locks(project: Project) -> Path:
    return project.cache_dir / "renewed-locks" / digest(project.settings.project)


def create_venv(uv: Uv, python: Interpreter, folder: Path) -> None:
    done = uv.run("venv", "--quiet", "--no-project", "--python", python.executable, folder)
    if done.status:
        raise CannotMeasureError(f"uv cannot create an environment in {folder}:\n{done.output}")


def check_pins(pins: Mapping[str, str], lock: Lock) -> None:
    for name, line in pins.items():
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue  # A path or an address, which names no version.
        installed = lock.packages.get(name)
        if installed and not requirement.specifier.contains(installed, prereleases=True):
            raise BuildError(f"the config pins {line}, but {installed} was installed")
