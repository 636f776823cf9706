"""Where each regression stands. It is open while the newest revision is worse than before it.

What is left is its size plus the later changes in its row, apart from the runner's and the suite's.
A check replaces that sum. A fix that rests on noisy steps is checked once, and then stays.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from stepwatch.analysis.detect.changes import Change, Standing
from stepwatch.analysis.detect.comparisons import Comparison
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.track import RETIRED_AFTER
from stepwatch.model.records import VALUE, Revision
from stepwatch.stats.robust import median
from stepwatch.store.series import Series
from stepwatch.verdicts.pairing import compare_partners, partners

_ALIKE = 1.6
_POINTS_FOR_TODAY = 5
_PLAINLY_WORSE = 1.3


def settle(row: RowHistory) -> None:
    """Give each regression its fix, its standing and the one that it repeats."""
    regressions = [c for c in row.changes if c.kind == "regression" and _counts(c) and c.matters]
    regressions.sort(key=lambda change: row.at(change.after))
    courses = {series: _Course(row, series) for series in {c.series for c in regressions}}
    for change in regressions:
        courses[change.series].follow(change)
    _link_returns(row, regressions)


def against_partners(change: Change, now: Standing, good: Iterable[Revision]) -> Standing:
    """A sum misses the steps that were too faint to flag. Rounds of the same turns miss none.

    They replace a sum that is in doubt or that they rule out. Only a check decides on a fix.
    `good` are revisions as good as the last one before the change, the nearest first.
    """
    series = change.series
    if now.series is not series or now.revision == change.after or not now.ratio:
        return now
    newest = [each for each in series.standing(now.revision.id) if each.turn]
    turns = next(filter(None, (partners(series.standing(x.id), newest) for x in good)), [])
    seen = compare_partners(turns, series.benchmark, VALUE, change.threshold, 1, decides=False)
    if not (seen and seen.pairs > 1 and seen.ratio and change.difference):
        return now
    matters = math.log1p(change.threshold)
    if not now.in_doubt and abs(seen.size - now.size) <= max(seen.margin, matters):
        return now
    is_worse = math.copysign(1, change.difference.size) * seen.size >= matters
    return now._replace(
        size=seen.size,
        ratio=seen.ratio,
        value=float(series.values[series.revisions == series.numbers[now.revision.id]][0]),
        in_doubt=is_worse or not change.fixed_at,
        regressed_again=now.regressed_again and is_worse,
    )


def _counts(change: Change) -> bool:
    return bool(change.difference) and not change.is_artefact


def _scale_of(change: Change, is_positive: bool) -> Callable[[Change | Comparison], float]:
    """Sizes that add up. Logs of ratios do, and with values of zero or less only differences do."""

    def rise(event: Change | Comparison) -> float:
        assert event.difference and change.difference
        ends = event.levels if isinstance(event, Change) else event.difference.levels
        if is_positive or not (ends and change.levels and change.levels[0] != change.levels[1]):
            return event.difference.size
        return change.difference.size * (ends[1] - ends[0]) / (change.levels[1] - change.levels[0])

    return rise


@dataclass
class _Mending:
    """Marks a regression as eased or fixed, from what is `left` of it after each event."""

    change: Change
    doubt: float
    """The margin of `left`."""
    relief: Change | None = None
    """The latest improvement that no check has found wanting."""
    returned: bool = False

    def after_change(self, event: Change, left: float) -> None:
        assert event.difference
        if event is not self.change:
            self.doubt = math.hypot(self.doubt, event.difference.margin)
        if event.kind == "improvement":
            self.relief = event
        if self.change.fixed_at:
            self.returned |= event.kind == "regression" and event.matters
        else:
            self._judge(left, self.relief.after if self.relief else None)

    def after_check(self, check: Comparison, left: float) -> None:
        change, self.doubt = self.change, 0.0
        if not change.fixed_at:
            self._judge(left, (self.relief or check).after)
            change.fix_checked &= not check.carried_over
        elif not (change.fix_checked or self.returned or check.carried_over):
            # The fix rested on a noisy step, and this is the first look at it.
            change.fix_checked = left < max(math.log1p(change.threshold), check.difference.margin)
            if not change.fix_checked:
                change.fixed_at, change.eased_at = None, change.eased_at or change.fixed_at
        if not change.fixed_at:
            self.relief = None

    @property
    def _values_stay_worse(self) -> bool:
        """Few pairs leave a wide doubt, which must not excuse what the values plainly show."""
        change, relief = self.change, self.relief
        if not (change.difference and change.levels and relief and relief.levels):
            return False
        better, worse = (change.levels[0], relief.levels[1])[
            :: 1 if change.difference.size > 0 else -1
        ]
        return 0 < better * _PLAINLY_WORSE < worse

    def _judge(self, left: float, place: Revision | None) -> None:
        change, matters = self.change, math.log1p(self.change.threshold)
        doubt = min(self.doubt, math.log(_PLAINLY_WORSE)) if self._values_stay_worse else self.doubt
        if place and left < min(max(matters, doubt), change.size / 2):
            change.fixed_at, change.fix_checked = place, not self.doubt
        began = change.eased_at or (self.relief.after if self.relief else None)
        change.eased_at = began if left < change.size - matters else None


class _Course:
    """How a row has moved, as one of its versions and those after it show."""

    def __init__(self, row: RowHistory, series: Series) -> None:
        self._row = row
        end = next(each.points.positions[-1] for each in row.tracks if each.series is series)
        changes = [c for c in row.changes if _counts(c)]
        own = [c for c in changes if c.series is series]
        later = [c for c in changes if c.series is not series and row.at(c.after) > end]
        spread = [c.span for c in (*own, *later) if c.gradual]
        self._changes = sorted(
            (
                c
                for c in row.once_each([*own, *later])
                if c.matters or not any(row.overlap(c.span, each) for each in spread)
            ),
            key=lambda change: row.at(change.after),
        )
        self._levels = row.levels(self._changes)
        self._is_positive = all(track.points.values.min() > 0 for track in row.tracks)

    def follow(self, change: Change) -> None:
        row, rise = self._row, _scale_of(change, self._is_positive)
        levels = self._levels if self._is_positive else row.levels(self._changes, rise)
        assert change.difference
        sign, start = math.copysign(1, change.difference.size), levels[row.at(change.before)]
        # What is left of it is `levels` plus this, until a check knows better.
        offset, mending = -start, _Mending(change, change.difference.margin)
        check: Comparison | None = None
        for position, event in self._events(change):
            if isinstance(event, Comparison):
                check = event
                offset = rise(event) + levels[row.at(event.before)] - start - levels[position]
                mending.after_check(event, sign * (levels[position] + offset))
            else:
                mending.after_change(event, sign * (levels[position] + offset))
        change.fix_checked |= mending.returned
        now = self._stand(change, float(levels[-1] + offset), check)
        is_worse = sign * now.size >= math.log1p(change.threshold)
        change.now = now._replace(regressed_again=mending.returned and is_worse)
        if change.fixed_at and is_worse and not (mending.returned or now.measured):
            change.now = now._replace(in_doubt=True)  # What is left is within the steps' noise.

    def _events(self, change: Change) -> Iterator[tuple[int, Change | Comparison]]:
        """By position. A check comes after the changes that it spans."""
        row = self._row
        events: list[Change | Comparison] = [*self._changes]
        events += (each for each in row.comparisons if self._checks(each, change))
        for event in sorted(events, key=lambda each: row.at(each.after)):
            if (position := row.at(event.after)) >= row.at(change.after):
                yield position, event

    def _checks(self, check: Comparison, change: Change) -> bool:
        """Whether it compares a later revision with one that is as good as the last before it."""
        row = self._row
        first, last = row.at(check.before), row.at(change.before)
        if check.question != "standing" or not check.tells(change.threshold):
            return False
        if check.old_packages != (change.cause == "dependencies"):
            return False
        # Packages can be mended with no new commit.
        earliest = row.at(change.after) + (0 if check.old_packages else 1)
        if row.at(check.after) < earliest or first >= row.at(change.after):
            return False
        return not any(c.matters and first < row.at(c.after) <= last for c in self._changes)

    def _stand(self, change: Change, size: float, check: Comparison | None) -> Standing:
        row, newest = self._row, self._row.newest
        revision = newest.revision(len(newest))
        change.checked_at = check.after if check else None
        if row.at(last := self._known_up_to(change, check)) > row.at(change.last):
            change.last = last
            change.retired = len(newest.line.revisions) - row.at(last) > RETIRED_AFTER
        # One noisy point is no level, so take those since the last change of any cause.
        since = max((row.at(c.after) for c in row.changes), default=0)
        values = newest.points.values[newest.points.positions >= since][-_POINTS_FOR_TODAY:]
        value = median(values if len(values) else newest.points.values[-1:])
        measured = bool(check and check.after.id == revision.id and not check.carried_over)
        if check and check.old_packages:
            measured &= bool(check.finished >= newest.points.started[-1])
        if check and measured:
            value = (check.difference.levels or (0, value))[1]
        ratio = math.exp(size) if self._is_positive and abs(size) < 700 else None
        unseen = row.at(change.last) < row.at(revision) and not change.fixed_at
        return Standing(newest.series, revision, size, ratio, value, measured, unseen, unseen)

    def _known_up_to(self, change: Change, check: Comparison | None) -> Revision:
        """Its fix may have come with an edit, unless something was measured across that."""
        row = self._row
        last = max(change.last, check.after if check else change.last, key=row.at)
        edits = [c for c in row.comparisons if c.question == "edit" and c.tells(change.threshold)]
        for track in row.tracks:
            positions, end = track.points.positions, row.at(last)
            bridges = (c for c in edits if row.at(c.before) <= end < row.at(c.after))
            if positions[-1] > end and (positions[0] <= end or any(bridges)):
                last = track.revision(len(track))
        return last


def _link_returns(row: RowHistory, regressions: Sequence[Change]) -> None:
    awaited: list[Change] = []
    for change in regressions:
        fixed = (c for c in reversed(awaited) if c.fixed_at)
        earlier = (c for c in fixed if c.fixed_at and row.at(c.fixed_at) <= row.at(change.before))
        alike = (c for c in earlier if 1 / _ALIKE < c.size / change.size < _ALIKE)
        if first := next((c for c in alike if c.gradual == change.gradual), None):
            change.return_of = first
            awaited.remove(first)
        awaited.append(change)
