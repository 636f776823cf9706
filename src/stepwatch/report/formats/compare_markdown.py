"""A comparison as GitHub's Markdown."""

from stepwatch.job_results.comparison import Comparison
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.report import compare_wording as words
from stepwatch.report.explanation import details
from stepwatch.report.formats.gfm import block, code, folded, table

COLUMNS = ("Benchmark", "Result", "Before → after", "Counters")


def comparison_as_markdown(comparison: Comparison) -> str:
    before, after = code(comparison.before.label), code(comparison.after.label)
    comparisons = comparison.worst_first()
    level = [compared for compared in comparisons if compared.verdict == "same"]
    verdict = words.VERDICT_IN_WORDS[comparison.verdict]
    parts = [f"### {after} {verdict} {before}", f"{words.tally(comparison)}."]
    shown = [compared for compared in words.brief(comparison)[0] if compared not in level]
    if shown:
        parts.append(_table(comparison, shown))
    for compared, explanation in comparison.explanations.items():
        lines = [text for text, _ in details(explanation, comparison.after.label)]
        parts += (
            [f"Why {code(words.label(comparison, compared))} changed:", block(lines)]
            if lines
            else []
        )
    if others := [
        compared for compared in comparisons if compared not in level and compared not in shown
    ]:
        parts.append(folded(f"{len(others)} more", _table(comparison, others)))
    if level:
        parts.append(folded(f"{len(level)} the same", _table(comparison, level)))
    parts += [block(words.remarks(comparison))] if words.remarks(comparison) else []
    return "\n\n".join(parts) + "\n"


def _table(comparison: Comparison, comparisons: list[RowComparison]) -> str:
    rows = []
    for compared in comparisons:
        result = words.result_in_words(compared)
        result = code(result) if any(compared.failures) else result
        rows.append(
            [
                code(words.label(comparison, compared)),
                f"**{result}**" if compared.verdict == "slower" else result,
                code(words.levels_in_words(compared)),
                code(words.counters_in_words(compared)),
            ]
        )
    return table(COLUMNS, rows)
