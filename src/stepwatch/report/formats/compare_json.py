"""The `--json` object of `compare`. Add keys freely, and never rename or remove."""

from collections.abc import Iterator

from msgspec.structs import asdict

from stepwatch.job_results.comparison import Comparison
from stepwatch.measure.growth_comparison import GrowthComparison
from stepwatch.measure.row_comparison import RowComparison, judgement
from stepwatch.model.culprits import Explanation
from stepwatch.model.records import JsonObject
from stepwatch.report.compare_wording import remarks
from stepwatch.report.formats.bisect_json import explanation_report
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.verdicts.size_families import other_params


def compare_report(comparison: Comparison) -> JsonObject:
    comparisons = comparison.worst_first()
    return {
        "verdict": comparison.verdict,
        "metric": comparison.metric,
        "before": comparison.before.name,
        "after": comparison.after.name,
        "measurements": comparison.measurements,
        "rows": [
            *(
                _value_row(compared, comparison.explanations.get(compared, Explanation()))
                for compared in comparisons
            ),
            *(row for compared in comparisons for row in _counter_rows(compared)),
        ],
        "skipped": [
            {**_row(compared), "reason": compared.skipped} for compared in comparison.skipped
        ],
        "notes": remarks(comparison),
    }


def _row(compared: RowComparison) -> JsonObject:
    return {
        "benchmark": compared.row.benchmark,
        "params": compared.benchmark.named(compared.row),
        "env": compared.env,
    }


def _value_row(compared: RowComparison, explanation: Explanation) -> JsonObject:
    failure = compared.failures[1] or compared.failures[0]
    row: JsonObject = {
        **_row(compared),
        "metric": compared.metric,
        "verdict": compared.verdict,
        "ratio": compared.difference.ratio if compared.difference else None,
        "interval": compared.difference.interval if compared.difference else None,
        "levels": compared.levels,
        "pairs": compared.difference.pairs if compared.difference else 0,
        "method": compared.method,
        "whole_turns": compared.whole_turns or None,
        "failure": asdict(failure) if failure else None,
        **explanation_report(explanation),
    }
    if isinstance(compared, GrowthComparison):
        params = other_params(compared.benchmark, compared.row)
        row |= {"params": params, "metric": GROWTH, "exponents": compared.exponents}
    return row


def _counter_rows(compared: RowComparison) -> Iterator[JsonObject]:
    for name, difference in compared.moved_counters():
        yield _value_row(compared, Explanation()) | {
            "metric": name,
            "verdict": judgement(difference, compared.benchmark, name),
            "ratio": difference.ratio,
            "interval": difference.interval,
            "levels": difference.levels,
            "pairs": difference.pairs,
        }
