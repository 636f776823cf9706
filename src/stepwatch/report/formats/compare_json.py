"""The `--json` object of `compare`. Add keys freely, and never rename or remove."""

from collections.abc import Iterator

from msgspec.structs import asdict

from stepwatch.measure.growth_comparison import GrowthDuel
from stepwatch.measure.row_comparison import Duel, judgement
from stepwatch.model.culprits import Explanation
from stepwatch.model.records import JsonObject
from stepwatch.report.comparison import Comparison
from stepwatch.report.formats.bisect_json import explanation_report
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.verdicts.size_families import other_params


def compare_report(comparison: Comparison) -> JsonObject:
    duels = comparison.worst_first()
    return {
        "verdict": comparison.verdict,
        "metric": comparison.metric,
        "before": comparison.before.name,
        "after": comparison.after.name,
        "measurements": comparison.measurements,
        "rows": [
            *(_value_row(duel, comparison.explanations.get(duel, Explanation())) for duel in duels),
            *(row for duel in duels for row in _counter_rows(duel)),
        ],
        "skipped": [{**_row(duel), "reason": duel.skipped} for duel in comparison.skipped],
        "notes": comparison.remarks(),
    }


def _row(duel: Duel) -> JsonObject:
    return {
        "benchmark": duel.row.benchmark,
        "params": duel.benchmark.named(duel.row),
        "env": duel.env,
    }


def _value_row(duel: Duel, explanation: Explanation) -> JsonObject:
    failure = duel.failures[1] or duel.failures[0]
    row: JsonObject = {
        **_row(duel),
        "metric": duel.metric,
        "verdict": duel.verdict,
        "ratio": duel.difference.ratio if duel.difference else None,
        "interval": duel.difference.interval if duel.difference else None,
        "levels": duel.levels,
        "pairs": duel.difference.pairs if duel.difference else 0,
        "method": duel.method,
        "whole_turns": duel.whole_turns or None,
        "failure": asdict(failure) if failure else None,
        **explanation_report(explanation),
    }
    if isinstance(duel, GrowthDuel):
        params = other_params(duel.benchmark, duel.row)
        row |= {"params": params, "metric": GROWTH, "exponents": duel.exponents}
    return row


def _counter_rows(duel: Duel) -> Iterator[JsonObject]:
    for name, difference in duel.moved_counters():
        yield _value_row(duel, Explanation()) | {
            "metric": name,
            "verdict": judgement(difference, duel.benchmark, name),
            "ratio": difference.ratio,
            "interval": difference.interval,
            "levels": difference.levels,
            "pairs": difference.pairs,
        }
