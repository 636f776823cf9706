"""Where py-spy and memray are. Neither is ever installed into a measured environment."""

import platform
import sysconfig
from importlib import metadata
from pathlib import Path

from stepwatch.model.records import digest
from stepwatch.sources.cache import make_once
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.uv import Uv


def py_spy() -> Path:
    package = metadata.distribution("py-spy")
    programs = (Path(str(x.locate())) for x in package.files or () if x.name == "py-spy")
    return next(programs, Path(sysconfig.get_path("scripts"), "py-spy"))


def memray_for(python: Interpreter, uv: Uv, cache_dir: Path) -> Path:
    """A folder that this Python can import memray from. Raises if it cannot be installed."""
    if python.minor_version == ".".join(platform.python_version_tuple()[:2]):
        return Path(str(metadata.distribution("memray").locate_file("")))

    def install(folder: Path) -> None:
        uv.run_with_index(
            f"memray cannot be installed for Python {python.minor_version}",
            *("pip", "install", "--quiet", "--only-binary=memray", "memray"),
            *("--python", python.executable, "--target", folder),
        )

    return make_once(cache_dir / "memray" / digest(python.minor_version), install)
