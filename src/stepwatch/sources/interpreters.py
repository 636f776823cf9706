"""Find a Python, and ask it what it has installed."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.model import Lock
from stepwatch.sources.commands import inherited_variables
from stepwatch.sources.uv import Uv

_OLDEST = (3, 8)
_QUESTION = """
import json, platform, sys, sysconfig
del sys.path[0]
answer = {"version": platform.python_version(), "path": sys.path, "packages": []}
if sys.version_info >= (3, 8):
    from importlib.metadata import distributions
    answer["packages"] = [(d.metadata["Name"], d.version, str(getattr(d, "_path", "")))
                          for d in distributions() if d.metadata.get("Name")]
answer["site"] = sysconfig.get_path("purelib")
print("\\n" + json.dumps(answer))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    lock: Lock
    site_packages: Path
    path: tuple[Path, ...]
    metadata: dict[str, Path]
    """Each package's dist-info folder."""

    @property
    def minor_version(self) -> str:
        return ".".join(self.lock.python.split(".")[:2])


def inspect(executable: Path) -> Interpreter:
    """Raises ValueError if it is no Python that the probe can run in."""
    try:
        done = subprocess.run(
            [executable, "-c", _QUESTION],
            env=inherited_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
        answer = json.loads(done.stdout.splitlines()[-1])
        version = tuple(int(part) for part in answer["version"].split(".")[:2])
    except (OSError, subprocess.TimeoutExpired, ValueError, LookupError, TypeError):
        raise ValueError("it does not run as a Python interpreter") from None
    if version < _OLDEST:
        raise ValueError(f"it is Python {answer['version']}, and benchmarks need 3.8 or newer")
    # Of two copies, the first on the path is the one in use.
    found = {canonicalize_name(name): rest for name, *rest in reversed(answer["packages"])}
    return Interpreter(
        executable,
        Lock(answer["version"], {name: found[name][0] for name in sorted(found)}),
        Path(answer["site"]),
        tuple(Path(entry) for entry in answer["path"]),
        {name: Path(folder) for name, (_, folder) in found.items()},
    )


def existing_interpreter(given: str) -> Interpreter:
    """`given` is an interpreter, a command, a virtual environment, or asv's "same"."""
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
        raise CannotMeasureError(
            f"The config asks for Python {version}, which this machine does not have. Install it "
            f"(`uv python install {version}`), change `pythons`, or use --python PATH."
        )
    try:
        return inspect(executable)
    except ValueError as error:
        raise UsageError(f"Cannot use {executable}: {error}. Change `pythons`.") from None


def _from_pyenv(version: str) -> Path | None:
    """pyenv puts only the selected versions on the PATH."""
    if not re.fullmatch(r"\d+\.\d+", version):
        return None
    root = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    return max(root.glob(f"versions/{version}.*/bin/python"), default=None)
