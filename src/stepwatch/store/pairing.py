"""Find the rounds of two revisions that were partners, and judge them.

Measuring and detection both come here, so `run` stops on the verdict that `detect` will give.
"""

import statistics
from collections.abc import Mapping, Sequence

from stepwatch.model import VALUE, Benchmark, Kind, Round, counter_unit
from stepwatch.stats.compare import Assumption, Difference, compare_neighbours
from stepwatch.stats.growth import GROWTH
from stepwatch.store.history import current_rounds

Neighbours = tuple[str, str]
"""The revisions before and after."""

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


def compare_revisions(
    rounds: Mapping[str, Sequence[Round]],
    neighbours: Sequence[Neighbours],
    benchmark: Benchmark,
    metric: str,
    threshold: float,
) -> dict[Neighbours, Difference]:
    """Neighbours that never shared a turn get no verdict."""
    values: dict[Neighbours, list[tuple[float, float]]] = {}
    used: list[Round] = []
    for before, after in neighbours:
        for one, other in partners(rounds.get(before, ()), rounds.get(after, ())):
            first, second = one.metric(metric), other.metric(metric)
            if first is not None and second is not None:
                values.setdefault((before, after), []).append((first, second))
                used += one, other
    assumption = assumption_for(benchmark, metric, used)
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
    return statistics.fmean(abs(sample - centre) for sample in round.samples) / centre
