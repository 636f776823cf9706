"""The wording that all formats of `compare` share."""

from collections import Counter

from stepwatch.job_results.comparison import WORST_FIRST, Comparison
from stepwatch.measure.growth_comparison import GrowthComparison
from stepwatch.measure.row_comparison import RowComparison, Suspicion
from stepwatch.model.records import VALUE
from stepwatch.report import wording

ALL_SHOWN = 12
_LEADS_SHOWN = 4


def label(comparison: Comparison, compared: RowComparison) -> str:
    several = any(each.env != compared.env for each in comparison.rows)
    return compared.row.label + (f" in {compared.env}" if several else "")


def tally(comparison: Comparison) -> str:
    verdicts = [compared.verdict for compared in comparison.worst_first()]
    counts = {name: verdicts.count(name) for name in WORST_FIRST}
    named = {"the same" if k == "same" else k: n for k, n in counts.items()}
    named["skipped"] = len(comparison.skipped)
    return ", ".join(f"{n} {k}" for k, n in named.items() if n) or "nothing was measured"


def brief(comparison: Comparison) -> tuple[list[RowComparison], list[str]]:
    """The rows that fit on a screen, changes first, and the counts of those left out."""
    comparisons = comparison.worst_first()
    if len(comparisons) <= ALL_SHOWN:
        return comparisons, []
    changed = [compared for compared in comparisons if compared.verdict in ("slower", "faster")]
    leads = [d for d in comparisons if d.verdict == "inconclusive" and _is_a_lead(d)]
    shown = [*changed[:ALL_SHOWN], *leads[:_LEADS_SHOWN]]
    shown += (compared for compared in comparison.explanations if compared not in shown)
    rest = Counter(_group_of(compared) for compared in comparisons if compared not in shown)
    return shown, [f"{count} {group}" for group, count in rest.items()]


def remarks(comparison: Comparison) -> list[str]:
    remarks = [*comparison.notes]
    for module, failure in comparison.unimportable.items():
        remarks.append(f"{module} imports at neither revision: {failure.message}")
    trusting = (
        compared
        for compared in comparison.rows
        if compared.trusts_one_import and compared.difference
    )
    if any(compared.verdict in ("slower", "faster") for compared in trusting):
        remarks.append(
            "The suite is slow to import, so rows that run changed code were judged from one "
            "import. That is safe if their input is not drawn at random."
        )
    if comparison.unloaded:
        remarks.append("Time ran out while the suite was imported. It needs a larger --budget.")
    for compared in comparison.rows:
        for revision, rounds in zip(
            (comparison.before, comparison.after), compared.rounds, strict=True
        ):
            failures = [round.failure for round in rounds if round.failure]
            if 0 < len(failures) < len(rounds):
                remarks.append(
                    f"{compared.row.label} failed {len(failures)} of {len(rounds)} times at "
                    f"{revision.label}: {failures[-1].message}"
                )
    if any(
        compared.verdict == "inconclusive" and compared.need
        for compared in comparison.worst_first()
    ):
        remarks.append("Time ran out. A larger --budget, or --bench, may settle the rest.")
    return remarks


def _is_a_lead(compared: RowComparison) -> bool:
    apart = compared.difference and compared.difference.reaches(compared.threshold)
    return bool(apart or compared.moved_calls or any(compared.failures))


def _group_of(compared: RowComparison) -> str:
    if compared.verdict != "inconclusive":
        return "the same" if compared.verdict == "same" else f"more {compared.verdict}"
    if compared.turns:
        return "undecided"
    touched = compared.suspicion >= Suspicion.FUNCTION
    return "not timed, though they run changed code" if touched else "not timed"


VERDICT_IN_WORDS = {
    "slower": "is slower than",
    "faster": "is faster than",
    "same": "is level with",
    "inconclusive": "cannot be told from",
}


def result_in_words(compared: RowComparison) -> str:
    before, after = compared.failures
    if failure := after or before:
        verb = (
            "fails at both" if before and after else "fails" if after else "works again; it failed"
        )
        return wording.failure_in_words(verb, failure)
    if compared.difference is None:
        return "not measured"
    if isinstance(compared, GrowthComparison):
        return wording.growth_in_words(*compared.exponents)
    timed = compared.metric == VALUE and compared.benchmark.unit == "seconds"
    size = wording.size_in_words(compared.difference, timed)
    if compared.verdict == "same":
        return wording.sameness(compared.difference.ratio)
    return f"cannot tell: {size}" if compared.verdict == "inconclusive" else size


def levels_in_words(compared: RowComparison) -> str:
    if isinstance(compared, GrowthComparison) and compared.difference:
        return wording.exponent_change(compared.difference)
    before, after = compared.levels
    if before is None or after is None:
        return ""
    if compared.metric != VALUE:
        return wording.counter_moved(compared.metric, before, after)
    return wording.from_to(before, after, compared.benchmark.unit)


def counters_in_words(compared: RowComparison) -> str:
    moved = {name: each.levels for name, each in compared.moved_counters()}
    moved = moved or {"calls": compared.moved_calls if compared.metric == VALUE else None}
    return "; ".join(wording.counter_moved(name, *pair) for name, pair in moved.items() if pair)
