"""When `compare` may stop sampling a row, and what it then says."""

import math
from collections.abc import Sequence

from stepwatch.stats.compare import Difference, Verdict
from stepwatch.stats.evidence import Evidence, pair_sizes, unit_for, weigh

_FALSE_ALARMS = 0.01
"""For a whole suite, over all looks."""
_SURELY_WITHIN = 0.97


def judge_row(
    pairs: Sequence[tuple[float, float]], threshold: float, rows: int, may_be_exact: bool
) -> Difference:
    """`rows` is how many are being judged together."""
    unit, matters = unit_for(pairs), math.log1p(threshold)
    evidence = weigh(pair_sizes(pairs, unit), matters, may_be_exact)
    verdict: Verdict = "inconclusive"
    if evidence.is_within(max(matters - 1e-12, 1e-9), _SURELY_WITHIN):
        verdict = "same"
    elif evidence.differs(rows / _FALSE_ALARMS) and abs(evidence.size) >= matters - 1e-12:
        verdict = "higher" if evidence.size > 0 else "lower"
    return as_difference(evidence, verdict, pairs, unit)


def as_difference(
    evidence: Evidence, verdict: Verdict, pairs: Sequence[tuple[float, float]], unit: float | None
) -> Difference:
    margin = (evidence.high - evidence.low) / 2
    ratio: float | None
    interval = None
    if unit is None:
        low, ratio, high = (
            math.exp(min(x, 700)) for x in (evidence.low, evidence.size, evidence.high)
        )
        interval = (low, high) if evidence.pairs > 1 else None
    else:
        before, after = (sorted(side)[len(side) // 2] for side in zip(*pairs, strict=True))
        ratio = after / before if before else None
    return Difference(
        verdict, ratio, interval, evidence.size, margin, evidence.pairs, evidence.exact
    )
