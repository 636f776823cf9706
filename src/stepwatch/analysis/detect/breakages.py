"""Where a benchmark began or ceased to fail."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.partners import Blame, Partners
from stepwatch.analysis.detect.runner_or_code import Cause
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.timeline import Points
from stepwatch.model.records import Failure, Revision
from stepwatch.store.history import History
from stepwatch.store.rounds import Indices
from stepwatch.store.series import Series


class Excused(NamedTuple):
    """A failure that no working partner has shown to be the revision's."""

    series: Series
    revision: Revision
    has_passed: bool
    """Whether the row has worked since, so that measuring again should settle it."""


def breakages(versions: Sequence[Track], history: History) -> tuple[list[Change], list[Excused]]:
    """Where a row broke or was repaired, across all `versions` of its benchmark."""
    if not any(track.points.failed.any() for track in versions):
        return [], []
    points, owners = _merged(versions)
    tracks = [replace(track, points=points) for track in versions]
    partners = Partners(history, versions)
    kept, excused, failures = np.ones(len(owners), np.bool_), [], {}
    for failed, run in groupby(range(len(owners)), points.failed.tolist().__getitem__):
        indices = [*run]
        partner = indices[0] - 1 if indices[0] else indices[-1] + 1
        for index in indices if failed and partner < len(owners) else ():
            track = tracks[owners[index]]
            series, revision = track.series, track.revision(index)
            beside = tracks[owners[partner]].series, track.revision(partner).id
            if blamed := partners.blame(series, revision.id, *beside):
                failures[revision.id] = blamed
                break
            kept[index] = False
            excused.append(
                Excused(series, revision, partners.has_worked_since(series, revision.id))
            )
    return [*_changes(versions, points.where(kept), owners[kept], failures)], excused


def _merged(versions: Sequence[Track]) -> tuple[Points, Indices]:
    """The row's points, and the version that each belongs to."""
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
    return merged.where(owners >= 0), owners[owners >= 0]


def _changes(
    versions: Sequence[Track], points: Points, owners: Indices, blamed: Mapping[str, Blame]
) -> Iterator[Change]:
    flips = (np.flatnonzero(np.diff(points.failed)) + 1).tolist()
    for index, mended in zip_longest(flips, flips[1:]):
        broke = bool(points.failed[index])
        failing = index if broke else index - 1
        track = replace(versions[int(owners[failing])], points=points)
        revision = track.revision(failing).id
        failure, by_packages = blamed.get(revision) or Blame(track.series.failure(revision))
        locks = track.lock_at(index - 1), track.lock_at(index)
        cause = "unknown" if owners[index - 1] != owners[index] else _cause(failure, *locks)
        yield track.change(
            track.place(index),
            "broke" if broke else "repaired",
            "dependencies" if by_packages else cause,
            locks=locks,
            failure=failure,
            fixed_at=track.revision(mended) if broke and mended else None,
            fixed_after=track.revision(mended - 1) if broke and mended else None,
        )


def _cause(failure: Failure, before: str | None, after: str | None) -> Cause:
    """Blame the code only if the lock is unchanged and a busy runner cannot be the cause."""
    if failure.cause in ("timeout", "memory", "unknown"):
        return "unknown"
    return "code" if before and before == after else "unknown"
