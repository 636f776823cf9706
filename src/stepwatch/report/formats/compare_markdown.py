"""A comparison as GitHub's Markdown."""

from stepwatch.job_results.compare import CompareResult
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.report import compare_wording as words
from stepwatch.report.explanation import details
from stepwatch.report.formats.gfm import block, code, folded, table

COLUMNS = ("Benchmark", "Result", "Before → after", "Counters")


def comparison_as_markdown(result: CompareResult) -> str:
    before, after = code(result.before.label), code(result.after.label)
    comparisons = result.worst_first()
    level = [each for each in comparisons if each.verdict == "same"]
    verdict = words.verdict_in_words(result)
    covers = f" (covers {extent})" if (extent := words.extent(result)) else ""
    parts = [f"### {after} {verdict} {before}{covers}", f"{words.tally(result)}."]
    shown = [each for each in words.brief(result)[0] if each not in level]
    if shown:
        parts.append(_table(result, shown))
    if not_run := words.not_run(result):
        parts += not_run[0], block(not_run[1:])
    for comparison, explanation in result.explanations.items():
        lines = [text for text, _ in details(explanation, result.after.label)]
        parts += (
            [f"Why {code(words.label(result, comparison))} changed:", block(lines)] if lines else []
        )
    if others := [each for each in comparisons if each not in level and each not in shown]:
        parts.append(folded(f"{len(others)} more", _table(result, others)))
    if level:
        parts.append(folded(f"{len(level)} the same", _table(result, level)))
    parts += [block(words.remarks(result))] if words.remarks(result) else []
    return "\n\n".join(parts) + "\n"


def _table(result: CompareResult, comparisons: list[RowComparison]) -> str:
    rows = []
    for comparison in comparisons:
        text = words.result_in_words(comparison)
        text = code(text) if any(comparison.failures) else text
        rows.append(
            [
                code(words.label(result, comparison)),
                f"**{text}**" if comparison.verdict == "slower" else text,
                code(words.levels_in_words(comparison)),
                code(words.counters_in_words(comparison)),
            ]
        )
    return table(COLUMNS, rows)
