"""Install a release or a wheel into a folder of its own, without its dependencies."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from stepwatch.errors import BuildError
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.resolving import Needs, Resolver
from stepwatch.sources.environments.torch_builds import just_this_build
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.requirements import requires_dist
from stepwatch.sources.runnable import Runnable, modules_in


class Unpacker:
    def __init__(self, uv: Uv, variables: Mapping[str, str], timeout: float) -> None:
        self._uv = uv
        self._variables = variables
        self._timeout = timeout
        self._pure: dict[str, Sequence[str] | None] = {}

    def release(
        self, package: str, version: str, python: Interpreter, folder: Path
    ) -> tuple[Runnable, Sequence[str]]:
        """With the requirements that it declares, those of its extras too."""
        wanted, flags = f"{package}=={version}", tuple[str, ...]()
        if package == "torch":
            with suppress(BuildError):  # Installing it will say why.
                resolver = Resolver(self._uv, python, dict(self._variables))
                found = resolver.resolve(Needs({package: wanted}))
                wanted, flags = just_this_build(f"torch=={found.torch or version}"), found.flags
        runnable = self._unpack(wanted, python, folder, *flags)
        metadata = next(runnable.paths[0].glob("*.dist-info/METADATA")).read_bytes()
        return runnable, requires_dist(metadata)

    def wheel(self, wheel: Path, python: Interpreter, folder: Path) -> Runnable:
        return self._unpack(wheel, python, folder)

    def of_first_pure(
        self, package: str, versions: Sequence[str], python: Interpreter
    ) -> Sequence[str] | None:
        """What the lowest of these versions declares. None unless it is published and pure."""
        version = min(versions, key=Version, default="")
        if version and version not in self._pure:
            self._pure[version] = None
            with tempfile.TemporaryDirectory(dir=self._uv.folder) as folder, suppress(BuildError):
                runnable, declared = self.release(package, version, python, Path(folder))
                if not any(runnable.paths[0].rglob("*.so")):
                    self._pure[version] = declared
        return self._pure.get(version)

    def _unpack(self, what: str | Path, python: Interpreter, folder: Path, *flags: str) -> Runnable:
        target, is_here = folder / "packages", isinstance(what, Path)
        run = self._uv.run_or_raise if is_here else self._uv.run_with_index
        run(
            f"{Path(what).name} cannot be installed",
            *("pip", "install", "--quiet", "--no-deps", "--python", python.executable),
            *("--target", target, what, *flags),
            *(["--offline"] if is_here else []),
            variables=self._variables,
            timeout=self._timeout,
        )
        scripts = {file.name: file.read_bytes() for file in target.glob("bin/*") if file.is_file()}
        return Runnable(python, folder, (target,), frozenset(modules_in([target])), scripts=scripts)
