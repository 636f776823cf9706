"""What `compare` prints."""

from collections.abc import Iterator

from rich.text import Text

from stepwatch.job_results.comparison import Comparison
from stepwatch.report import compare_wording as words
from stepwatch.report.explanation import explanation_lines
from stepwatch.report.formats.terminal import columns, line

_STYLES = {"slower": "red", "faster": "green", "inconclusive": "yellow", "same": ""}


def compare_summary(comparison: Comparison) -> Iterator[Text]:
    verdict = comparison.verdict
    headline = (
        f"{comparison.after.label} {words.VERDICT_IN_WORDS[verdict]} {comparison.before.label}"
    )
    yield line(f"{headline}: {words.tally(comparison)}.", f"bold {_STYLES[verdict]}")
    comparisons, rest = words.brief(comparison)
    rows = [
        [words.label(comparison, d), words.result_in_words(d), words.levels_in_words(d)]
        for d in comparisons
    ]
    for compared, text in zip(comparisons, columns(rows), strict=True):
        yield line(text, _STYLES[compared.verdict])
        if counters := words.counters_in_words(compared):
            yield line(f"      {counters}", "dim")
        if explanation := comparison.explanations.get(compared):
            yield from explanation_lines(explanation, comparison.after.label, "      ")
    if rest:
        yield line(f"  and {', '.join(rest)}. --json has every row.", "dim")
    yield from map(line, words.remarks(comparison))
