"""Caches belong to one revision, and downloads and logins to all."""

import sys

import pytest
from support.toy import write_files

SUITE = """
import os, pathlib, tempfile, toy

def cached(folder):
    path = pathlib.Path(os.path.expanduser(os.path.expandvars(folder)), "toy", "table")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(toy.COST))
    return int(path.read_text())
"""
CACHES = [
    *(
        "~/.cache",
        "~/.triton",
        "~/.made",
        "~/.toy/cache",
        "$TMPDIR",
        "$XDG_CACHE_HOME",
        "$XDG_DATA_HOME",
    ),
    *("$XDG_STATE_HOME", "$TORCHINDUCTOR_CACHE_DIR", "$TRITON_CACHE_DIR", "$NUMBA_CACHE_DIR"),
    "$HF_DATASETS_CACHE",
]


@pytest.fixture
def home(toy):
    folder = toy.root / "home"
    folder.mkdir()
    unset = ("XDG_", "HF_", "TORCH_")
    toy.variables = {k: v for k, v in toy.variables.items() if not k.startswith(unset)}
    toy.variables |= {"HOME": str(folder), "NUMBA_CACHE_DIR": str(folder / "numba")}
    return folder


def files_in(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("launch", ["forkserver", "spawn"])
def test_no_revision_sees_the_caches_of_another_or_of_the_user(toy, home, launch):
    stale = (".cache", ".triton", ".local/share", ".local/state", ".toy/cache", "numba")
    write_files(home, {f"{folder}/toy/table": "7" for folder in stale})
    write_files(toy.root, {"extra/heavy.py": "import tempfile\nFOLDER = tempfile.gettempdir()"})
    toy.variables["ASV_PYTHONPATH"] = str(toy.root / "extra")
    toy.configure(launch_method=launch, stepwatch={"source_dirs": ["src"], "preload": ["heavy"]})
    folders = f"[*{CACHES}, heavy.FOLDER + '/own', tempfile.gettempdir() + '/other']"
    toy.suite(f"import heavy{SUITE}\ndef track_all():\n    return sum(map(cached, {folders}))")
    commits, before = [toy.commit(10), toy.commit(1000)], files_in(home)
    toy.stepwatch("run", *commits, "--python", sys.executable)
    count = len(CACHES) + 2
    assert [toy.values(each)["track_all"] for each in commits] == [[10 * count], [1000 * count]]
    assert files_in(home) == before


def test_downloads_are_made_once_and_logins_work(toy, home):
    logins = (".netrc", ".cache/huggingface/token", ".config/gh/hosts.yml", ".config/toy/login")
    write_files(home, dict.fromkeys(logins, "me"))
    toy.configure(stepwatch={"source_dirs": ["src"], "downloads": ["~/.cache/corpora"]})
    shared = ["$HF_HOME/hub", "~/.cache/huggingface/hub", "$TORCH_HOME/hub", "~/.cache/corpora"]
    toy.suite(f"""{SUITE}
def track_downloaded():
    return sum(map(cached, {shared}))

def track_logins():
    found = [pathlib.Path.home().joinpath(each).read_text() for each in {logins}]
    return found.count("me") + cached("$XDG_CONFIG_HOME")

def track_named(path):
    return 1
track_named.params = [os.path.expanduser("~/data")]
""")
    commits = toy.commit(10), toy.commit(1000)
    for commit in commits:
        toy.stepwatch("run", commit, "--python", sys.executable)
    assert [toy.values(each)["track_downloaded"] for each in commits] == [[40], [40]]
    assert [toy.values(each)["track_logins"] for each in commits] == [[14], [1004]]
    assert (home / ".cache/huggingface/hub/toy/table").exists()
    assert not (home / ".config/toy/table").exists()
    assert {each["row"][2][0] for each in toy.rounds("track_named")} == {repr(f"{home}/data")}
