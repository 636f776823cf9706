"""An incident as a bug report, in GitHub's Markdown."""

import re
from collections.abc import Iterator

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import Revision
from stepwatch.report import explanation as why
from stepwatch.report import wording
from stepwatch.report.formats.gfm import block, code, fitted, link, table
from stepwatch.report.incident_view import IncidentView, Quoting, RowView
from stepwatch.report.origin import Origin

_LIMIT = 55_000  # An issue holds 65,536 characters, with our marker.
_TABLE_LIMIT = 5000


def incident_as_markdown(incident: Incident, origin: Origin) -> str:
    view, page, culprit = IncidentView(incident), origin.page(incident), incident.culprit
    quoting = quoting_for(origin)
    parts = [
        _opening(view, origin, quoting),
        link("Charts and details", page) if page else "",
        _series(view),
        " ".join(view.spared(quoting)),
        *_parts(incident.lead, origin),
        *(_culprit(incident, culprit, origin) if culprit else ()),
        *_dependencies(incident),
        "### To reproduce",
        block([origin.bisect_by_range(incident)], "sh"),
    ]
    return fitted(parts, _LIMIT)


def incident_title(incident: Incident, project: str) -> str:
    """An issue title. It has no code spans, so the name loses characters that are markup."""
    name = re.sub(r"[^\w.]", "_", incident.lead.series.row.benchmark)[-120:]
    what = wording.bare(IncidentView(incident).lead.words).partition(";")[0]
    what += ", gradually" * incident.gradual
    others = len(incident.benchmarks) - 1
    more = f", with {wording.counted(others, 'other benchmark')}" if others else ""
    return f"{project[:60]}: {name} {what}{more}"


def quoting_for(origin: Origin) -> Quoting:
    return Quoting(code, lambda revision: revision_link(revision, origin))


def revision_link(revision: Revision, origin: Origin) -> str:
    return link(code(revision.label), origin.revision_url(revision))


def size_as_markdown(row: RowView) -> str:
    return code(row.words) if row.change.failure else row.words


def culprit_as_markdown(culprit: Culprit, origin: Origin) -> str:
    if culprit.revision and not culprit.packages:
        subject = code(culprit.revision.subject)
        return f"{revision_link(culprit.revision, origin)} {subject}".rstrip()
    return code(wording.culprit_in_words(culprit))


def _opening(view: IncidentView, origin: Origin, quoting: Quoting) -> str:
    incident = view.incident
    sentences = [
        f"**{wording.kind_in_words(incident)}** in {code(origin.project)}, {view.where(quoting)}:",
        f"{code(wording.row_label(incident.lead))} **{size_as_markdown(view.lead)}**.",
    ]
    if view.releases() and incident.releases != incident.span:
        sentences.append(f"Releases: {view.releases(quoting)}.")
    if view.today:
        sentences.append(f"{view.today_title}: {code(view.today)}.")
    if incident.fixed_at:
        sentences.append(f"It was fixed {view.fixed(quoting)}.")
    if incident.came_back:
        sentences.append(f"It came back {view.came_back(quoting)}.")
    if view.status in ("accepted", "dismissed"):
        sentences.append(f"It was {view.status}.")
    return " ".join([*sentences, *view.remarks(quoting)])


def _series(view: IncidentView) -> str:
    rows = [
        [
            code(wording.row_label(row.change)),
            size_as_markdown(row),
            code(wording.levels(row.change)),
            code(row.course),
            code(row.counters),
            code(", ".join(row.change.series.setting)),
        ]
        for row in view.rows
    ]
    heading = ["Benchmark", "Change", "Before → after", "Today", "Counters", "Measured on"]
    return table(heading, rows, _TABLE_LIMIT)


def _parts(change: Change, origin: Origin) -> Iterator[str]:
    if change.parts:
        yield "### The largest parts"
        yield "\n".join(
            f"- {revision_link(each.after, origin)} {code(each.after.subject)}".rstrip()
            + ": "
            + wording.part_in_words(each, change)
            for each in change.parts
        )


def _culprit(incident: Incident, culprit: Culprit, origin: Origin) -> Iterator[str]:
    yield "### Culprit"
    yield culprit_as_markdown(culprit, origin)
    if culprit.within:
        merges = ", ".join(revision_link(each, origin) for each in culprit.within)
        yield f"It came in with {merges}."
    if culprit.failure:
        yield block([culprit.failure.message])
    else:
        # It may have been found in another row than the first, or in its memory.
        search = next(x for _, x in origin.table.history.bisections if culprit in x.culprits)
        size = wording.size_of_metric(culprit, search.benchmark, search.metric)
        yield f"Measured side by side: {size}."
    for step in culprit.upstream[:1]:
        yield code(step.after.subject)
    explanation, by = culprit.explanation, why.author_of(culprit)
    yield why.rank_in_words(explanation)
    yield "\n".join(
        f"- {code(why.sentence(suspect, by))}"
        + "".join(f"\n  - {code(each)}" for each in why.remarks(suspect))
        for suspect in explanation.suspects
    )
    yield " ".join(filter(None, [why.balance(explanation), *map(code, explanation.unseen)]))
    if hunks := why.hunks_of(explanation):
        yield "### The lines"
        yield why.hunks_in_words(explanation)
        yield from (code(why.place_of_hunk(x)) + "\n\n" + block(x.lines, "diff") for x in hunks)
        yield why.hunks_left_out(explanation, len(hunks))
        yield code(why.undoing_in_words(explanation))


def _dependencies(incident: Incident) -> Iterator[str]:
    if not incident.dependencies:
        return
    alone = incident.cause == "dependencies"
    yield "### The dependencies did it" if alone else "### Dependencies differ too"
    rows = [
        [code(name), *(code(version) if version else "absent" for version in versions)]
        for name, versions in incident.dependencies.items()
    ]
    yield table(["Package", "Before", "After"], rows, _TABLE_LIMIT)
