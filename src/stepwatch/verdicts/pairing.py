"""Find the rounds of two revisions that were partners, and judge them.

Every command that measures comes here to learn whether it may stop.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from stepwatch.model.records import (
    COMPILE_SECONDS,
    FIRST_STEP,
    GPU_MEMORY_GROWTH,
    MEMORY_GROWTH,
    PHASE,
    VALUE,
    Benchmark,
    Kind,
    Round,
    counter_unit,
    current_rounds,
)
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.stats.pairs import (
    Assumption,
    Difference,
    Pair,
    judge,
    pair_sizes,
    pool,
    repeats,
    unit_for,
)
from stepwatch.stats.robust import interquartile_mean

Neighbours = tuple[str, str]
"""The revisions before and after."""
Turns = list[tuple[Round, Round]]

_MEMORY = Assumption(noise=0.02, resolution=1 << 20)
_GROWTH = Assumption(noise=0.1, resolution=10_000_000)
_COUNTERS = {
    "calls": Assumption(noise=0.003, resolution=5),
    "peak_memory": _MEMORY,
    "gpu_allocated_memory": _MEMORY,
    "gpu_reserved_memory": _MEMORY,
    "bytes_read": Assumption(noise=0.003, resolution=4096),
    "bytes_written": Assumption(noise=0.003, resolution=4096),
    MEMORY_GROWTH: _GROWTH,
    GPU_MEMORY_GROWTH: _GROWTH,
    FIRST_STEP: Assumption(noise=0.15),
    COMPILE_SECONDS: Assumption(noise=0.15),
    "major_faults": Assumption(noise=0.05, resolution=200),
}
SLICED_NOISE = 0.015
TIMING_NOISE = 0.03
_STEPS_NOISE = 0.02
_NEARLY_AS_LONG = 0.6
_LONE_SAMPLE_NOISE = 0.06
_LEAST_SHARE_OF_A_PHASE = 0.02
_WORTH_OF_SLICES = 4  # In pairs of whole turns, which have twice the noise.


def kind_of(benchmark: Benchmark, metric: str, size: float) -> Kind:
    """Of a change of this size. Whatever the benchmark prefers, a counter is better lower."""
    higher_is_better = metric in (VALUE, GROWTH) and benchmark.higher_is_better
    return "regression" if (size > 0) != higher_is_better else "improvement"


def partners(before: Sequence[Round], after: Sequence[Round]) -> Turns:
    by_turn = {(round.turn, round.launch): round for round in current_rounds(before)}
    return [
        (partner, round)
        for round in current_rounds(after)
        if (partner := by_turn.get((round.turn, round.launch)))
    ]


def compare_revisions(
    rounds_at: Callable[[str], Sequence[Round]],
    thresholds: Mapping[Neighbours, float],
    benchmark: Benchmark,
    metric: str,
) -> dict[Neighbours, Difference]:
    """Neighbours that never shared a turn get no verdict, and those of one batch pool their noise.

    No value counts as exact unless all repeat.
    """
    paired = {pair: partners(*map(rounds_at, pair)) for pair in thresholds}
    used = {pair: kept for pair, turns in paired.items() if (kept := usable_turns(turns, metric))}
    pairs = {pair: _pairs(turns, metric) for pair, turns in used.items()}
    steady = all(map(repeats, pairs.values()))
    together: dict[object, dict[Neighbours, list[float]]] = defaultdict(dict)
    for pair, each in pairs.items():
        together[_occasion(used[pair])][pair] = pair_sizes(each, unit_for(each))
    differences = {}
    for pair in pairs:
        assumption = assumption_for(benchmark, metric, [r for both in used[pair] for r in both])
        # Where imports were not logged, no pair was ever taken to rule out their luck.
        logged = used[pair][-1][1].load is not None
        assumption = replace(
            assumption,
            may_be_exact=assumption.may_be_exact and steady,
            import_luck=assumption.import_luck and logged,
        )
        others = (x for other, x in together[_occasion(used[pair])].items() if other != pair)
        differences[pair] = judge(pairs[pair], assumption, thresholds[pair], pooled=pool(others))
    return differences


def compare_partners(
    turns: Turns, benchmark: Benchmark, metric: str, threshold: float, among: int, decides: bool
) -> Difference | None:
    """A counter that `decides` is held to the standard of a value."""
    if not (turns := usable_turns(turns, metric)):
        return None
    assumption = assumption_for(benchmark, metric, [round for both in turns for round in both])
    assumption = replace(assumption, import_luck=assumption.import_luck or decides)
    return judge(_pairs(turns, metric), assumption, threshold, among=among)


def usable_turns(turns: Turns, metric: str) -> Turns:
    """Those that have the metric. Of two methods of timing, those of the one that tells more."""
    turns = [(a, b) for a, b in turns if None not in (a.metric(metric), b.metric(metric))]
    if metric == VALUE and turns and turns[-1][1].method == "steps":
        # Shorter stretches were taken before a rare cost had shown, and may lack it.
        longest = max(after.number or 0 for _, after in turns)
        turns = [both for both in turns if (both[1].number or 0) > _NEARLY_AS_LONG * longest]
    methods = Counter(after.method for _, after in turns)
    if metric != VALUE or len(methods) < 2:
        return turns
    best = max(
        methods, key=lambda each: methods[each] * (_WORTH_OF_SLICES if each == "slices" else 1)
    )
    return [both for both in turns if both[1].method == best]


def _pairs(turns: Turns, metric: str) -> list[Pair]:
    return [pair for turn in turns if (pair := pair_of(*turn, metric))]


def pair_of(before: Round, after: Round, metric: str) -> Pair | None:
    old, new = before.metric(metric), after.metric(metric)
    if old is None or new is None:
        return None
    if metric == VALUE and after.method == "slices" and min(before.samples + after.samples) > 0:
        # Each sample met the same machine as its partner, though not as the next sample.
        both = zip(before.samples, after.samples, strict=False)
        old = new / math.exp(interquartile_mean([math.log(b / a) for a, b in both]))
    return Pair(old, new, after.load)


def _occasion(turns: Turns) -> object:
    """Turns of one command have the same beginning."""
    last = turns[-1][1]
    return (last.turn or "").partition(".")[0], last.method


def assumption_for(benchmark: Benchmark, metric: str, rounds: Sequence[Round]) -> Assumption:
    if metric != VALUE:
        # Counters raise no alarm, and so are not worth a second import.
        return replace(_of_a_counter(metric, rounds), import_luck=False)
    if benchmark.type == "peakmemory":
        return _MEMORY
    if benchmark.type != "time":
        return Assumption(TIMING_NOISE, may_be_exact=True)
    if rounds and all(round.method == "slices" for round in rounds):
        return Assumption(SLICED_NOISE)
    if rounds and all(round.method == "steps" for round in rounds):
        return Assumption(_STEPS_NOISE)
    # Processes are taken to scatter at least as much as the samples within one.
    spreads = [_spread(round) for round in rounds if len(round.samples) > 1 and round.value > 0]
    spread = statistics.median(spreads or [_LONE_SAMPLE_NOISE])
    return Assumption(max(TIMING_NOISE, round(spread, 2)), two_speeds=True)


def _of_a_counter(name: str, rounds: Sequence[Round]) -> Assumption:
    if name.startswith(PHASE):
        whole = min((round.value for round in rounds if round.samples), default=0)
        return Assumption(_LONE_SAMPLE_NOISE, resolution=_LEAST_SHARE_OF_A_PHASE * whole)
    if counter_unit(name) == "seconds":
        return _COUNTERS.get(name, Assumption(_LONE_SAMPLE_NOISE))
    return _COUNTERS.get(name, Assumption(TIMING_NOISE, may_be_exact=True))


def _spread(round: Round) -> float:
    centre = round.value
    return math.fsum([abs(x - centre) for x in round.samples]) / len(round.samples) / centre
