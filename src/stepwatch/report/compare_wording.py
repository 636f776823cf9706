"""The wording that all formats of `compare` share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from stepwatch.job_results.compare import WORST_FIRST, CompareResult
from stepwatch.measure.growth_comparison import GrowthComparison
from stepwatch.measure.ordinary_tests.search import FoundTests
from stepwatch.measure.row_comparison import Judgement, RowComparison, Suspicion
from stepwatch.model.records import OTHER_PHASE, STEP_COUNTERS, VALUE, unit_of
from stepwatch.report import coverage, wording

ALL_SHOWN = 12
_SUSPECTS_SHOWN = 4
_LEFT_OUT_SHOWN = 5
UNTIMED = "was not timed against"


def label(result: CompareResult, comparison: RowComparison) -> str:
    several = any(each.env != comparison.env for each in result.rows)
    return comparison.row.label + (f" in {comparison.env}" if several else "")


def verdict_names(rows: Iterable[tuple[Judgement, str]]) -> dict[Judgement, str]:
    """For rows with these verdicts and units. More memory is not "slower"."""
    in_bytes = {verdict for verdict, unit in rows if unit == "bytes"}
    return {
        "slower": "worse" if "slower" in in_bytes else "slower",
        "faster": "better" if "faster" in in_bytes else "faster",
        "same": "the same",
        "inconclusive": "inconclusive",
    }


def relation(verdict: Judgement, names: Mapping[Judgement, str]) -> str:
    unchanged = {"same": "is level with", "inconclusive": "cannot be told from"}
    return unchanged.get(verdict, f"is {names[verdict]} than")


def verdict_in_words(result: CompareResult) -> str:
    is_untimed = result.tests and not result.worst_first()
    return UNTIMED if is_untimed else relation(result.verdict, _names(result))


def tally(result: CompareResult) -> str:
    verdicts = [each.verdict for each in result.worst_first()]
    names = _names(result)
    named = {names[each]: verdicts.count(each) for each in WORST_FIRST}
    named["skipped"] = len(result.skipped)
    return ", ".join(f"{n} {k}" for k, n in named.items() if n) or "nothing was measured"


def extent(result: CompareResult) -> str:
    found = result.coverage
    return coverage.extent(len(found.covered), len(found.edited)) if found else ""


def not_run(result: CompareResult) -> list[str]:
    """Return a heading and the lines of the edited functions that no row ran, if there are any."""
    if not (result.coverage and (edits := result.coverage.not_run)):
        return []
    heading = coverage.not_run_heading(len(edits), result.coverage.unseen_rows)
    return [heading, *coverage.not_run_lines((each.file, each.function) for each in edits)]


def brief(result: CompareResult) -> tuple[list[RowComparison], list[str]]:
    """The rows that fit on a screen, changes first, and the counts of those left out."""
    comparisons = result.worst_first()
    if len(comparisons) <= ALL_SHOWN:
        return comparisons, []
    changed = [each for each in comparisons if each.verdict in ("slower", "faster")]
    suspects = [
        each for each in comparisons if each.verdict == "inconclusive" and _may_have_changed(each)
    ]
    shown = [*changed[:ALL_SHOWN], *suspects[:_SUSPECTS_SHOWN]]
    shown += (each for each in result.explanations if each not in shown)
    names = _names(result)
    rest = Counter(_group_in_words(each, names) for each in comparisons if each not in shown)
    return shown, [f"{count} {group}" for group, count in rest.items()]


def remarks(result: CompareResult) -> list[str]:
    remarks = [*result.notes, *(_of_tests(result.tests) if result.tests else ())]
    for module, failure in result.unimportable.items():
        remarks.append(f"{module} imports at neither revision: {failure.message}")
    trusting = (each for each in result.rows if each.trusts_one_import and each.difference)
    if any(each.verdict in ("slower", "faster") for each in trusting):
        remarks.append(
            "The suite is slow to import, so rows that run changed code were judged from one "
            "import. That is safe if their input is not drawn at random."
        )
    if result.unloaded:
        remarks.append("Time ran out while the suite was imported. It needs a larger --budget.")
    for comparison in result.rows:
        if comparison.is_foreign and comparison.difference and comparison.difference.changed:
            remarks.append(
                f"{comparison.row.label} runs none of the project's code, so its difference is "
                "not held against the change."
            )
        if comparison.own_length:
            remarks.append(f"{comparison.row.label} cannot be timed: {comparison.own_length}")
        if comparison.benchmark.once and any("passes" in r.counters for r in comparison.rounds[1]):
            remarks.append(
                f"The script sets its own length, so {comparison.row.label} times one pass."
            )
        for revision, rounds in zip((result.before, result.after), comparison.rounds, strict=True):
            failures = [round.failure for round in rounds if round.failure]
            if 0 < len(failures) < len(rounds):
                remarks.append(
                    f"{comparison.row.label} failed {len(failures)} of {len(rounds)} times at "
                    f"{revision.label}: {failures[-1].message}"
                )
    if any(each.need and each.verdict == "inconclusive" for each in result.worst_first()):
        remarks.append("Time ran out. A larger --budget, or --bench, may settle the rest.")
    return remarks


def _of_tests(found: FoundTests) -> Iterator[str]:
    for name, reason in [*found.left_out.items()][:_LEFT_OUT_SHOWN]:
        yield f"Left out {name}, since {reason}"
    if (more := len(found.left_out) - _LEFT_OUT_SHOWN) > 0:
        yield f"Left out {wording.counted(more, 'more test')}, which --json lists."
    if found.untried_files:
        yield (
            f"The search tried {wording.counted(found.tried, 'test')}, and had no time for "
            f"{wording.counted(found.untried_files, 'more file')}. Raise --budget to go on."
        )
    elif not (found.nodes or found.left_out):
        yield "No test runs edited code." if found.has_edits else "No function was edited."


def _may_have_changed(comparison: RowComparison) -> bool:
    apart = comparison.difference and comparison.difference.reaches(comparison.threshold)
    return bool(apart or comparison.moved_calls or any(comparison.failures))


def _group_in_words(comparison: RowComparison, names: Mapping[Judgement, str]) -> str:
    if comparison.verdict != "inconclusive":
        return "the same" if comparison.verdict == "same" else f"more {names[comparison.verdict]}"
    if comparison.turns:
        return "undecided"
    touched = comparison.suspicion >= Suspicion.FUNCTION
    return "not timed, though they run changed code" if touched else "not timed"


def _names(result: CompareResult) -> dict[Judgement, str]:
    return verdict_names(
        (each.verdict, unit_of(each.benchmark, each.metric)) for each in result.worst_first()
    )


def result_in_words(comparison: RowComparison) -> str:
    before, after = comparison.failures
    if failure := after or before:
        verb = (
            "fails at both" if before and after else "fails" if after else "works again; it failed"
        )
        return wording.failure_in_words(verb, failure)
    if comparison.own_length:
        return "cannot tell"
    if comparison.difference is None:
        return "not measured"
    if isinstance(comparison, GrowthComparison):
        return wording.growth_in_words(*comparison.exponents)
    timed = comparison.metric == VALUE and comparison.benchmark.unit == "seconds"
    size = wording.size_in_words(comparison.difference, timed)
    if comparison.verdict == "same":
        return wording.sameness(comparison.difference.ratio)
    if comparison.verdict != "inconclusive":
        return size
    return wording.undecided(size, comparison.detectable)


def levels_in_words(comparison: RowComparison) -> str:
    if isinstance(comparison, GrowthComparison) and comparison.difference:
        return wording.exponent_change(comparison.difference)
    before, after = comparison.levels
    if before is None or after is None:
        return ""
    if comparison.metric != VALUE:
        return wording.counter_moved(comparison.metric, before, after)
    return wording.from_to(before, after, comparison.benchmark.unit)


def counters_in_words(comparison: RowComparison) -> str:
    moved = {name: each.levels for name, each in comparison.moved_counters()}
    if comparison.benchmark.is_stepwise and comparison.steps_watched:
        usual = {name: comparison.usual_counts(name) for name in STEP_COUNTERS}
        moved = usual | {name: x for name, x in moved.items() if name not in (*usual, OTHER_PHASE)}
        facts = (wording.counter_moved(name, *pair) for name, pair in moved.items() if pair)
        watched = f"costs rarer than once in {comparison.steps_watched:,} steps were not seen"
        return "; ".join([*facts, watched])
    moved = moved or {"calls": comparison.moved_calls if comparison.metric == VALUE else None}
    return "; ".join(wording.counter_moved(name, *pair) for name, pair in moved.items() if pair)
