"""Gather all that was measured side by side of one row: by runs, anchors, bisections and checks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.comparisons import Comparison
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.levels import Scale
from stepwatch.model.records import VALUE
from stepwatch.stats.levels.weighing import Indices, Mask, Pairs
from stepwatch.stats.pairs import Pair
from stepwatch.stats.robust import Values, interquartile_means, of_each_group, sorted_medians
from stepwatch.store.cells import TakenRounds
from stepwatch.store.series import Table
from stepwatch.verdicts.pairing import assumption_for

_MOSTLY = 2 / 3


class Counted(NamedTuple):
    """What the pairs of an exact row show, with an entry for each."""

    rises: Values
    is_sure: Mask
    """False where its repeats differ by as much as its two sides do."""


class Evidence(NamedTuple):
    pairs: Pairs
    """Their revisions are indices into the row's `positions`."""
    scale: Scale
    counted: Counted | None


class _Part(NamedTuple):
    """Pairs as they were measured, by positions on the line."""

    before: Indices
    after: Indices
    old: Values
    new: Values
    follows: Mask
    started: Indices
    loads: Indices
    sliced: Mask
    errors: Values
    check: Indices
    """Counts the checks from one, and is zero for the rounds of a series."""


def evidence_of(row: RowHistory, table: Table) -> Evidence | None:
    """None if nothing was measured side by side."""
    parts = [_of_turns(x, x.series.logged.taken()) for x in row.tracks if x.series.logged]
    parts += _of_comparisons(row)
    if not parts:
        return None
    for number, part in enumerate(parts):
        parts[number] = part._replace(loads=part.loads * len(parts) + number)
    found, positions = _Part._make(map(np.concatenate, zip(*parts, strict=True))), row.positions
    if not len(found.old):
        return None
    scale = Scale.of(np.concatenate([found.old, found.new, *(x.points.values for x in row.tracks)]))
    may_be_exact = assumption_for(row.newest.series.benchmark, VALUE, ()).may_be_exact
    activity = table.activity[row.newest.line.setting.machine]
    pairs = Pairs(
        positions.searchsorted(found.before),
        positions.searchsorted(found.after),
        found.old,
        found.new,
        scale.height(found.new) - scale.height(found.old),
        found.follows,
        # A check is logged when it has finished, and so follows the batch of that moment.
        activity.batch_at(found.started) * (len(row.comparisons) + 1) + found.check,
        found.loads,
        found.sliced,
        found.errors,
    )
    return Evidence(pairs, scale, _counted(pairs, scale) if may_be_exact else None)


def _counted(pairs: Pairs, scale: Scale) -> Counted | None:
    """None unless the values repeat exactly. Of whole numbers a few may stray, as a timer adds."""
    comparisons = pairs.comparisons()
    order, repeats = comparisons.argsort(kind="stable"), np.bincount(comparisons)
    starts, several = repeats.cumsum() - repeats, repeats > 1
    old, new = pairs.old[order], pairs.new[order]
    (old_low, old_high), (new_low, new_high) = (
        (np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts)) for x in (old, new)
    )
    alike = np.isclose(old_low, old_high, 1e-9, 0) & np.isclose(new_low, new_high, 1e-9, 0)
    are_whole = not (old % 1).any() and not (new % 1).any()
    needed = _MOSTLY if are_whole else 1
    if not several.any() or alike[several].mean() < needed or (pairs.errors > 0).any():
        return None
    before, after = (scale.height(of_each_group(sorted_medians, x, repeats)) for x in (old, new))
    gap = np.maximum(new_low - old_high, old_low - new_high)
    is_sure = alike | (gap > old_high - old_low + new_high - new_low)
    return Counted((after - before)[comparisons], is_sure[comparisons])


def _of_turns(track: Track, taken: TakenRounds) -> _Part:
    """The neighbours within each turn, among the revisions at which this version has a value."""
    position_of = np.full(len(track.series.numbers), -1)
    position_of[track.numbers] = track.points.positions
    positions = position_of[taken.revisions]
    order = np.lexsort((positions, taken.turns))
    order = order[(positions[order] >= 0) & np.isfinite(taken.values[order])]
    at = np.flatnonzero((np.diff(taken.turns[order]) == 0) & (np.diff(positions[order]) > 0))
    before, after = order[at], order[at + 1]
    old, new = taken.values[before], taken.values[after]
    sliced = taken.sliced[after] & (taken.samples.min(initial=1) > 0)
    old[sliced] = new[sliced] / _ratios_of_slices(taken, before[sliced], after[sliced])
    # Where imports were not logged, no pair was ever taken to rule out their luck.
    loads = taken.loads[after]
    loads = np.where(loads > 0, loads, loads.max(initial=0) + 1 + at)
    follows, unknown = np.diff(at, prepend=-2) == 1, np.full(len(at), np.nan)
    ends = positions[before], positions[after]
    started = taken.started[after]
    return _Part(*ends, old, new, follows, started, loads, sliced, unknown, np.zeros_like(at))


def _ratios_of_slices(taken: TakenRounds, before: Indices, after: Indices) -> Values:
    """As `pair_of` takes them: each sample met the same machine as its partner's."""
    lengths = np.minimum(taken.lengths[before], taken.lengths[after])
    starts = taken.lengths.cumsum() - taken.lengths
    within = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    old, new = (taken.samples[starts[side].repeat(lengths) + within] for side in (before, after))
    return np.exp(of_each_group(interquartile_means, np.log(new / old), lengths))


def _of_comparisons(row: RowHistory) -> Iterator[_Part]:
    """Those of the code. What new packages did to one revision is no link between two."""
    listed = []
    loads: dict[object, int] = {}
    for number, each in enumerate(x for x in row.comparisons if not (x.old_packages or x.packages)):
        ends = row.at(each.before), row.at(each.after)
        if ends[0] < ends[1] and np.isin(ends, row.positions).all():
            for (old, new, load), error in _pairs_of(each):
                code = loads.setdefault((number, load), len(loads))
                facts = False, each.finished, code, each.sliced, error, number + 1
                listed.append((*ends, old, new, *facts))
    if listed:
        yield _Part._make(map(np.array, zip(*listed, strict=True)))


def _pairs_of(comparison: Comparison) -> Sequence[tuple[Pair, float]]:
    """Each with its error, if it stands for a whole check that kept no rounds."""
    found = comparison.difference
    if comparison.pairs is not None:
        return [(each, np.nan) for each in comparison.pairs]
    levels = found.levels or (found.ratio and (1.0, found.ratio))
    return [(Pair(*levels), found.error)] if found.pairs and levels else []
