"""Which true regressions a reported incident is about."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from year.story import ROWS
from year.truth import GREY_ZONE, Commit, Regression, Row, Standing

_NEAR = 2
"""An incident this many commits from its cause is misplaced, but not false."""


class Sighting(NamedTuple):
    """An incident of one report, in the story's terms."""

    kind: str
    benchmarks: frozenset[str]
    first: int
    last: int
    """The numbers of the commits that its range holds."""
    causes: frozenset[Regression]
    real: bool
    """Whether it has a cause, or else many changes that add up across its range."""

    def is_other_than(self, earlier: "Sighting") -> bool:
        if self.causes and earlier.causes:
            return self.causes.isdisjoint(earlier.causes)
        apart = max(self.first, earlier.first) - min(self.last, earlier.last) > _NEAR
        return apart or self.kind != earlier.kind or self.benchmarks.isdisjoint(earlier.benchmarks)


def bounds_of_now(
    incident: Mapping[str, Any],
    commits: Mapping[str, Commit],
    first_names: Mapping[str, str],
    alarmed: Iterable[Regression],
) -> tuple[float, float]:
    """The least and the most that can truly be left of an incident, in the row of its `now`.

    A later rise is a part of it, unless that has an alarm of its own.
    """
    now = incident["now"]
    param = "".join(now["params"].values()).strip("'")
    row = Row(first_names[now["benchmark"].rpartition(".")[2]], param)
    today, last = commits[now["revision"]], commits[incident["range"][1]].number
    least = min(x.costs[row] for x in today.ancestry() if x is today or x.number >= last)
    is_stacked = any(row in each.rows and each.commits[0] > last for each in alarmed)
    starts = [commits[name].costs[row] for name in (incident["before"], incident["range"][0])]
    return least / max(starts), (least if is_stacked else today.costs[row]) / min(starts)


def sighting(
    incident: Mapping[str, Any],
    commits: Mapping[str, Commit],
    first_names: Mapping[str, str],
    standings: Mapping[Regression, Standing],
) -> Sighting:
    before, after = (commits[each] for each in incident["range"])
    benchmarks = frozenset(first_names[name.rpartition(".")[2]] for name in incident["benchmarks"])
    first, last = before.number + 1, after.number
    if incident["kind"] != "regression":
        return Sighting(incident["kind"], benchmarks, first, last, frozenset(), real=False)
    rows = {row for row in ROWS if row.benchmark in benchmarks}
    inside = {commit.number for commit in after.ancestry() if commit.number >= first}

    def rose(rows: Iterable[Row]) -> bool:
        return after.ratio_to(before, rows) >= GREY_ZONE[0]

    def is_near(each: Regression) -> bool:
        # A step inside a range that did not rise was also undone there.
        outside = each.gradual or inside.isdisjoint(each.commits)
        close = any(first - _NEAR <= number <= last + _NEAR for number in each.commits)
        return outside and close and standings[each] is not Standing.DROPPED

    possible = [each for each in standings if rows.intersection(each.rows)]
    within = [
        each
        for each in possible
        if inside.intersection(each.commits) and rose(rows.intersection(each.rows))
    ]
    causes = frozenset(within or filter(is_near, possible))
    return Sighting("regression", benchmarks, first, last, causes, bool(causes) or rose(rows))
