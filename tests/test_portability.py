"""Reading and publishing need nothing of Linux, of the locale or of the time zone."""

import json
import os
import subprocess
import sys

from support.reading import copy_of_format_1, detected

# Libraries are imported first: they ask which platform this is, and not what it has.
WITHOUT_POSIX = """
import json, os, pathlib, signal, sys, warnings
import asyncio, filelock, pandas, pyarrow, rich.console, subprocess, uuid
for name in ("fcntl", "resource", "pwd", "grp", "termios"):
    sys.modules[name] = None
for name in "fork getuid killpg setsid sched_getaffinity uname O_NOFOLLOW O_NONBLOCK".split():
    delattr(os, name)
for name in ("SIGKILL", "SIGALRM", "SIGPIPE", "SIGHUP", "setitimer"):
    delattr(signal, name)

def as_on_windows(event, arguments):
    if event == "os.rename" and os.path.isdir(arguments[1]):
        raise FileExistsError(arguments[1])

sys.addaudithook(as_on_windows)
warnings.filterwarnings("error", category=EncodingWarning, module="stepwatch")

import stepwatch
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
