"""A comparison as GitHub's Markdown. Users' text goes in code spans, where nothing is markup."""

import re

from stepwatch.measure.comparing import Duel
from stepwatch.report import comparison as words
from stepwatch.report import wording
from stepwatch.report.comparison import Comparison
from stepwatch.report.explanation import details


def comparison_as_markdown(comparison: Comparison) -> str:
    before, after = _code(comparison.before.label), _code(comparison.after.label)
    duels = comparison.worst_first()
    level = [duel for duel in duels if duel.verdict == "same"]
    verdict = words.VERDICT_IN_WORDS[comparison.verdict]
    parts = [f"### {after} {verdict} {before}", f"{comparison.tally()}."]
    if len(level) < len(duels):
        parts.append(_table(comparison, [duel for duel in duels if duel not in level]))
    for duel, explanation in comparison.explanations.items():
        lines = [text for text, _ in details(explanation, comparison.after.label)]
        parts += [f"Why {_code(comparison.label(duel))} changed:", _block(lines)] if lines else []
    if level:
        summary = f"<details><summary>{len(level)} the same</summary>"
        parts += [summary, _table(comparison, level), "</details>"]
    parts += [_block(comparison.remarks())] if comparison.remarks() else []
    return "\n\n".join(parts) + "\n"


def _table(comparison: Comparison, duels: list[Duel]) -> str:
    rows = [["Benchmark", "Result", "Before → after", "Counters"], ["---"] * 4]
    for duel in duels:
        result = words.result_in_words(duel)
        result = _code(result) if any(duel.failures) else result
        cells = [
            _code(comparison.label(duel)),
            f"**{result}**" if duel.verdict == "slower" else result,
        ]
        rows.append([*cells, _code(words.levels_in_words(duel)), words.counters_in_words(duel)])
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows
    )


def _code(text: str) -> str:
    text = " ".join(wording.plain_text(text).split())
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`" if text else ""


def _block(lines: list[str]) -> str:
    text = wording.plain_text("\n".join(lines))
    return f"{_fence(text, 3)}\n{text}\n{_fence(text, 3)}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall(r"`+", text))])
