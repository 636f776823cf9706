"""Find the folder of the project that a command is run in, and its config."""

import os
import subprocess
from pathlib import Path

from stepwatch.config.packaging_files import PACKAGING_FILES
from stepwatch.errors import UsageError

CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")


def clone_around(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def project_root() -> Path:
    """The nearest folder of this clone that has packaging files, or else the clone's top."""
    here = Path.cwd().resolve()
    top = clone_around(here) or here
    inside = (folder for folder in (here, *here.parents) if folder.is_relative_to(top))
    return next((f for f in inside if any((f / name).is_file() for name in PACKAGING_FILES)), top)


def find_config() -> Path | None:
    """The one in this folder, or else the highest in the project, such as asv_bench/'s."""
    found = [Path(name) for name in CONFIG_NAMES if Path(name).exists()]
    if len(found) > 1:
        raise UsageError(f"Both {found[0]} and {found[1]} exist. Choose one with --config FILE.")
    found = found or _configs_in(project_root())
    highest = [path for path in found if len(path.parts) == min(len(p.parts) for p in found)]
    if len(highest) > 1:
        listed = ", ".join(os.path.relpath(path) for path in highest)
        raise UsageError(f"There are several asv configs. Give --config one of: {listed}.")
    return next(iter(highest), None)


def _configs_in(root: Path) -> list[Path]:
    """git is asked, so that ignored folders and submodules are left out."""
    if not clone_around(root):
        return []
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    patterns = [f":(glob)**/{name}" for name in CONFIG_NAMES]
    listing = subprocess.run([*command, *patterns], cwd=root, capture_output=True).stdout
    paths = {root / name for name in os.fsdecode(listing).split("\0")[:-1]}
    return sorted(filter(Path.is_file, paths))
