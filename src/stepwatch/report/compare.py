"""What `compare` prints."""

from collections.abc import Iterator

from rich.text import Text

from stepwatch.job_results.compare import CompareResult
from stepwatch.report import compare_wording as words
from stepwatch.report.explanation import explanation_lines
from stepwatch.report.formats.terminal import columns, line
from stepwatch.report.skips import skip_sentences

_STYLES = {"slower": "red", "faster": "green", "inconclusive": "yellow", "same": ""}


def compare_summary(result: CompareResult) -> Iterator[Text]:
    verdict = result.verdict
    headline = f"{result.after.label} {words.verdict_in_words(result)} {result.before.label}"
    covers = f" This covers {extent}." if (extent := words.extent(result)) else ""
    yield line(f"{headline}: {words.tally(result)}.{covers}", f"bold {_STYLES[verdict]}")
    comparisons, rest = words.brief(result)
    rows = [
        [words.label(result, each), words.result_in_words(each), words.levels_in_words(each)]
        for each in comparisons
    ]
    for comparison, text in zip(comparisons, columns(rows), strict=True):
        yield line(text, _STYLES[comparison.verdict])
        if counters := words.counters_in_words(comparison):
            yield line(f"      {counters}", "dim")
        if explanation := result.explanations.get(comparison):
            yield from explanation_lines(explanation, result.after.label, "      ")
    if rest:
        yield line(f"  and {', '.join(rest)}. --json has every row.", "dim")
    for number, text in enumerate(words.not_run(result)):
        yield line(f"  {text}") if number else line(text, "yellow")
    yield from map(line, skip_sentences((x.row.label, x.skipped or "") for x in result.skipped))
    yield from map(line, words.remarks(result))
