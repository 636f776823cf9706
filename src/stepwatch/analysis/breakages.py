"""Where a benchmark began or ceased to fail."""

from collections.abc import Iterator, Sequence

import numpy as np

from stepwatch.analysis.changes import Change
from stepwatch.analysis.runner import Cause
from stepwatch.analysis.track import Track
from stepwatch.model import Failure


def breakages(versions: Sequence[Track]) -> Iterator[Change]:
    """`versions` differ only in the benchmark's version: any of them can show it working again."""
    if not any(track.points.failed.any() for track in versions):
        return
    line = versions[0].line
    works = np.zeros(len(line.revisions), np.bool_)
    for track in versions:
        works[track.points.with_values().positions] = True
    working = np.flatnonzero(works)
    for whole in versions:
        points = whole.points
        # A failure counts only if no version worked there, and a skip is neither.
        kept = np.isfinite(points.values) | (points.failed & ~works[points.positions])
        track = Track(whole.series, line, points.where(kept), whole.threshold)
        earlier: dict[str, Change] = {}
        for index in (np.flatnonzero(np.diff(track.points.failed)) + 1).tolist():
            change = _breakage(track, index)
            assert change.failure
            mended = working[working.searchsorted(track.points.positions[index]) :][:1]
            if change.kind == "broke":
                change.fixed_at = line.revisions[mended[0]] if len(mended) else None
                if change.failure.cause != "unknown":
                    change.return_of = earlier.get(change.failure.message)
                    earlier[change.failure.message] = change
            if track.owns(index):
                yield change


def _breakage(track: Track, index: int) -> Change:
    broke = bool(track.points.failed[index])
    failure = track.series.failure(track.revision(index if broke else index - 1).id)
    cause = _cause(failure, track.lock_at(index - 1), track.lock_at(index))
    change = track.change(index, "broke" if broke else "repaired", cause)
    change.failure = failure
    return change


def _cause(failure: Failure, before: str | None, after: str | None) -> Cause:
    """A busy runner can cause a time-out or a lack of memory just as the code can."""
    if failure.cause in ("timeout", "memory", "unknown"):
        return "unknown"
    return "code" if before and before == after else "unknown"
