"""Find the rounds of two revisions that were partners, and judge them.

Measuring and detection both come here, so `run` stops on the verdict that `detect` will give.
"""

import math
import statistics
from collections.abc import Mapping, Sequence

from stepwatch.model import VALUE, Benchmark, Kind, Round, counter_unit
from stepwatch.stats.compare import Assumption, Difference, compare_neighbours
from stepwatch.stats.growth import GROWTH
from stepwatch.store.history import current_rounds

Neighbours = tuple[str, str]
"""The revisions before and after."""
Paired = dict[Neighbours, list[tuple[Round, Round]]]
_Values = dict[Neighbours, list[tuple[float, float]]]

_MEMORY = Assumption(noise=0.02, resolution=1 << 20)
_COUNTERS = {
    "calls": Assumption(noise=0.003, resolution=5),
    "peak_memory": _MEMORY,
    "gpu_allocated_memory": _MEMORY,
    "gpu_reserved_memory": _MEMORY,
    "bytes_read": Assumption(noise=0.003, resolution=4096),
    "bytes_written": Assumption(noise=0.003, resolution=4096),
    "major_faults": Assumption(noise=0.05, resolution=200),
}
_TIMING_NOISE = 0.03
_LONE_SAMPLE_NOISE = 0.06


def kind_of(benchmark: Benchmark, metric: str, size: float) -> Kind:
    """Of a change of this size. Whatever the benchmark prefers, a counter is better lower."""
    higher_is_better = metric in (VALUE, GROWTH) and benchmark.higher_is_better
    return "regression" if (size > 0) != higher_is_better else "improvement"


def partners(before: Sequence[Round], after: Sequence[Round]) -> list[tuple[Round, Round]]:
    by_turn = {(round.turn, round.launch): round for round in current_rounds(before)}
    return [
        (partner, round)
        for round in current_rounds(after)
        if (partner := by_turn.get((round.turn, round.launch)))
    ]


def pair_up(rounds: Mapping[str, Sequence[Round]], neighbours: Sequence[Neighbours]) -> Paired:
    return {pair: partners(*(rounds.get(each, ()) for each in pair)) for pair in neighbours}


def compare_revisions(
    rounds: Mapping[str, Sequence[Round]],
    neighbours: Sequence[Neighbours],
    benchmark: Benchmark,
    metric: str,
    threshold: float,
) -> dict[Neighbours, Difference]:
    """Neighbours that never shared a turn get no verdict."""
    return compare_paired(pair_up(rounds, neighbours), benchmark, metric, threshold)


def compare_paired(
    paired: Paired, benchmark: Benchmark, metric: str, threshold: float
) -> dict[Neighbours, Difference]:
    values = _values(paired, metric)
    used = [round for pair in values for both in paired[pair] for round in both]
    return _judged(values, assumption_for(benchmark, metric, used), threshold)


def moved_counts(
    paired: Paired, benchmark: Benchmark, counter: str, threshold: float
) -> dict[Neighbours, Difference]:
    """Only the verdicts of a change, which is much quicker: most counts are single and level."""
    assumption = assumption_for(benchmark, counter, ())

    def tells(counts: list[tuple[float, float]]) -> bool:
        low, high = sorted(counts[0])
        apart = high - low >= assumption.resolution and (low <= 0 or high >= low * (1 + threshold))
        return len(counts) > 1 or (high > low and apart)

    values = {pair: counts for pair, counts in _values(paired, counter).items() if tells(counts)}
    return {pair: d for pair, d in _judged(values, assumption, threshold).items() if d.changed}


def _values(paired: Paired, metric: str) -> _Values:
    values: _Values = {}
    for pair, turns in paired.items():
        for one, other in turns:
            first = one.metric(metric)
            if first is not None and (second := other.metric(metric)) is not None:
                values.setdefault(pair, []).append((first, second))
    return values


def _judged(
    values: _Values, assumption: Assumption, threshold: float
) -> dict[Neighbours, Difference]:
    differences = compare_neighbours(list(values.values()), assumption, threshold)
    return dict(zip(values, differences, strict=True))


def assumption_for(benchmark: Benchmark, metric: str, rounds: Sequence[Round]) -> Assumption:
    if metric != VALUE:
        if counter_unit(metric) == "seconds":
            return Assumption(_LONE_SAMPLE_NOISE)
        return _COUNTERS.get(metric, Assumption(_TIMING_NOISE, may_be_exact=True))
    if benchmark.type == "peakmemory":
        return _MEMORY
    if benchmark.type != "time":
        return Assumption(_TIMING_NOISE, may_be_exact=True)
    # Processes are taken to scatter at least as much as the samples within one.
    spreads = [_spread(round) for round in rounds if len(round.samples) > 1 and round.value > 0]
    return Assumption(max(_TIMING_NOISE, statistics.median(spreads or [_LONE_SAMPLE_NOISE])))


def _spread(round: Round) -> float:
    centre = round.value
    return math.fsum([abs(x - centre) for x in round.samples]) / len(round.samples) / centre
