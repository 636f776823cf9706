"""A home folder and a temporary folder for each revision, so that none uses another's caches.

The home folder links to the user's files, which keeps their logins and tools at hand. Caches begin
empty, except those that hold downloads.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config.project import Project

_XDG = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
_CACHES = (".cache", "Library/Caches", ".triton", ".nv", ".cupy", ".numba", ".pytensor", ".theano")
_DOWNLOADS = (
    *(f".cache/{each}" for each in ("huggingface", "torch/hub", "pip", "uv", "kagglehub")),
    *(f".cache/{each}" for each in ("whisper", "clip", "modelscope", "ms-playwright")),
    *(".keras", "nltk_data", "scikit_learn_data", "tensorflow_datasets"),
)
_DOWNLOADS_IN_TEMPORARY = ("data-gym-cache", "tfhub_modules")
# Their defaults may lie outside the home folder, or beside downloads.
_CACHE_VARIABLES = (
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "NUMBA_CACHE_DIR", "TORCH_EXTENSIONS_DIR"),
    *("HF_DATASETS_CACHE", "HF_MODULES_CACHE"),
)
# These have a private default, or turn a cache on by being set.
_CACHE_VARIABLES_IF_SET = (
    *("TRITON_HOME", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH"),
    *("JAX_COMPILATION_CACHE_DIR", "VLLM_CACHE_ROOT"),
)
_MOST_SETTINGS, _LARGEST_SETTING = 50, 1 << 20


@dataclass(frozen=True)
class Home:
    folder: Path
    variables: dict[str, str]
    originals: dict[str, str]
    """The user's folder for each private one, innermost first."""


class Homes:
    def __init__(self, project: Project) -> None:
        self._home = Path.home()
        self._theirs = {
            name: Path(os.environ.get(variable) or self._home / name)
            for variable, name in _XDG.items()
        }
        self._spare = project.cache_dir / "downloads"
        own = (each.removeprefix("~/") for each in project.settings.stepwatch.downloads)
        self._downloads = (*_DOWNLOADS, *own)
        self._project = project.settings.project

    def make(self, folder: Path, modules: Collection[str] = ()) -> Home:
        """`modules` are the project's, and tell which of the user's folders it has written."""
        home, temporary = folder / "home", folder / "tmp"
        temporary.mkdir(parents=True)
        for name in self._downloads:
            self._share(home / name, self._original(name), name)
        for name in _DOWNLOADS_IN_TEMPORARY:
            self._share(temporary / name, Path(tempfile.gettempdir(), name), name)
        names = {_plain(each.partition(".")[0]) for each in (self._project, *modules)}
        self._mirror(home, "", names)

        cache, variables = self._theirs[".cache"], {"HOME": str(home)}
        variables |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary))
        variables |= {variable: str(home / name) for variable, name in _XDG.items()}
        given = filter(os.environ.get, _CACHE_VARIABLES_IF_SET)
        variables |= {x: str(home / ".cache" / x.lower()) for x in (*_CACHE_VARIABLES, *given)}
        hub = os.environ.get("HF_HOME") or f"{cache}/huggingface"
        datasets = os.environ.get("HF_DATASETS_CACHE") or f"{hub}/datasets"
        downloads = {
            "HF_HOME": hub,
            "HF_DATASETS_DOWNLOADED_DATASETS_PATH": f"{datasets}/downloads",
            "TORCH_HOME": f"{cache}/torch",
        }
        for name, default in downloads.items():
            variables[name] = os.path.abspath(os.path.expanduser(os.environ.get(name) or default))
        originals = {home / name: theirs for name, theirs in self._theirs.items()}
        originals |= {home: self._home, temporary: Path(tempfile.gettempdir())}
        return Home(folder, variables, {str(ours): str(x) for ours, x in originals.items()})

    def _original(self, name: str) -> Path:
        """Where the user has what lies under this name in a usual home folder."""
        for usual, theirs in self._theirs.items():
            if Path(name).is_relative_to(usual) and not (self._home / name).exists():
                return theirs / Path(name).relative_to(usual)
        return self._theirs.get(name, self._home / name)

    def _share(self, link: Path, theirs: Path, name: str) -> None:
        """What the user has not downloaded yet goes to one folder that all revisions share."""
        if not theirs.exists():
            (theirs := self._spare / name).mkdir(parents=True, exist_ok=True)
        if not any(each.is_symlink() for each in (link, link.parent)):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(theirs)

    def _mirror(self, home: Path, name: str, project: set[str]) -> None:
        (home / name).mkdir(parents=True, exist_ok=True)
        if name in _CACHES:
            return
        inside = (Path(x) for x in (*_CACHES, *_XDG.values()) if Path(name) in Path(x).parents)
        for private in {each.relative_to(name).parts[0] for each in inside}:
            self._mirror(home, os.path.join(name, private), project)
        # Some programs go by the XDG variables, and some by the usual place.
        for theirs in (*_entries(self._original(name)), *_entries(self._home / name)):
            if os.path.lexists(ours := home / name / theirs.name):
                continue
            if _plain(theirs.name) not in project or not (name or theirs.name.startswith(".")):
                ours.symlink_to(theirs)
            elif not name.startswith(".local/"):
                _copy_settings(theirs, ours)


def _entries(folder: Path) -> list[Path]:
    """A container's user may have no home folder, or one that they cannot read."""
    return [*folder.iterdir()] if os.path.isdir(folder) and os.access(folder, os.R_OK) else []


def _copy_settings(theirs: Path, ours: Path) -> None:
    """Copy a folder of the project's without its caches. What is large in it is linked."""
    if "cache" in theirs.name.lower():
        return
    is_loop = theirs.is_symlink() and theirs.resolve() in theirs.parents
    if theirs.is_dir() and not is_loop and len(inside := _entries(theirs)) <= _MOST_SETTINGS:
        ours.mkdir()
        for each in inside:
            _copy_settings(each, ours / each.name)
    elif theirs.is_file() and theirs.stat().st_size < _LARGEST_SETTING:
        shutil.copy2(theirs, ours)
    else:
        ours.symlink_to(theirs)


def _plain(name: str) -> str:
    """The name of the program that a folder such as `.my-lib` or `my_lib.toml` belongs to."""
    return re.sub(r"[-_]|(rc|[-_]?cache)?(\..*)?$", "", name.lstrip(".").lower())
