"""What `detect` and `triage` print."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.text import Text

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.report import wording
from stepwatch.report.formats.terminal import columns, line
from stepwatch.report.incident_view import IncidentView
from stepwatch.report.origin import Origin
from stepwatch.report.places import has_gap, place
from stepwatch.store.series import Series

_ALARMS_SHOWN = 20
_OTHERS_SHOWN = 8
_DOUBTS_SHOWN = 5


def detect_summary(
    findings: Findings, everything: bool, flags: Sequence[str] = ()
) -> Iterator[Text]:
    """`flags` are those that named the results, for the commands that are advised."""
    yield line(wording.headline(findings), "bold")
    shown = findings.incidents
    if not everything:
        # An incident that came back is shown with its return.
        others = [each for each in shown if not (each.alarms or each.came_back)]
        shown = [*findings.alarms[:_ALARMS_SHOWN], *others[:_OTHERS_SHOWN]]
    for incident in shown:
        yield line("")
        given = Origin("", findings.table).flags_of_series(incident.lead.series)
        several = len(findings.table.series) > 1
        yield from incident_summary(incident, several, everything, [*flags, *given])
    if hidden := len(findings.incidents) - len(shown):
        yield line("")
        yield line(f"{wording.counted(hidden, 'more incident')}: add --all to see them.", "dim")
    if findings.doubts:
        yield line("")
        yield from _doubts(findings, everything)
    if removed := len(findings.timeline.removed):
        commits = wording.counted(removed, "measured commit")
        yield line(f"Not judged: {commits} that the repository no longer has.", "dim")
    for file in findings.table.history.skipped_files:
        yield line(f"Could not read all of {file.path}: {file.reason}", "yellow")


def incident_summary(
    incident: Incident,
    name_settings: bool = False,
    everything: bool = False,
    flags: Sequence[str] = (),
) -> Iterator[Text]:
    view = IncidentView(incident, tuple(flags), names_row=len(incident.changes) > 1)
    yield _title(view)
    if view.today:
        yield line(f"  {view.today_title}: {view.today}.")
    changes = view.rows[: None if everything else wording.CHANGES_SHOWN]
    spared = incident.unchanged[: None if everything else wording.UNCHANGED_SHOWN]
    rows = []
    for row in changes:
        change, where = row.change, _where(row.change.series, name_settings)
        words = row.words, wording.levels(change), row.course
        rows.append([wording.row_label(change), *words, where])
    for each in spared:
        where = _where(each.series, name_settings)
        rows.append([each.series.row.label, wording.no_change_in_words(each), "", "", where])
    for moved, text in zip_longest(changes, columns(rows)):
        yield line(text)
        if moved and moved.counters:
            yield line(f"      {moved.counters}", "dim")
    if hidden := len(incident.changes) - len(changes):
        yield line(f"  and {hidden} more that changed", "dim")
    if hidden := len(incident.unchanged) - len(spared):
        yield line(f"  and {hidden} more that are level, or too noisy to tell", "dim")
    yield from (line(f"  {remark}") for remark in (view.finding(), *view.remarks()) if remark)


def _title(view: IncidentView) -> Text:
    incident = view.incident
    before, after = incident.before, incident.after
    is_vague = has_gap(before, after) and not incident.gradual
    text = wording.kind_in_words(incident)
    text += f", {incident.state}" * (incident.state in ("accepted", "dismissed"))
    text += f": {place(before, after) if is_vague else wording.span(before, after)}"
    text += f", fixed {view.fixed()}" * bool(incident.fix)
    text += f", came back {view.came_back()}" * bool(incident.came_back)
    good = incident.kind in ("improvement", "repaired") and not incident.is_artefact
    style = "bold red" if incident.alarms else "bold green" if good else "bold"
    subject = "" if is_vague or incident.gradual else after.subject
    return line(text, style) + line(f"  [{incident.id}]  {subject}".rstrip(), "not bold dim")


def _where(series: Series, wanted: bool) -> str:
    return f"{series.setting.machine}, {series.setting.env}" if wanted else ""


def _doubts(findings: Findings, everything: bool) -> Iterator[Text]:
    count = wording.counted(len(findings.doubts), "comparison")
    yield line(f"Too little evidence to tell: {count}", "bold")
    doubts = sorted(findings.doubts, key=lambda each: -abs(each.difference.size))
    rows = [
        [
            wording.span(each.before, each.after),
            each.series.row.label,
            wording.size_in_words(each.difference, each.series.benchmark.unit == "seconds"),
        ]
        for each in doubts[: None if everything else _DOUBTS_SHOWN]
    ]
    yield from (line(text, "dim") for text in columns(rows))
