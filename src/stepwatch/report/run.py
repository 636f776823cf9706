"""What `run` prints."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from stepwatch.job_results.rehearsal import Rehearsal
from stepwatch.model.records import Failure, Revision, Row
from stepwatch.report import wording
from stepwatch.report.formats.terminal import columns, line
from stepwatch.report.skips import skip_sentences
from stepwatch.store.history import Setting
from stepwatch.store.recorder import Failed, Recorder
from stepwatch.store.store import Store

_OUTPUT_LINES = 12
_REVISIONS_SHOWN = 4
_NAMES_SHOWN = 12


def run_summary(recorder: Recorder) -> Iterator[Text]:
    tally = recorder.tally
    yield from _values(recorder, list(tally.measured.values())[-_REVISIONS_SHOWN:])
    yield from failures_summary(tally.failures)
    yield from map(line, skip_sentences(tally.skipped.items()))
    parts = []
    if tally.measured:
        revisions = wording.counted(len(tally.measured), "revision")
        parts.append(f"Measured {revisions} in {wording.counted(tally.rounds, 'round')}.")
    if tally.anchors:
        parts.append(f"Anchored to {', '.join(each.label for each in tally.anchors.values())}.")
    if done := tally.already_measured.keys() - tally.measured.keys():
        parts.append(f"Already measured: {wording.counted(len(done), 'revision')}.")
    yield line(" ".join(parts) or "Nothing to measure.", "bold")


def skips_in_words(skipped: Mapping[str, str]) -> str:
    reasons = Counter(reason.partition(" (")[0] or "no reason given" for reason in skipped.values())
    each = (
        f"{reason} ({count})" if reasons.total() > count else reason
        for reason, count in reasons.most_common()
    )
    return f"Skipped {wording.counted(len(skipped), 'row')}: {wording.some_of(each).rstrip('.')}."


def rehearsal_summary(rehearsals: Sequence[Rehearsal]) -> Iterator[Text]:
    for each in rehearsals:
        yield line(each.env, "bold")
        if each.revisions:
            names = wording.some_of(revision.label for revision in each.revisions)
            yield line(f"  Measure {wording.counted(len(each.revisions), 'revision')}: {names}.")
        for obstacle in each.obstacles:
            yield line(textwrap.indent(obstacle, "  "), "red")
        if not each.obstacles:
            yield line("  Its packages resolve." if each.revisions else "  Nothing to measure.")


def _values(recorder: Recorder, revisions: Sequence[Revision]) -> Iterator[Text]:
    store = recorder.store
    for setting in sorted({setting for setting, _ in recorder.tally.rows}):
        cells = [dict(_cells(store, setting, revision)) for revision in revisions]
        rows = sorted(row for each, row in recorder.tally.rows if each == setting)
        table = [[row.label, *(each.get(row, "") for each in cells)] for row in rows]
        header, *lines = columns([["", *(each.label for each in revisions)], *table])
        if len({each for each, _ in recorder.tally.rows}) > 1:
            yield line(setting.env, "bold")
        yield line(header, "bold")
        yield from map(line, [*lines, ""])


def _cells(store: Store, setting: Setting, revision: Revision) -> Iterator[tuple[Row, str]]:
    for _, cells in store.index(setting).cells(setting, {revision.id}):
        for row, value, failed in zip(cells.rows(), cells.values(), cells.failed(), strict=True):
            if math.isnan(value):
                yield row, "failed" if failed else "skipped"
            else:
                yield row, wording.quantity(float(value), store.history.benchmark_of(row).unit)


def failures_summary(failures: Sequence[Failed]) -> Iterator[Text]:
    """The same failure in many places is told once."""
    groups: dict[tuple[str, str, bool], list[Failed]] = defaultdict(list)
    for each in failures:
        groups[each.failure.cause, each.failure.message, each.failure.expected].append(each)
    for (cause, message, expected), group in groups.items():
        names = dict.fromkeys(each.what or "Every benchmark" for each in group)
        what = ", ".join(names) if len(names) <= _NAMES_SHOWN else wording.some_of(names)
        where = wording.some_of(each.revision.label for each in group)
        failure = group[0].failure
        verb = "failed, as expected," if expected else "failed"
        text = f"{what} {verb} at {where} ({cause}): {message}"
        yield line(text, "" if failure.expected else "red")
        if not failure.expected:
            yield from _end_of_output(failure)


def _end_of_output(failure: Failure) -> Iterator[Text]:
    lines = failure.output.rstrip().splitlines()
    # A heading that says "Traceback" would read as a crash of stepwatch itself.
    shown = [text[:300] for text in lines if not text.startswith("Traceback (")][-_OUTPUT_LINES:]
    if shown:
        yield line(textwrap.indent("\n".join(shown), "    | ", lambda _: True), "dim")
    yield line("")
