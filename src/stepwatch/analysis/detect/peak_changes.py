"""Tell the confirmed steps of a row's peak memory as changes, each with what is left of it."""

from collections.abc import Iterator

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.standing import Account, Loss, settle
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.fitting import RowFit
from stepwatch.analysis.levels.levels import Levels, Move, difference_of
from stepwatch.analysis.levels.peaks import PEAK_SCALE, peak_track
from stepwatch.verdicts.memory import least_rise
from stepwatch.verdicts.pairing import kind_of


def peak_changes(row: RowHistory, fit: RowFit) -> Iterator[Change]:
    for name, course in fit.peaks.items():
        tracks, losses = [peak_track(each, name) for each in row.tracks], {}
        for number, move in enumerate(course.moves):
            if move.pairs:
                change = _change(row, tracks[move.track or 0], name, move)
                if change.kind == "regression":
                    losses[change] = Loss([number], move.rise, _least(change))
                else:
                    yield change
        settle(course, [*losses.values()], sign=1)
        levels = Levels(course, tracks[-1].points, 0, row.newest.threshold)
        account = Account(row, levels, fit.gaps, [*losses.values()])
        yield from (account.followed(*each) for each in losses.items())


def _change(row: RowHistory, track: Track, name: str, move: Move) -> Change:
    before, after = track.points.values[track.points.positions.searchsorted(move.span)].tolist()
    locks = row.locks_across(*move.span, paired=True)
    return track.change(
        move.span,
        kind_of(track.series.benchmark, name, move.rise),
        "code" if locks[0] == locks[1] else "unknown",
        metric=name,
        difference=difference_of(before, after, 0, track.threshold, move.pairs),
        locks=locks,
        other_names=row.names,
        confirmed=True,
    )


def _least(change: Change) -> float:
    assert change.levels
    before = change.levels[0]
    after = before + least_rise(before, change.threshold)
    return float(PEAK_SCALE.height(after) - PEAK_SCALE.height(before))
