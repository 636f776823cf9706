"""Link each regression or failure to the earlier one that it repeats."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.timeline import Line

_ALIKE = 1.6


def with_returns(changes: Sequence[Change], line: Line) -> Iterator[Change]:
    """The changes of each row are in the order of the line."""
    awaited: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in changes:
        if change.kind in ("regression", "broke") and change.matters and not change.is_artefact:
            label = (change.now or change).series.row.label
            earlier = awaited[label, change.metric, change.kind, change.gradual]
            if first := next((x for x in reversed(earlier) if _repeats(change, x, line)), None):
                earlier.remove(first)
                change = replace(change, return_of=first)
            if change.fixed_at:
                earlier.append(change)
        yield change


def _repeats(change: Change, first: Change, line: Line) -> bool:
    if change.failure and first.failure:
        return change.failure.cause != "unknown" and change.failure.message == first.failure.message
    fixed, began = (
        line.position_of(x) or 0 for x in (first.fixed_at or first.after, change.before)
    )
    return fixed <= began and first.size / _ALIKE < change.size < first.size * _ALIKE
