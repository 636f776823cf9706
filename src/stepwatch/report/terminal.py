"""What people read in a terminal. Everything is `Text`, so that users' brackets are not markup."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.text import Text

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents import Incident
from stepwatch.analysis.series import RowHistory
from stepwatch.model import Failure, Revision
from stepwatch.report import wording
from stepwatch.store.history import standing_rounds, value_of
from stepwatch.store.recorder import Failed, Recorder

_OUTPUT_LINES = 12
_REVISIONS_SHOWN = 4
_DOUBTS_SHOWN = 5


def _line(text: str, style: str = "") -> Text:
    return Text(wording.plain_text(text), style)


def _columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        (indent + "  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True))).rstrip()
        for row in rows
    ]


def run_summary(recorder: Recorder) -> Iterator[Text]:
    tally = recorder.tally
    yield from _values(recorder, list(tally.measured.values())[-_REVISIONS_SHOWN:])
    yield from _failures(tally.failures)
    parts = []
    if tally.measured:
        revisions = wording.counted(len(tally.measured), "revision")
        parts.append(f"Measured {revisions} in {wording.counted(tally.rounds, 'round')}.")
    if tally.anchors:
        parts.append(f"Anchored to {', '.join(each.label for each in tally.anchors.values())}.")
    if done := tally.already_measured.keys() - tally.measured.keys():
        parts.append(f"Already measured: {wording.counted(len(done), 'revision')}.")
    yield _line(" ".join(parts) or "Nothing to measure.", "bold")


def _values(recorder: Recorder, revisions: Sequence[Revision]) -> Iterator[Text]:
    history = recorder.history
    for setting, by_row in history.rounds.items():
        table = []
        for row in sorted(row for each, row in recorder.tally.rows if each == setting):
            unit = history.benchmark_of(row).unit
            cells = [row.label]
            for revision in revisions:
                standing = standing_rounds(by_row[row].get(revision.id, []))
                if (value := value_of(standing)) is not None:
                    cells.append(wording.quantity(value, unit))
                else:
                    cells.append(
                        "" if not standing else "failed" if standing[-1].failure else "skipped"
                    )
            table.append(cells)
        if table:
            header, *lines = _columns([["", *(each.label for each in revisions)], *table])
            if len({each for each, _ in recorder.tally.rows}) > 1:
                yield _line(setting.env, "bold")
            yield _line(header, "bold")
            yield from map(_line, [*lines, ""])


def _failures(failures: Sequence[Failed]) -> Iterator[Text]:
    """The same failure in many places is told once."""
    groups: dict[tuple[str, str, bool], list[Failed]] = defaultdict(list)
    for each in failures:
        groups[each.failure.cause, each.failure.message, each.failure.expected].append(each)
    for (cause, message, expected), group in groups.items():
        what = ", ".join(dict.fromkeys(each.what or "Every benchmark" for each in group))
        where = wording.some_of(each.revision.label for each in group)
        failure = group[0].failure
        verb = "failed, as expected," if expected else "failed"
        text = f"{what} {verb} at {where} ({cause}): {message}"
        yield _line(text, "" if failure.expected else "red")
        if not failure.expected:
            yield from _end_of_output(failure)


def _end_of_output(failure: Failure) -> Iterator[Text]:
    lines = failure.output.rstrip().splitlines()
    # A heading that says "Traceback" would read as a crash of stepwatch itself.
    shown = [line[:300] for line in lines if not line.startswith("Traceback (")][-_OUTPUT_LINES:]
    if shown:
        yield _line(textwrap.indent("\n".join(shown), "    | ", lambda _: True), "dim")
    yield _line("")


def detect_summary(findings: Findings) -> Iterator[Text]:
    yield _line(wording.headline(findings), "bold")
    several = len(findings.history.rounds) > 1
    for incident in findings.incidents:
        yield _line("")
        yield from _incident(incident, several)
    if findings.doubts:
        yield _line("")
        yield _line(
            f"Too noisy to tell: {wording.counted(len(findings.doubts), 'comparison')}", "bold"
        )
        doubts = sorted(findings.doubts, key=lambda each: -abs(each.difference.size))
        rows = [
            [
                wording.span(each.before, each.after),
                each.series.row.label,
                wording.size_in_words(each.difference, each.series.benchmark.unit == "seconds"),
            ]
            for each in doubts[:_DOUBTS_SHOWN]
        ]
        yield from (_line(line, "dim") for line in _columns(rows))
    for file in findings.history.skipped_files:
        yield _line(f"Could not read all of {file.path}: {file.reason}", "yellow")


def _incident(incident: Incident, name_settings: bool) -> Iterator[Text]:
    lead = incident.lead
    state = f", fixed at {incident.fixed_at.label}" if incident.fixed_at else ""
    title = f"{incident.kind.capitalize()}{state}: {wording.span(lead.before, lead.after)}"
    style = "bold red" if incident.alarms else "bold" if incident.is_bad else "bold green"
    yield _line(title, style) + _line(
        f"  [{incident.id}]  {lead.after.subject}".rstrip(), "not bold dim"
    )

    def label(series: RowHistory) -> str:
        where = f" on {series.setting.machine}, {series.setting.env}" if name_settings else ""
        return series.row.label + where

    rows = []
    for change in incident.changes:
        fixed = f"fixed at {change.fixed_at.label}" if change.fixed_at and not state else ""
        words = wording.change_in_words(change)
        rows.append([label(change.series), words, wording.levels(change), fixed])
    spared = incident.unchanged[: wording.UNCHANGED_SHOWN]
    rows += [[label(each.series), wording.no_change_in_words(each), "", ""] for each in spared]
    for change, line in zip_longest(incident.changes, _columns(rows)):
        yield _line(line)
        if change and (counters := wording.counters_in_words(incident, change)):
            yield _line(f"      {counters}", "dim")
    if hidden := len(incident.unchanged) - len(spared):
        yield _line(f"  and {hidden} more with no change found", "dim")
    if incident.dependencies:
        yield _line(f"  Dependencies differ too: {wording.dependencies_in_words(incident)}")
