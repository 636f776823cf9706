"""Choose which row or family to bisect, among those that `--bench` matches."""

import logging
import math
import time
from collections.abc import Mapping, Sequence

from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.measure.comparing import Sides, sample_until_decided
from stepwatch.measure.glancing import edits_between, glance_at
from stepwatch.measure.growth_comparison import comparisons_by_size, growth_between
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.measure.sampler import Sampler
from stepwatch.model.culprits import Trial
from stepwatch.model.records import VALUE, Row
from stepwatch.sources.git.repository import Repository
from stepwatch.stats.growth.exponents import FEWEST_SIZES, GROWTH
from stepwatch.stats.growth.growth_change import THRESHOLD, is_new_shape
from stepwatch.stats.stopping import PairLimits
from stepwatch.verdicts.memory import confirmed_rise
from stepwatch.verdicts.pairing import kind_of
from stepwatch.verdicts.size_families import by_size, family_row, flaw_in_sizes

log = logging.getLogger(__name__)

_PAIRS_FOR_A_FAMILY = 3
_PAIRS_BEFORE_IMPORTS = 12


def resumed_row(earlier: Sequence[Trial], rows: Sequence[Row]) -> Row | None:
    taken = (round.row for trial in earlier[-1:] for round in trial.rounds.values())
    return next((row for row in taken if row in rows), None)


def choose_row(
    sampler: Sampler,
    ends: Sides,
    repository: Repository | None,
    comparisons: list[RowComparison],
    metric: str,
    seconds: float,
    notes: list[str],
) -> Row:
    """Pick the row whose ends differ most clearly, preferring slower to faster."""
    if len(comparisons) == 1:
        return comparisons[0].row
    deadline = time.monotonic() + seconds
    for comparison in comparisons if metric != VALUE else ():
        comparison.limits = PairLimits(most=2)
    # A script's imports cost many times its work, and are seldom what it was written to show.
    first = [x for x in comparisons if not (x.benchmark.once and x.benchmark.fresh_process)]
    # Its steps are a part of its work, whose calls can be counted.
    first = [x for x in first if not x.benchmark.is_stepwise] or first or comparisons

    def has_found_one() -> bool:
        return any(x.verdict == "slower" or confirmed_rise(x.peaks) for x in comparisons)

    glance_at(sampler, ends, first, seconds, edits_between(sampler, ends, repository))
    for comparison in first if first != comparisons else ():
        comparison.limits = PairLimits(most=min(comparison.limits.most, _PAIRS_BEFORE_IMPORTS))
    for stage in (first, [each for each in comparisons if each not in first]):
        if stage:
            sample_until_decided(sampler, ends, stage, deadline=deadline, enough=has_found_one)
    usable = [each for each in comparisons if each.skipped is None and not all(each.failures)]
    if not usable:
        raise CannotMeasureError(
            "Every benchmark that --bench matches is skipped or fails at both ends."
        )
    chosen = max(usable, key=lambda each: each.interest(metric))
    _note(notes, f"Of {len(comparisons)} matching benchmarks, {chosen.row.label} was followed.")
    return chosen.row


def resumed_sizes(sampler: Sampler, earlier: Sequence[Trial]) -> dict[float, Row] | None:
    rows = {round.row for trial in earlier for round in trial.rounds.values()}
    offered = (row for each in sampler.benchmarks.values() for row in each.rows() if row in rows)
    found = by_size(offered, lambda row: (sampler.benchmarks[row.benchmark], row))
    return found[0] if found else None


def choose_sizes(
    sampler: Sampler, ends: Sides, seconds: float, notes: list[str]
) -> dict[float, Row]:
    """The sizes that work at both ends, of the family whose growth differs most."""
    families = _matching_families(sampler, ends)
    comparisons = [each for family in families for each in family.values()]
    for comparison in comparisons:
        comparison.limits = PairLimits(most=_PAIRS_FOR_A_FAMILY if len(families) > 1 else 1)
    sample_until_decided(sampler, ends, comparisons, deadline=time.monotonic() + seconds)
    usable = [each for each in families if sum(map(_works, each.values())) >= FEWEST_SIZES]
    if not usable:
        lacking = next(each for each in reversed(families[0].values()) if not _works(each))
        raise CannotMeasureError(
            f"Growth needs {FEWEST_SIZES} sizes with a positive value at both ends, and "
            f"{lacking.row.label} has none. Bisect that row without --metric growth."
        )
    family = max(usable, key=_interest)
    if len(families) > 1:
        largest = family[max(family)]
        label = family_row(largest.benchmark, largest.row).label
        _note(notes, f"Of {len(families)} matching benchmarks, {label} was followed.")
    if left_out := [each.row.label for each in family.values() if not _works(each)]:
        _note(notes, f"Left out, for lack of a positive value at an end: {', '.join(left_out)}.")
    return {size: each.row for size, each in family.items() if _works(each)}


def _matching_families(sampler: Sampler, ends: Sides) -> list[dict[float, RowComparison]]:
    """The size families that have at least one row that `--bench` matches."""
    rows = sampler.rows(ends)
    benchmarks = [sampler.benchmarks[name] for name in dict.fromkeys(r.benchmark for r in rows)]
    comparisons = [
        RowComparison(row, each, sampler.env, THRESHOLD)
        for each in benchmarks
        for row in each.rows()
    ]
    if found := [
        f for f in comparisons_by_size(comparisons) if any(each.row in rows for each in f.values())
    ]:
        return found
    raise UsageError(
        next(filter(None, map(flaw_in_sizes, benchmarks)), None)
        or f"{benchmarks[0].name} has no growth. "
        "Set its size_param to the parameter that is its size."
    )


def _works(comparison: RowComparison) -> bool:
    """Whether a row is positive at both ends. An untried row is assumed to be."""
    return not comparison.rounds[0] or all(level and level > 0 for level in comparison.levels)


def _interest(family: Mapping[float, RowComparison]) -> tuple[bool, bool, float]:
    found, benchmark = growth_between(family), family[max(family)].benchmark
    if found is None:
        return False, False, 0
    difference, sides = found
    large = abs(difference.size) >= math.log1p(THRESHOLD)
    real = large and is_new_shape(sides, 0, benchmark.higher_is_better)
    worse = kind_of(benchmark, GROWTH, difference.size) == "regression"
    return real, real and worse, abs(difference.size)


def _note(notes: list[str], text: str) -> None:
    notes.append(text)
    log.info("%s", text)
