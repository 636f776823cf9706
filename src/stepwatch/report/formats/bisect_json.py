"""The `--json` object of `bisect`. Add keys freely, and never rename or remove."""

from msgspec.structs import asdict

from stepwatch.analysis.detect.comparisons import is_gradual
from stepwatch.model.culprits import Bisection, Culprit, Explanation, Stretch
from stepwatch.model.records import JsonObject, Record, Revision

_OF_A_REVISION = ("revision", "subject", "candidates", "before", "after", "within")


def bisect_report(bisection: Bisection) -> JsonObject:
    undecided = bisection.verdict == "inconclusive"
    remaining: JsonObject = {"revision": None, "candidates": bisection.candidates, "ratio": None}
    remaining |= {"interval": None, "explanation": []}
    favourite, jump = bisection.favourite, bisection.calls_jump
    culprits = [*map(culprit_report, bisection.culprits)]
    for report, culprit in zip(culprits, bisection.culprits, strict=True):
        # Where there is no project, the revision to name is the package's.
        if bisection.of_environments and culprit.upstream:
            own = culprit_report(culprit.upstream[0])
            report |= {key: own[key] for key in _OF_A_REVISION}
    return {
        "verdict": bisection.verdict,
        "measurements": bisection.measurements,
        "culprits": culprits or [remaining] * undecided,
        "candidates": bisection.candidates,
        "favourite": favourite and asdict(favourite) | _revision(favourite.revision),
        "calls_jump": jump and asdict(jump) | _revision(jump.revision),
        "benchmark": bisection.row.benchmark,
        "params": bisection.benchmark.named(bisection.row),
        "metric": bisection.metric,
        "env": bisection.env,
        "good": bisection.good.name,
        "bad": bisection.bad.name,
        "ends": _stretch(bisection.ends) if bisection.ends else None,
        "unexplained": [_stretch(each) for each in bisection.unexplained],
        "small_steps": [_stretch(each) for each in bisection.small_steps],
        "unmeasured": [{"revisions": x.labels, "reason": x.reason} for x in bisection.unmeasured],
        "gradual": is_gradual(bisection),
        "complete": bisection.complete,
        "notes": bisection.notes,
    }


def _revision(revision: Revision) -> JsonObject:
    return {"revision": revision.name, "subject": revision.subject}


def culprit_report(culprit: Culprit) -> JsonObject:
    return {
        "revision": culprit.revision.name if culprit.revision else None,
        "subject": culprit.revision.subject if culprit.revision else "",
        "candidates": culprit.candidates,
        **_stretch(culprit),
        "kind": culprit.kind,
        "within": [each.name for each in culprit.within],
        "packages": [asdict(each) for each in culprit.packages],
        "failure": asdict(culprit.failure) if culprit.failure else None,
        "lasts": culprit.lasts,
        "undone_by": [each.name for each in culprit.undone_by],
        "jointly": culprit.jointly or None,
        "upstream": [*map(culprit_report, culprit.upstream)],
        **explanation_report(culprit.explanation),
    }


def _stretch(stretch: Stretch) -> JsonObject:
    ends = {"before": stretch.before.name, "after": stretch.after.name}
    return {**ends, "ratio": stretch.ratio, "interval": stretch.interval}


def explanation_report(explanation: Explanation) -> JsonObject:
    suspects = [
        {key: _plain(value) for key, value in asdict(each).items()} for each in explanation.suspects
    ]
    lines = explanation.lines
    for first in suspects[:1] if lines else ():
        first["diff"] = _plain(lines and lines.hunks)
    balance = {"unit": explanation.unit, "whole": explanation.whole}
    balance |= {"unexplained": explanation.unexplained, "steps": explanation.steps}
    return {
        "explanation": suspects,
        "explained": balance if explanation.profiles else None,
        "lines": lines and {key: _plain(value) for key, value in asdict(lines).items()},
        "ranks": _plain(explanation.ranks),
        "unseen": explanation.unseen,
        "profiles": explanation.profiles,
        "stacks": explanation.stacks,
    }


def _plain(value: object) -> object:
    """With every key, also those that have their default."""
    if isinstance(value, tuple):
        return [*map(_plain, value)]
    return asdict(value) if isinstance(value, Record) else value
