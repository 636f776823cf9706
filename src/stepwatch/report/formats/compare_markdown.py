"""A comparison as GitHub's Markdown."""

from stepwatch.measure.row_comparison import Duel
from stepwatch.report import comparison as words
from stepwatch.report.comparison import Comparison
from stepwatch.report.explanation import details
from stepwatch.report.formats.gfm import block, code, folded, table

COLUMNS = ("Benchmark", "Result", "Before → after", "Counters")


def comparison_as_markdown(comparison: Comparison) -> str:
    before, after = code(comparison.before.label), code(comparison.after.label)
    duels = comparison.worst_first()
    level = [duel for duel in duels if duel.verdict == "same"]
    verdict = words.VERDICT_IN_WORDS[comparison.verdict]
    parts = [f"### {after} {verdict} {before}", f"{comparison.tally()}."]
    shown = [duel for duel in comparison.brief()[0] if duel not in level]
    if shown:
        parts.append(_table(comparison, shown))
    for duel, explanation in comparison.explanations.items():
        lines = [text for text, _ in details(explanation, comparison.after.label)]
        parts += [f"Why {code(comparison.label(duel))} changed:", block(lines)] if lines else []
    if others := [duel for duel in duels if duel not in level and duel not in shown]:
        parts.append(folded(f"{len(others)} more", _table(comparison, others)))
    if level:
        parts.append(folded(f"{len(level)} the same", _table(comparison, level)))
    parts += [block(comparison.remarks())] if comparison.remarks() else []
    return "\n\n".join(parts) + "\n"


def _table(comparison: Comparison, duels: list[Duel]) -> str:
    rows = []
    for duel in duels:
        result = words.result_in_words(duel)
        result = code(result) if any(duel.failures) else result
        rows.append(
            [
                code(comparison.label(duel)),
                f"**{result}**" if duel.verdict == "slower" else result,
                code(words.levels_in_words(duel)),
                code(words.counters_in_words(duel)),
            ]
        )
    return table(COLUMNS, rows)
