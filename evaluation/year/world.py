"""Play a story: make its commits in a real repository, and run the real commands on its dates."""

import gc
import importlib
import json
import math
import os
import pkgutil
import shutil
import sys
import time
import traceback
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

import asv.util
import time_machine
from support.github import GitHub
from support.toy import Toy, write_files

import stepwatch
from stepwatch.cli.main import main
from stepwatch.jobs.explain import timing
from year.judge import Output
from year.story import Night, Story
from year.toy_project import project_files, suite_files
from year.truth import Commit

# In the past, so that no cached file looks too old to keep.
_FIRST_NIGHT = datetime(2024, 1, 1, 2, tzinfo=UTC)
_SITE_URL = "https://site.invalid/"


class World:
    def __init__(self, root: Path, story: Story, server: GitHub) -> None:
        self._story, self._server = story, server
        self._toy = toy = Toy(root)
        self._hashes: dict[Commit, str] = {}
        self._authored: dict[int, datetime] = {}
        self._last: Night | None = None
        self.commits: dict[str, Commit] = {}
        """By hash, with those that were force-pushed away."""
        notify = {"webhook": True, "site_url": _SITE_URL}
        toy.configure(stepwatch={"source_dirs": ["src"], "notify": notify})
        toy.variables = {k: v for k, v in toy.variables.items() if not k.startswith("GITHUB_")}
        toy.variables |= server.variables | {"YEAR_RUNNER": str(root / "runner.json")}
        (root / "output").mkdir()
        _import_stepwatch()

    def nightly(self, night: Night) -> Output:
        self._push(night)
        write_files(self._toy.folder / "benchmarks", suite_files(night.suite))
        self._choose_runner(night)
        self._last = night
        place = ("--machine", "pool", "--python", sys.executable)
        return self._run(night, _date(night), "nightly", "--check", *place)

    def notify(self, night: Night) -> Output:
        return self._run(night, _date(night) + timedelta(hours=3), "notify")

    def _push(self, night: Night) -> None:
        toy, last = self._toy, self._last
        new = [each for each in night.tip.ancestry() if each not in self._hashes][::-1]
        base = new[0].parent if new else night.tip
        if forced := last and base and base is not last.tip:
            toy.git("reset", "-q", "--hard", self._hashes[base])
        start = (_date(last) if last else _date(night) - timedelta(1)) + timedelta(hours=6)
        pause = (_date(night) - start) / (len(new) + 1)
        for count, commit in enumerate(new, start=1):
            date = (start + pause * count).replace(microsecond=0)
            authored = self._authored.setdefault(commit.number, date)
            toy.variables["GIT_AUTHOR_DATE"] = authored.isoformat()
            toy.variables["GIT_COMMITTER_DATE"] = date.isoformat()
            self._hashes[commit] = toy.commit(files=project_files(commit), message=commit.subject)
            self.commits[self._hashes[commit]] = commit
        if forced and night.prunes:
            toy.git("update-ref", "-d", "ORIG_HEAD")
            toy.git("reflog", "expire", "--expire=all", "--all")
            toy.git("gc", "-q", "--prune=now")

    def _choose_runner(self, night: Night) -> None:
        tallies = self._toy.root / "tallies"
        shutil.rmtree(tallies, ignore_errors=True)
        tallies.mkdir()
        seed = f"{self._story.seed} {night.day}"
        runner = vars(night.runner) | {"seed": seed, "tallies": str(tallies)}
        Path(self._toy.variables["YEAR_RUNNER"]).write_text(json.dumps(runner))

    def _run(self, night: Night, date: datetime, *arguments: str) -> Output:
        stem = self._toy.root / "output" / f"{night.day:03}-{arguments[0]}"
        stdout, stderr = stem.with_suffix(".json"), stem.with_suffix(".log")
        sys.stdout.flush()
        if not (pid := os.fork()):
            self._become(night, date, arguments, stdout, stderr)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        messages, self._server.messages = self._server.messages, []
        if messages:
            stem.with_suffix(".sent").write_text("\n\n".join(messages) + "\n")
        pages = {page.stem for page in self._toy.folder.glob("stepwatch-site/incidents/*/*.html")}
        report = json.loads(stdout.read_text() or "{}")
        return Output(status, report, messages, pages, stderr.read_text())

    def _become(
        self, night: Night, date: datetime, arguments: tuple[str, ...], *streams: Path
    ) -> NoReturn:
        status, sleep = 70, time.sleep
        try:
            for number, path in enumerate(streams, start=1):
                os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
            os.chdir(self._toy.folder)
            os.environ.clear()
            os.environ.update(self._toy.variables)
            sys.argv[1:] = [*arguments, "--json"]
            time_machine.travel(date).start()
            # The pauses between messages would be much of a night.
            time.sleep = lambda seconds: sleep(min(float(seconds), 0.01))
            # The toy works on its own clock, so py-spy would look in vain until its patience ends.
            timing._SHORTEST_SAMPLED = math.inf
            asv.util.get_cpu_info = lambda: night.runner.cpu
            main()
        except SystemExit as end:
            status = int(end.code or 0)
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


def _date(night: Night) -> datetime:
    return _FIRST_NIGHT + timedelta(night.day)


def _import_stepwatch() -> None:
    """Once, before the forks, since importing takes as long as a night."""
    for module in pkgutil.walk_packages(stepwatch.__path__, "stepwatch."):
        if module.name.startswith(("stepwatch.jobs.", "stepwatch.report.")):
            importlib.import_module(module.name)
    importlib.import_module("asv.results")
    gc.freeze()
