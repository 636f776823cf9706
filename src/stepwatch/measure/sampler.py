"""Single rounds of any revision on demand, for commands that choose each measurement."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from stepwatch.errors import CannotMeasureError
from stepwatch.measure.batch import REVISIONS_AT_ONCE
from stepwatch.measure.executor import Executor, OpenRevision
from stepwatch.measure.options import Options
from stepwatch.measure.processes import Message
from stepwatch.measure.schedule import Task
from stepwatch.model import Attempt, Benchmark, Lock, Revision, Round, Row, digest
from stepwatch.store.log import now

log = logging.getLogger(__name__)


class Subject(NamedTuple):
    """A revision as it is to be measured."""

    revision: Revision
    packages: dict[str, str] | None = None
    """Exactly these, in place of what it would get."""
    copy: int = 0
    """Two copies of one revision share no process."""

    @property
    def key(self) -> str:
        plain = self.packages is None and not self.copy
        return self.revision.id if plain else digest((self.revision.id, self.packages, self.copy))


class Sampler:
    def __init__(self, executor: Executor, options: Options, env: str) -> None:
        self._executor = executor
        self._options = options
        self.env = env
        self._recent: dict[str, None] = {}
        self._numbers: dict[tuple[str, Row], int] = {}
        self.locks: dict[str, Lock] = {}
        self.benchmarks: dict[str, Benchmark] = {}
        self.rounds = 0

    @property
    def ready(self) -> Collection[str]:
        return self._recent.keys()

    def open(self, subject: Subject) -> OpenRevision:
        if subject.key not in self._recent and len(self._recent) >= REVISIONS_AT_ONCE:
            oldest = next(iter(self._recent))
            del self._recent[oldest]
            self._executor.close_revisions(keep=self._recent)
        self._recent.pop(subject.key, None)
        self._recent[subject.key] = None
        opened = self._executor.open(subject.revision, subject.key, subject.packages)
        self.benchmarks |= opened.benchmarks
        if opened.runnable:
            self.locks[opened.runnable.python.lock.id] = opened.runnable.python.lock
        return opened

    def rows(self, subjects: Iterable[Subject]) -> list[Row]:
        """What `--bench` selects of all that these offer."""
        opened = [self.open(subject) for subject in subjects]
        if rows := self._options.rows_of(self.benchmarks.values()):
            return sorted(rows)
        for each in opened:
            for module, failure in each.failures.items():
                raise CannotMeasureError(
                    f"{module or 'The suite'} cannot run at {each.revision.label} "
                    f"({failure.cause}): {failure.message}"
                )
        raise self._options.no_match(list(self.benchmarks))

    def take(self, subject: Subject, row: Row, turn: str, count: bool) -> Round:
        """It is marked as an anchor's, so that storing it displaces no value."""
        opened = self.open(subject)
        self.rounds += 1
        benchmark = opened.benchmarks.get(row.benchmark)
        if benchmark is None or row not in benchmark.rows():
            attempt = Attempt(subject.revision.id, self.env, now(), "", failures=opened.failures)
            failure = attempt.failure_of(row.benchmark)
            return Round(
                subject.revision.id,
                self.env,
                row,
                attempt.started,
                lock=opened.runnable.python.lock.id if opened.runnable else None,
                turn=turn,
                anchor=True,
                failure=failure,
                skipped=None if failure else "the suite does not offer it at this revision",
            )
        number = self._numbers.get((subject.key, row))
        attributes = {"number": number} if number else {}
        round = self._executor.take(Task(subject.key, row, turn, 0, True, count, attributes))
        if round.number:
            self._numbers[subject.key, row] = round.number
        return round

    def profile(self, subject: Subject, row: Row, pstats_file: Path) -> Message:
        self.open(subject)
        return self._executor.profile(subject.key, row, pstats_file)
