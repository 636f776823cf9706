"""The `--json` object of `compare`. Add keys freely, and never rename or remove."""

from collections.abc import Iterator

from msgspec.structs import asdict

from stepwatch.job_results.compare import CompareResult
from stepwatch.measure.coverage import Coverage
from stepwatch.measure.growth_comparison import GrowthComparison
from stepwatch.measure.row_comparison import RowComparison, judgement
from stepwatch.model.culprits import Explanation
from stepwatch.model.records import STEP_COUNTERS, JsonObject
from stepwatch.report.compare_wording import remarks
from stepwatch.report.formats.bisect_json import explanation_report
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.verdicts.size_families import other_params


def compare_report(result: CompareResult) -> JsonObject:
    comparisons, left_out = result.worst_first(), result.tests.left_out if result.tests else {}
    return {
        "verdict": result.verdict,
        "metric": result.metric,
        "before": result.before.name,
        "after": result.after.name,
        "measurements": result.measurements,
        "rows": [
            *(
                _value_row(each, result.explanations.get(each, Explanation()))
                for each in comparisons
            ),
            *(row for each in comparisons for row in _counter_rows(each)),
        ],
        "skipped": [{**_row(each), "reason": each.skipped} for each in result.skipped],
        **_coverage(result.coverage or Coverage((), (), (), 0)),
        "left_out": [{"test": name, "reason": why} for name, why in left_out.items()],
        "notes": remarks(result),
    }


def _coverage(coverage: Coverage) -> JsonObject:
    return {
        "edited_functions": len(coverage.edited),
        "covered_functions": len(coverage.covered),
        "not_run": [{"file": each.file, "function": each.function} for each in coverage.not_run],
        "unseen_rows": coverage.unseen_rows,
    }


def _row(comparison: RowComparison) -> JsonObject:
    return {
        "benchmark": comparison.row.benchmark,
        "params": comparison.benchmark.named(comparison.row),
        "env": comparison.env,
    }


def _value_row(comparison: RowComparison, explanation: Explanation) -> JsonObject:
    failure = comparison.failures[1] or comparison.failures[0]
    row: JsonObject = {
        **_row(comparison),
        "metric": comparison.metric,
        "judged": True,
        "verdict": comparison.verdict,
        "ratio": comparison.difference.ratio if comparison.difference else None,
        "interval": comparison.difference.interval if comparison.difference else None,
        "detectable": comparison.detectable,
        "levels": comparison.levels,
        "pairs": comparison.difference.pairs if comparison.difference else 0,
        "method": comparison.method,
        "whole_turns": comparison.whole_turns or None,
        "failure": asdict(failure) if failure else None,
        **explanation_report(explanation),
    }
    if comparison.benchmark.is_stepwise:
        usual = {name: comparison.usual_counts(name) for name in STEP_COUNTERS}
        row["steps"] = {"watched": comparison.steps_watched, **usual}
    if isinstance(comparison, GrowthComparison):
        params = other_params(comparison.benchmark, comparison.row)
        row |= {"params": params, "metric": GROWTH, "exponents": comparison.exponents}
    return row


def _counter_rows(comparison: RowComparison) -> Iterator[JsonObject]:
    for name, difference in comparison.moved_counters():
        yield _value_row(comparison, Explanation()) | {
            "metric": name,
            "judged": False,
            "verdict": judgement(difference, comparison.benchmark, name),
            "ratio": difference.ratio,
            "interval": difference.interval,
            "detectable": None,
            "levels": difference.levels,
            "pairs": difference.pairs,
        }
