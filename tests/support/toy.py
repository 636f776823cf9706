"""A small project with a repository, a config and a suite, and stepwatch as a user runs it."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from platformdirs import user_cache_path

# The suite's clock only moves when the project works, so "times" are the same on any machine.
PACKAGE = """
__version__ = "1.0.dev0"
COST = {cost}
elapsed = 0.0

def step():
    global elapsed
    elapsed += 0.001

def work():
    for _ in range(COST):
        step()
"""

SUITE = """
import toy

def time_work():
    toy.work()

time_work.timer = lambda: toy.elapsed
time_work.number = 1
time_work.repeat = 3
time_work.warmup_time = 0

def track_cost():
    return toy.COST
"""


class Toy:
    def __init__(self, root):
        self.root = root
        self.repo = root / "repo"
        self.folder = root / "watch"
        self.results = self.folder / "results"
        self.trace = root / "trace.txt"
        self.commits = 0
        self.variables = {
            **os.environ,
            "TRACE": str(self.trace),
            "STEPWATCH_LOCK_FILE": str(root / "measuring.lock"),
            "XDG_STATE_HOME": str(root / "state"),
            "XDG_DATA_HOME": str(root / "data"),
            "XDG_CACHE_HOME": str(root / "cache"),
            "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR", str(user_cache_path("uv"))),
            "RATTLER_CACHE_DIR": str(user_cache_path("rattler") / "cache"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_AUTHOR_NAME": "test",
            "GIT_AUTHOR_EMAIL": "test@example.invalid",
            "GIT_COMMITTER_NAME": "test",
            "GIT_COMMITTER_EMAIL": "test@example.invalid",
        }
        # Or every command would compile stepwatch anew.
        self.variables.pop("PYTHONDONTWRITEBYTECODE", None)
        self.repo.mkdir()
        self.git("init", "-q", "-b", "main")
        self.configure()
        self.suite(SUITE)

    def use_only(self, **pip_variables):
        """Hide the machine's own pip and uv settings."""
        kept = {k: v for k, v in self.variables.items() if not k.startswith(("PIP_", "UV_"))}
        self.variables = kept | pip_variables
        self.variables |= {"PIP_CONFIG_FILE": os.devnull, "UV_CACHE_DIR": str(self.root / "uv")}

    def git(self, *arguments):
        command = ["git", "-C", self.repo, *arguments]
        return subprocess.check_output(command, env=self.variables, text=True).strip()

    def commit(self, cost=10, files=None, message=None):
        self.commits += 1
        write_files(self.repo, {"src/toy/__init__.py": PACKAGE.format(cost=cost), **(files or {})})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message or f"Commit {self.commits}")
        return self.git("rev-parse", "HEAD")

    def configure(self, **settings):
        defaults = {
            "version": 1,
            "project": "toy",
            "repo": "../repo",
            "branches": ["main"],
            "environment_type": "virtualenv",
            "stepwatch": {"source_dirs": ["src"]},
        }
        write_files(self.folder, {"asv.conf.json": json.dumps(defaults | settings)})

    def suite(self, source, module="suite"):
        write_files(self.folder / "benchmarks", {"__init__.py": "", f"{module}.py": source})

    def start(self, *arguments, **options):
        if arguments[0] in ("run", "nightly") and "--machine" not in arguments:
            arguments = (arguments[0], "--machine", "box", *arguments[1:])
        command = [sys.executable, "-m", "stepwatch", *map(str, arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.variables, **streams, **options)

    def stepwatch(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == status, stdout + stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        report = json.loads(self.stepwatch(*arguments, "--json", status=status).stdout)
        assert report["format"] == 1
        return report

    def error(self, *arguments, status):
        """The one message with which a command refuses."""
        stderr = self.stepwatch(*arguments, status=status).stderr
        messages = ("\n" + stderr).split("\nerror: ")[1:]
        assert len(messages) == 1, stderr
        return messages[0]

    def asv(self, *arguments):
        variables = self.variables | {"HOME": str(self.root)}
        command = [sys.executable, "-m", "asv", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def logged(self, kind):
        logs = sorted(self.results.glob("*/batches/*.jsonl"), key=lambda p: p.stat().st_mtime_ns)
        return [entry[kind] for log in logs for entry in self.entries(log) if kind in entry]

    def entries(self, log):
        return [json.loads(line) for line in log.read_text().splitlines()]

    def rounds(self, benchmark):
        return [r for r in self.logged("round") if r["row"][0].endswith("." + benchmark)]

    def asv_rows(self, revision):
        (path,) = self.results.glob(f"box/{revision[:8]}-*.json")
        file = json.loads(path.read_text())
        columns = file["result_columns"]
        return {
            name.rpartition(".")[2]: dict(zip(columns, row, strict=False))
            for name, row in file["results"].items()
        }

    def values(self, revision):
        return {name: row.get("result") for name, row in self.asv_rows(revision).items()}

    def traced(self):
        return self.trace.read_text().splitlines() if self.trace.exists() else []


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content))


PYPROJECT = """
[build-system]
requires = []
build-backend = "must_not_be_built"
[project]
name = "toy"
version = "1.0"
dependencies = {dependencies}
[project.scripts]
toy-cli = "toy:work"
"""


def sleeping(seconds, more=""):
    """The files of a project in the flat layout whose `work` takes this long."""
    source = f"import time\nSECONDS = {seconds}\ndef work():\n    time.sleep(SECONDS)\n{more}"
    return {"toy/__init__.py": source, "pyproject.toml": PYPROJECT.format(dependencies=[])}


class Bare(Toy):
    """A clone with no config, in which the commands are run."""

    def __init__(self, root):
        super().__init__(root)
        self.folder = self.repo

    def commit(self, files, message=None, day=None):
        write_files(self.repo, files)
        self.git("add", "--", *files)
        if day:
            self.variables["GIT_COMMITTER_DATE"] = f"{day}T12:00:00Z"
        self.git("commit", "-q", "--allow-empty", "-m", message or "Change")
        return self.git("rev-parse", "HEAD")

    def logged(self, kind):
        (self.results,) = self.root.glob("data/stepwatch/*/results")
        return super().logged(kind)

    def files(self):
        return {x for x in self.repo.rglob("*") if ".git" not in x.parts}
