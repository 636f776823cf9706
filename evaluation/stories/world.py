"""Play a story's nights through the real command line, in this process."""

import functools
import io
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from unittest.mock import patch

import time_machine
from support.toy import Toy

from stepwatch.cli.main import app
from stepwatch.jobs import workbench
from stepwatch.measure.deadline import Budget
from stories.sampler import Machine, SimulatedSampler
from stories.story import Habit, Night, Story

# In the past, so that no cached file looks too old to keep.
_FIRST_NIGHT = datetime(2024, 1, 1, 2, tzinfo=UTC)
_PLACE = ("--machine", "pool", "--python", sys.executable)
_interpreter = functools.cache(workbench.existing_interpreter)


class World:
    def __init__(self, root: Path, story: Story) -> None:
        self._story, self._toy = story, Toy(root)
        self.site = self._toy.folder / "stepwatch-site"
        self._hashes = self._write_commits()
        self.commits = {name: number for number, name in enumerate(self._hashes)}
        self._bisected: set[str] = set()

    def play(self, night: Night) -> dict[str, Any]:
        """Returns what `detect` says after the night."""
        self._toy.git("update-ref", "refs/heads/main", self._hashes[night.tip])
        self._toy.suite(f"# {[row.editions[night.number] for row in self._story.rows]}")
        with self._measuring(night):
            if self._story.habit is Habit.NIGHTLY:
                return self.json("nightly", *_PLACE)
            is_new = self._story.habit is Habit.EVERY_COMMIT and night.number
            self.json("run", "--new" if is_new else "main", *_PLACE)
            report = self.json("detect")
            return self._bisect_alarms(report) if self._story.habit is Habit.TIPS else report

    def look(self, *arguments: str) -> str:
        """What a command prints on the morning after the last night."""
        with time_machine.travel(_date(self._story.nights[-1]) + timedelta(hours=6), tick=False):
            return self._stepwatch(*arguments)

    def json(self, *arguments: str) -> dict[str, Any]:
        return json.loads(self._stepwatch(*arguments, "--json"))

    def _stepwatch(self, *arguments: str) -> str:
        with (
            chdir(self._toy.folder),
            patch.dict(os.environ, self._toy.variables),
            redirect_stdout(io.StringIO()) as printed,
            redirect_stderr(io.StringIO()),
            patch.object(logging.getLogger("stepwatch"), "propagate", False),
        ):
            status = app(arguments, prog_name="stepwatch", standalone_mode=False)
        # A bisection may be inconclusive.
        assert status in (None, 0, 4), f"{arguments} ended with {status}: {printed.getvalue()}"
        return printed.getvalue()

    def _bisect_alarms(self, report: dict[str, Any]) -> dict[str, Any]:
        """Bisect the weightiest alarm that is new, as someone would in the morning."""
        alarms = (x["id"] for x in report["incidents"] if x["alarms"] and not x["culprit"])
        if id := next((each for each in alarms if each not in self._bisected), None):
            self._bisected.add(id)
            self.json("bisect", id, *_PLACE)
            return self.json("detect")
        return report

    @contextmanager
    def _measuring(self, night: Night) -> Iterator[None]:
        machine = Machine(self._story, night)
        is_pool = night.runner.between_nights > 0.1
        hardware = {"cpu": f"Processor {night.number % 3 * is_pool}", "num_cpu": "2"}

        def sampler(bench, environment, repository, options, budget=None):
            asked = bench.existing, environment.name, options, budget or Budget()
            return nullcontext(SimulatedSampler(machine, self.commits, *asked, clock.shift))

        with (
            time_machine.travel(_date(night), tick=False) as clock,
            patch.object(workbench.Workbench, "sampler", sampler),
            patch.object(workbench, "existing_interpreter", _interpreter),
            patch.object(workbench, "fingerprint", hardware.copy),
        ):
            yield

    def _write_commits(self) -> list[str]:
        """All at once, on a branch that is not watched. Each night moves `main` along them."""
        stream = ""
        for number in range(self._story.nights[-1].tip + 1):
            night = self._story.night_of(number)
            date = _date(night) - timedelta(hours=1 + night.tip - number)
            stream += (
                "commit refs/heads/future\n"
                f"committer test <test@example.invalid> {date.timestamp():.0f} +0000\n"
                f"data <<END\nChange {number}\nEND\n"
                f"M 644 inline src/toy.py\ndata <<END\nNUMBER = {number}\nEND\n"
            )
        command = ["git", "-C", self._toy.repo, "fast-import", "--quiet"]
        subprocess.run(command, input=stream, text=True, env=self._toy.variables, check=True)
        return self._toy.git("rev-list", "--reverse", "future").split()


def _date(night: Night) -> datetime:
    return _FIRST_NIGHT + timedelta(night.number)
