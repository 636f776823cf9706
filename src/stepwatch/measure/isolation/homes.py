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
from itertools import islice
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
_MOST_SETTINGS, _LARGEST_SETTING = 200, 1 << 20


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
        inside = (
            Path(x).relative_to(name) for x in (*_CACHES, *_XDG.values()) if _lies_in(x, name)
        )
        for private in {each.parts[0] for each in inside}:
            if private != "Library" or (self._home / private).is_dir():
                self._mirror(home, os.path.join(name, private), project)
        # Some programs go by the XDG variables, and some by the usual place.
        for folder in filter(
            os.path.isdir, dict.fromkeys((self._original(name), self._home / name))
        ):
            for theirs in folder.iterdir() if os.access(folder, os.R_OK) else ():
                ours = home / name / theirs.name
                is_own = _plain(theirs.name) in project and (name or theirs.name[0] == ".")
                if os.path.lexists(ours) or (is_own and name.startswith(".local/")):
                    continue
                if is_own and _is_small(theirs):
                    (shutil.copytree if theirs.is_dir() else shutil.copy2)(theirs, ours)
                else:
                    ours.symlink_to(theirs)


def _lies_in(path: str, folder: str) -> bool:
    return path != folder and Path(path).is_relative_to(folder)


def _plain(name: str) -> str:
    """The name of the program that a folder such as `.my-lib` or `my_lib.toml` belongs to."""
    return re.sub(r"[-_]|(rc|[-_]?cache)?(\..*)?$", "", name.lstrip(".").lower())


def _is_small(path: Path) -> bool:
    found = [path, *islice(path.rglob("*"), _MOST_SETTINGS)]
    return len(found) <= _MOST_SETTINGS and all(x.lstat().st_size < _LARGEST_SETTING for x in found)
