"""Where a benchmark began or ceased to fail."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.runner_or_code import Cause
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.timeline import Points
from stepwatch.model.records import Failure


def breakages(versions: Sequence[Track]) -> Iterator[Change]:
    """Yield where a row broke or was repaired, across all `versions` of its benchmark."""
    if not any(track.points.failed.any() for track in versions):
        return
    line = versions[0].line
    # At each revision a value overrides a failure, and skips are ignored.
    owners = np.full(len(line.revisions), -1)
    merged = Points(
        np.arange(len(owners)),
        np.zeros(len(owners)),
        np.zeros(len(owners), np.bool_),
        np.zeros(len(owners), np.int64),
    )
    for failed in (True, False):
        for number, track in enumerate(versions):
            kept = track.points.where(track.points.failed) if failed else track.points.with_values()
            owners[kept.positions] = number
            merged.failed[kept.positions] = failed
            merged.started[kept.positions] = kept.started
    points, owners = merged.where(owners >= 0), owners[owners >= 0]
    flips = (np.flatnonzero(np.diff(points.failed)) + 1).tolist()
    earlier: dict[str, Change] = {}
    for index, mended in zip_longest(flips, flips[1:]):
        broke = bool(points.failed[index])
        failing = index if broke else index - 1
        track = replace(versions[owners[failing]], points=points)
        failure = track.series.failure(track.revision(failing).id)
        edited = owners[index - 1] != owners[index]
        cause = (
            "unknown" if edited else _cause(failure, track.lock_at(index - 1), track.lock_at(index))
        )
        change = track.change(index, "broke" if broke else "repaired", cause)
        change.failure = failure
        if broke:
            change.fixed_at = track.revision(mended) if mended else None
            if failure.cause != "unknown":
                change.return_of = earlier.get(failure.message)
                earlier[failure.message] = change
        yield change


def _cause(failure: Failure, before: str | None, after: str | None) -> Cause:
    """Blame the code only if the lock is unchanged and a busy runner cannot be the cause."""
    if failure.cause in ("timeout", "memory", "unknown"):
        return "unknown"
    return "code" if before and before == after else "unknown"
