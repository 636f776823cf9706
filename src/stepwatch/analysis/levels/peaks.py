"""How a row's peaks of memory move. A count is its own level, and partners confirm its steps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.levels import Course, Move, Scale
from stepwatch.verdicts.memory import PEAKS, SMALLEST_PEAK, compare_peaks, is_confirmed, least_rise
from stepwatch.verdicts.pairing import partners, usable_turns

PEAK_SCALE = Scale(unit=SMALLEST_PEAK)
"""A peak may be zero."""
_FURTHEST_PARTNER = 6
"""In points. A bisection leaves points between two revisions that were partners."""


def peak_courses(row: RowHistory) -> dict[str, Course]:
    """Return the course of each peak that has a confirmed step. Only those steps have `pairs`."""
    courses = {}
    for name in PEAKS:
        tracks = [peak_track(each, name) for each in row.tracks]
        if any(_large_steps(each).any() for each in tracks):
            moves = sorted(_moves(tracks, name), key=lambda move: move.last)
            if any(move.pairs for move in moves) and len(tracks[-1]):
                courses[name] = Course(row.positions, moves, PEAK_SCALE, exact=True)
    return courses


def peak_track(track: Track, name: str) -> Track:
    """Return the track with a counter in place of its values."""
    is_counted = name in track.series.counters
    counts = track.series.counts(name, track.numbers) if is_counted else np.full(len(track), np.nan)
    return replace(track, points=replace(track.points, values=counts)).with_values()


def _large_steps(track: Track) -> np.typing.NDArray[np.bool_]:
    counts = track.points.values
    return np.abs(np.diff(counts)) >= least_rise(
        np.minimum(counts[1:], counts[:-1]), track.threshold
    )


def _moves(tracks: list[Track], name: str) -> Iterator[Move]:
    """Yield every difference between neighbours, since small ones may undo a step together."""
    covered_from = np.inf
    for number, track in reversed([*enumerate(tracks)]):
        rises, is_large = np.diff(PEAK_SCALE.height(track.points.values)), _large_steps(track)
        for link in np.flatnonzero(rises * (track.points.positions[1:] <= covered_from)).tolist():
            pairs = _confirming_pairs(track, name, link, rises[link]) if is_large[link] else 0
            if pairs is not None:
                place = track.place(link + 1)
                yield Move(*place, float(rises[link]), 0, place, pairs=pairs, track=number)
        covered_from = track.points.positions.min(initial=min(covered_from, 2**31))


def _confirming_pairs(track: Track, name: str, link: int, rise: float) -> int | None:
    """Ask the nearest partners around a step. None if they deny it, and zero if none can tell."""
    starts = range(link, max(link - _FURTHEST_PARTNER, -1), -1)
    ends = range(link + 1, min(link + 1 + _FURTHEST_PARTNER, len(track)))
    for start, end in sorted(product(starts, ends), key=lambda pair: pair[1] - pair[0]):
        sides = (track.series.rounds(track.revision(index).id) for index in (start, end))
        if turns := usable_turns(partners(*sides), name):
            peaks = compare_peaks(turns, name, track.threshold)
            if peaks is None or peaks.size * rise < 0:
                return None
            if is_confirmed(peaks):
                return peaks.pairs
    return 0
