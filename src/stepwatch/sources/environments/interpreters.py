"""Find a Python, and ask it what it has installed."""

import ast
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.model.records import Lock
from stepwatch.sources.commands import inherited_variables
from stepwatch.sources.environments.uv import Uv

_OLDEST = (3, 8)
# It imports nothing, which makes it several times quicker.
_QUESTION = (
    "import sys; "
    "print('\\n' + ascii((sys.version.split()[0], sys.path[1:], sys.executable, sys.prefix)))"
)


class MissingPythonError(CannotMeasureError):
    pass


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    lock: Lock
    path: tuple[Path, ...]
    metadata: dict[str, Path]
    """Each package's dist-info folder."""
    program: Path
    """The file that runs, behind any link or wrapper."""
    prefix: Path
    variables: dict[str, str] = field(default_factory=dict)
    """What activating a conda environment sets."""

    @property
    def site_folders(self) -> list[Path]:
        return [each for each in self.path if each.name in ("site-packages", "dist-packages")]

    @property
    def minor_version(self) -> str:
        return ".".join(self.lock.python.split(".")[:2])


def inspect(executable: Path) -> Interpreter:
    """Ask a Python for its version and packages. Raises ValueError if the probe cannot use it."""
    try:
        done = subprocess.run(
            [executable, "-c", _QUESTION],
            env=inherited_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
        version, path, program, prefix = ast.literal_eval(done.stdout.splitlines()[-1].decode())
        minor = tuple(int(part) for part in version.split(".")[:2])
    except (OSError, subprocess.TimeoutExpired, ValueError, SyntaxError, LookupError, TypeError):
        raise ValueError("it does not run as a Python interpreter") from None
    if minor < _OLDEST:
        raise ValueError(f"it is Python {version}, and benchmarks need 3.8 or newer")
    # Of two copies, the first on the path is the one in use.
    found = {name: (number, folder) for name, number, folder in reversed([*_packages(path)])}
    return Interpreter(
        executable,
        Lock(version, {name: found[name][0] for name in sorted(found)}),
        tuple(map(Path, path)),
        {name: folder for name, (_, folder) in found.items()},
        Path(program).resolve(),
        Path(prefix),
    )


def _packages(path: list[str]) -> Iterator[tuple[str, str, Path]]:
    for package in distributions(path=path):
        # Parsing all the metadata, with its long description, would take most of the time.
        text = package.read_text("METADATA") or package.read_text("PKG-INFO")
        name, version = (
            re.search(rf"(?im)^{key}: *(.*\S)", text or package.read_text("") or "")
            for key in ("Name", "Version")
        )
        if name and version:
            yield canonicalize_name(name[1]), version[1], Path(str(getattr(package, "_path", "")))


def existing_interpreter(given: str) -> Interpreter:
    """Find the Python of an interpreter path, a command, a venv, or asv's "same"."""
    path = Path(sys.executable if given == "same" else given).expanduser()
    located = shutil.which(path / "bin" / "python" if path.is_dir() else str(path))
    cure = "Give --python the path of an interpreter, such as .venv/bin/python."
    if not located:
        raise UsageError(f"There is no Python at {given}. {cure}")
    try:
        # Links stay unresolved: a virtual environment's python is one.
        return inspect(Path(os.path.abspath(located)))
    except ValueError as error:
        raise UsageError(f"Cannot use {given}: {error}. {cure}") from None


def find_interpreter(version: str, uv: Uv) -> Interpreter:
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    request = str(Path(sys.executable).resolve()) if version == own else version
    found = uv.run("python", "find", "--system", "--no-project", "--", request)
    executable = _from_pyenv(version) if found.status else Path(found.last_line)
    if executable is None:
        raise MissingPythonError(
            f"The config asks for Python {version}, which this machine does not have. Install it "
            f"(`uv python install {version}`), change `pythons`, or use --python PATH."
        )
    try:
        return inspect(executable)
    except ValueError as error:
        raise UsageError(f"Cannot use {executable}: {error}. Change `pythons`.") from None


def _from_pyenv(version: str) -> Path | None:
    """Find a version that pyenv has installed but not put on the PATH."""
    if not re.fullmatch(r"\d+\.\d+", version):
        return None
    root = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    return max(root.glob(f"versions/{version}.*/bin/python"), default=None)
