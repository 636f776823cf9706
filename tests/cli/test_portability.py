"""Reading and publishing need nothing of Linux, of the locale or of the time zone."""

import json
import os
import subprocess
import sys

from support.reading import call, contents, copy_of_format_1, detected
from support.toy import Toy

from stepwatch.store.files import is_plain_name

# Libraries are imported first: they ask which platform this is, and not what it has.
WITHOUT_POSIX = """
import json, os, pathlib, signal, sys, warnings
import asyncio, filelock, pandas, platformdirs, pyarrow, rich.console, subprocess, uuid
for name in ("fcntl", "resource", "pwd", "grp", "termios"):
    sys.modules[name] = None
filelock.has_fcntl = False
for name in "fork getuid killpg setsid sched_getaffinity uname O_NOFOLLOW O_NONBLOCK".split():
    delattr(os, name)
for name in ("SIGKILL", "SIGALRM", "SIGPIPE", "SIGHUP", "setitimer"):
    delattr(signal, name)

def as_on_windows(event, arguments):
    if event == "os.rename" and os.path.isdir(arguments[1]):
        raise FileExistsError(arguments[1])

sys.addaudithook(as_on_windows)
warnings.filterwarnings("error", category=EncodingWarning, module="stepwatch")

import stepwatch, stepwatch.report.site.folder
stepwatch.report.site.folder._exchange = lambda *_: False
from stepwatch.cli.main import app
for command in json.loads(sys.argv[1]):
    assert not app(command, standalone_mode=False)
assert len(stepwatch.load_results(next(pathlib.Path().glob("r*"))))
"""


def test_reading_without_posix_in_an_ascii_locale_on_the_other_side_of_the_world(tmp_path):
    folder = tmp_path / "Zoë's café"
    results = copy_of_format_1(folder / "résultats 1")
    (results / "box").rename(results / "bôx 1")
    config = {"project": "tøy", "results_dir": results.name}
    (folder / "asv.conf.json").write_text(json.dumps(config, ensure_ascii=False), "utf-8")
    expected = detected(results)
    commands = [
        ["detect", "--json"],
        ["growth"],
        ["export", "--out", "all.csv"],
        ["export", "--out", "all.parquet"],
        ["publish"],
        ["publish"],
        ["triage", "reopen", expected["incidents"][0]["id"]],
    ]
    variables = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "XXX-14"}
    variables |= {"PYTHONIOENCODING": "utf-8:replace", "PYTHONWARNDEFAULTENCODING": "1"}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_POSIX, json.dumps(commands)],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    assert json.JSONDecoder().raw_decode(done.stdout)[0] == expected
    assert "\nbôx 1," in (folder / "all.csv").read_text("utf-8")
    assert detected(results)["incidents"][0]["state"] == "open"


def test_measuring_in_a_folder_with_accents_and_an_ascii_locale(tmp_path):
    (tmp_path / "Zoë's café").mkdir()
    toy = Toy(tmp_path / "Zoë's café")
    commit = toy.commit(message="Plus vite, déjà")
    toy.variables |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    report = toy.json("run", commit, "--machine", "bôx", "--bench", "cost")
    assert (report["machine"], report["rounds"] > 0) == ("bôx", True)
    assert "\nbôx," in call("export", "--results", toy.results)
    assert toy.logged("revision")[0]["subject"] == "Plus vite, déjà"


def test_the_sites_files_have_names_that_every_system_takes(store, monkeypatch):
    names = ["time_a", "TIME_A", "con", "nul.time_a", 'a<>:"|?*', "a. ", "é" * 300]
    store.write(0, dict.fromkeys(names, 1))
    site = store.toy.root / "site"
    call("publish", "--results", store.folder, "--out", site)
    files = contents(site)
    assert len({name.lower() for name in files}) == len(files) > len(names)
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", "nt")
        refused = [x for x in ("C:x", *"/".join(files).split("/")) if not is_plain_name(x)]
    assert refused == ["C:x"]
