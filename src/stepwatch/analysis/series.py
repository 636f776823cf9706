"""A store's results, laid out along lines of revisions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from stepwatch.model import VALUE, Benchmark, Failure, Revision, Round, Row
from stepwatch.sources.git import Repository
from stepwatch.sources.lineage import Lineage
from stepwatch.store.history import History, Setting, standing_rounds, value_of


@dataclass(frozen=True)
class Point:
    revision: Revision
    rounds: Sequence[Round]
    """Those that stand as the result."""

    @cached_property
    def value(self) -> float | None:
        return value_of(self.rounds)

    @property
    def failure(self) -> Failure | None:
        return self.rounds[-1].failure

    @property
    def skipped(self) -> str | None:
        return self.rounds[-1].skipped

    def metric(self, name: str) -> float | None:
        if name == VALUE:
            return self.value
        return next((r.counters[name] for r in self.rounds if name in r.counters), None)


@dataclass(frozen=True)
class RowHistory:
    """The series of one row on one machine and environment: its value and its counters."""

    setting: Setting
    row: Row
    benchmark: Benchmark
    rounds: Mapping[str, Sequence[Round]]
    points: dict[str, Point]
    lines: Sequence[Sequence[Revision]]
    """All the revisions of the setting, a line for each branch or package."""

    @property
    def params(self) -> dict[str, str]:
        names = self.benchmark.param_names
        if len(names) != len(self.row.params):
            names = tuple(f"param{i + 1}" for i in range(len(self.row.params)))
        return dict(zip(names, self.row.params, strict=True))

    @property
    def counters(self) -> list[str]:
        rounds = (round for point in self.points.values() for round in point.rounds)
        return sorted({name for round in rounds for name in round.counters})

    def along(self, line: Sequence[Revision]) -> list[Point]:
        return [self.points[revision.id] for revision in line if revision.id in self.points]


def row_histories(history: History, repository: Repository | None) -> Iterator[RowHistory]:
    for setting, by_row in sorted(history.rounds.items()):
        revisions = [history.revisions[name] for name in history.attempted(setting)]
        lineage = Lineage(revisions, repository)
        lines = [[history.revisions[name] for name in line] for line in lineage.lines()]
        for row, rounds in sorted(by_row.items()):
            points = {
                name: Point(history.revisions[name], standing_rounds(each))
                for name, each in rounds.items()
            }
            yield RowHistory(setting, row, history.benchmark_of(row), rounds, points, lines)
