"""An incident as a bug report, in GitHub's Markdown."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import Revision
from stepwatch.report import wording
from stepwatch.report.explanation import balance, nearest_hunks, remarks, sentence
from stepwatch.report.formats.gfm import block, code, fitted, link, table
from stepwatch.report.links import incident_path

_LIMIT = 55_000  # An issue holds 65,536 characters, with our marker.
_TABLE_LIMIT = 5000


@dataclass(frozen=True)
class Origin:
    """The project that an incident belongs to, as far as links and commands need it."""

    project: str
    commit_url: str = ""
    site_url: str = ""
    listed: bool = False
    """Whether commands need --project to reach it."""

    def page(self, incident: Incident) -> str:
        path = incident_path(self.project, incident.id)
        return f"{self.site_url.rstrip('/')}/{path}" if self.site_url else ""

    def command(self, *arguments: str) -> str:
        return shlex.join(["stepwatch", *arguments, *["--project", self.project] * self.listed])

    def report(self, incident: Incident) -> str:
        page, culprit = self.page(incident), incident.culprit
        parts = [
            _opening(incident, self.project, self.commit_url),
            link("Charts and details", page) if page else "",
            *_series(incident),
            *_parts(incident.lead, self.commit_url),
            *(_culprit(incident, culprit, self.commit_url) if culprit else ()),
            *_dependencies(incident),
            "### To reproduce",
            block([self.command("bisect", *_bisect_arguments(incident))], "sh"),
        ]
        return fitted(parts, _LIMIT)


def incident_as_markdown(
    incident: Incident,
    *,
    project: str,
    commit_url: str = "",
    site_url: str = "",
    listed: bool = False,
) -> str:
    return Origin(project, commit_url, site_url, listed).report(incident)


def incident_title(incident: Incident, project: str) -> str:
    """An issue title. It has no code spans, so the name loses characters that are markup."""
    name = re.sub(r"[^\w.]", "_", incident.lead.series.row.benchmark)[-120:]
    what = wording.change_in_words(incident.lead).partition(" (")[0].partition(";")[0]
    what += ", gradually" * incident.gradual
    others = len(incident.benchmarks) - 1
    more = f", with {wording.counted(others, 'other benchmark')}" if others else ""
    return f"{project[:60]}: {name} {what}{more}"


def revision_url(revision: Revision, commit_url: str) -> str:
    return commit_url + revision.id if commit_url and not revision.package else ""


def revision_link(revision: Revision, commit_url: str) -> str:
    return link(code(revision.label), revision_url(revision, commit_url))


def change_as_markdown(change: Change) -> str:
    words = wording.change_in_words(change)
    return code(words) if change.failure else words


def standing_as_markdown(incident: Incident) -> str:
    return code(wording.standing_in_words(incident))


def culprit_as_markdown(culprit: Culprit, commit_url: str) -> str:
    if culprit.revision and not culprit.packages:
        subject = code(culprit.revision.subject)
        return f"{revision_link(culprit.revision, commit_url)} {subject}".rstrip()
    return code(wording.culprit_in_words(culprit))


def _opening(incident: Incident, project: str, commit_url: str) -> str:
    before, after = (revision_link(each, commit_url) for each in incident.span)
    where = f"from {before} to {after}" if before != after else f"at {after}"
    sentences = [
        f"**{wording.kind_in_words(incident)}** in {code(project)}, {where}:",
        f"{code(incident.lead.series.row.label)} **{change_as_markdown(incident.lead)}**.",
    ]
    if standing := standing_as_markdown(incident):
        sentences.append(f"Today: {standing}.")
    if incident.gradual:
        sentences.append("No single step accounts for it.")
    if (first := incident.return_of) and first.fixed_at:
        sentences.append(
            f"It has come back: first seen at {revision_link(first.after, commit_url)}, "
            f"and fixed at {revision_link(first.fixed_at, commit_url)}."
        )
    if incident.fixed_at:
        sentences.append(f"It was fixed at {revision_link(incident.fixed_at, commit_url)}.")
    if incident.cause == "unknown" and incident.lead.difference and not incident.culprit:
        sentences.append("The runner cannot be ruled out.")
    return " ".join(sentences)


def _series(incident: Incident) -> Iterator[str]:
    rows = [
        [
            code(change.series.row.label),
            change_as_markdown(change),
            code(wording.levels(change)),
            code(wording.state_of_row(change, incident)),
            code(wording.counters_in_words(incident, change)),
            code(f"{change.series.setting.machine}, {change.series.setting.env}"),
        ]
        for change in incident.changes
    ]
    heading = ["Benchmark", "Change", "Before → after", "Today", "Counters", "Measured on"]
    yield table(heading, rows, _TABLE_LIMIT)
    if incident.unchanged:
        spared = wording.some_of(code(each.series.row.label) for each in incident.unchanged)
        yield f"No change found in {spared}."


def _parts(change: Change, commit_url: str) -> Iterator[str]:
    if change.parts:
        yield "### The largest parts"
        yield "\n".join(
            f"- {revision_link(each.after, commit_url)} {code(each.after.subject)}".rstrip()
            + ": "
            + wording.part_in_words(each, change)
            for each in change.parts
        )


def _culprit(incident: Incident, culprit: Culprit, commit_url: str) -> Iterator[str]:
    yield "### Culprit"
    yield culprit_as_markdown(culprit, commit_url)
    if culprit.within:
        merges = ", ".join(revision_link(each, commit_url) for each in culprit.within)
        yield f"It came in with {merges}."
    if culprit.failure:
        yield block([culprit.failure.message])
    else:
        size = wording.size_in_words(culprit, incident.lead.series.benchmark.unit == "seconds")
        yield f"Measured side by side: {size}."
    if incident.unchecked:
        rows = wording.some_of(code(wording.row_label(each)) for each in incident.unchecked)
        yield f"Not yet checked against it: {rows}."
    explanation = culprit.explanation
    by = "the new packages" if culprit.packages else "this change"
    yield "\n".join(
        f"- {code(sentence(suspect, by))}" + "".join(f"\n  - {code(x)}" for x in remarks(suspect))
        for suspect in explanation.suspects
    )
    for hunk in nearest_hunks(explanation):
        yield code(f"{hunk.file}:{hunk.line}") + "\n\n" + block(hunk.lines, "diff")
    yield " ".join(filter(None, [balance(explanation), *map(code, explanation.unseen)]))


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


def _bisect_arguments(incident: Incident) -> list[str]:
    """The arguments to bisect it: a range, which needs no store, or its id if packages differ."""
    if incident.dependencies:
        return [incident.id]
    good, bad = incident.span
    row = re.escape((incident.lead.now or incident.lead).series.row.label)
    metric = ["--metric", incident.lead.metric] if incident.lead.exponents else []
    releases = ["--releases"] if bad.package else []
    return [f"{good.name}..{bad.name}", "--bench", f"^{row}$", *metric, *releases]
