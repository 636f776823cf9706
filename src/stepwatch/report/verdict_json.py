"""The `--json` objects of `compare` and `bisect`. Add keys freely, and never rename or remove."""

from collections.abc import Iterator

from msgspec.structs import asdict

from stepwatch.culprits import Bisection, Culprit, Explanation, Stretch
from stepwatch.measure.comparing import Duel, judgement
from stepwatch.model import VALUE
from stepwatch.report.comparison import Comparison

Object = dict[str, object]


def compare_report(comparison: Comparison) -> Object:
    duels = comparison.worst_first()
    return {
        "verdict": comparison.verdict,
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


def bisect_report(bisection: Bisection) -> Object:
    undecided = bisection.verdict == "inconclusive"
    remaining: Object = {"revision": None, "candidates": bisection.candidates, "ratio": None}
    remaining |= {"interval": None, "explanation": []}
    return {
        "verdict": bisection.verdict,
        "measurements": bisection.measurements,
        "culprits": [remaining] if undecided else [*map(culprit_report, bisection.culprits)],
        "candidates": bisection.candidates,
        "benchmark": bisection.row.benchmark,
        "params": bisection.benchmark.named(bisection.row),
        "metric": bisection.metric,
        "env": bisection.env,
        "good": bisection.good.name,
        "bad": bisection.bad.name,
        "ends": _stretch(bisection.ends) if bisection.ends else None,
        "unexplained": [_stretch(each) for each in bisection.unexplained],
        "complete": bisection.complete,
        "notes": bisection.notes,
    }


def culprit_report(culprit: Culprit) -> Object:
    return {
        "revision": culprit.revision.name if culprit.revision else None,
        "subject": culprit.revision.subject if culprit.revision else "",
        "candidates": culprit.candidates,
        **_stretch(culprit),
        "kind": culprit.kind,
        "within": [each.name for each in culprit.within],
        "packages": [asdict(each) for each in culprit.packages],
        "failure": asdict(culprit.failure) if culprit.failure else None,
        **_explanation(culprit.explanation),
    }


def _stretch(stretch: Stretch) -> Object:
    ends = {"before": stretch.before.name, "after": stretch.after.name}
    return {**ends, "ratio": stretch.ratio, "interval": stretch.interval}


def _explanation(explanation: Explanation) -> Object:
    suspects = [
        asdict(each) | {"callers": [*map(asdict, each.callers)], "diff": [*map(asdict, each.diff)]}
        for each in explanation.suspects
    ]
    return {"explanation": suspects, "profiles": explanation.profiles}


def _row(duel: Duel) -> Object:
    return {
        "benchmark": duel.row.benchmark,
        "params": duel.benchmark.named(duel.row),
        "env": duel.env,
    }


def _value_row(duel: Duel, explanation: Explanation) -> Object:
    failure = duel.failures[1] or duel.failures[0]
    return {
        **_row(duel),
        "metric": VALUE,
        "verdict": duel.verdict,
        "ratio": duel.difference.ratio if duel.difference else None,
        "interval": duel.difference.interval if duel.difference else None,
        "levels": duel.levels,
        "pairs": duel.difference.pairs if duel.difference else 0,
        "failure": asdict(failure) if failure else None,
        **_explanation(explanation),
    }


def _counter_rows(duel: Duel) -> Iterator[Object]:
    for name, difference, levels in duel.moved_counters():
        yield _value_row(duel, Explanation()) | {
            "metric": name,
            "verdict": judgement(difference),
            "ratio": difference.ratio,
            "interval": difference.interval,
            "levels": levels,
            "pairs": difference.pairs,
        }
