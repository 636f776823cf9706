"""Files that are generated from a seed once, and then serve every revision and environment."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path


def fixtures_folder():
    # Each revision has a ~/.cache of its own, so they lie beside the environments.
    if not os.environ.get("BENCH_FIXTURES") and "ASV_CONF_DIR" in os.environ:  # unversioned
        config = Path(os.environ["ASV_CONF_DIR"])  # unversioned
        root = config.parents[1] if config.parent.name == "benchmarks" else config  # unversioned
        return root / ".asv" / "fixtures"  # unversioned
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("BENCH_FIXTURES") or f"{cache}/stepwatch-fixtures").expanduser()


def fixture(name, recipe, make, parent=None):
    """The folder that `make(folder)` filled. `recipe` holds all that decides its content."""
    parent = Path(parent or fixtures_folder())
    folder = parent / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    if folder.is_dir():
        return folder
    parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=f".{name}-", dir=parent))
    try:
        make(draft)
        draft.rename(folder)
    except OSError:
        if not folder.is_dir():  # Otherwise another process has just made it.
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder
