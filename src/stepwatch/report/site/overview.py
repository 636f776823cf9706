"""What the front page lists, in which section, and by which words it is found."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.report import wording
from stepwatch.report.explanation import hunks_of
from stepwatch.report.incident_view import IncidentView
from stepwatch.report.site.project import SiteProject
from stepwatch.report.site.runners import DAY, MachineStatus
from stepwatch.report.site.tiles import STATUSES, Tile, tiles_of

_NEW_FOR = 7 * DAY
_ROWS_SEARCHED = 300


class Listing(NamedTuple):
    project: SiteProject
    view: IncidentView

    @property
    def incident(self) -> Incident:
        return self.view.incident

    @property
    def seen(self) -> int:
        return self.incident.seen or self.incident.after.date

    @property
    def new_until(self) -> int:
        return self.seen + _NEW_FOR

    @property
    def date(self) -> int:
        """Of the commit or release that brought it."""
        culprit = self.incident.culprit
        return (culprit and culprit.revision and culprit.revision.date) or self.incident.after.date

    @property
    def terms(self) -> str:
        return " ".join(dict.fromkeys([self.project.title, *_terms(self.incident)]))


class Overview:
    def __init__(self, projects: Sequence[SiteProject], runners: Sequence[MachineStatus]) -> None:
        self._projects = projects
        self.listings = [
            Listing(p, IncidentView(i)) for p in projects for i in p.findings.incidents
        ]
        alarms = (each for each in self.listings if each.incident.alarms)
        self.alarms = sorted(alarms, key=lambda each: -each.incident.weight)
        self.grids = [(runner, tiles_of(runner.project, runner.machine)) for runner in runners]
        self.last = max((runner.last for runner in runners), default=0)
        everything = (s for project in projects for s in project.findings.table.all_series())
        self._is_comparable = any(series.points > 1 for series in everything)

    @property
    def tone(self) -> str:
        return "bad" if self.alarms else "good" if self._is_comparable else "idle"

    @property
    def verdict(self) -> str:
        projects = self._projects
        if len(projects) == 1 or not self._is_comparable:
            return wording.headline(projects[0].findings)
        if not self.alarms:
            return f"No open regression in {len(projects)} projects."
        troubled = len({each.project for each in self.alarms})
        scope = f"{troubled} of " * (troubled < len(projects)) + f"{len(projects)} projects"
        return f"{wording.counted(len(self.alarms), 'open regression')} in {scope}."

    def having(self, *statuses: str) -> list[Listing]:
        """The newest first, without improvements that are only the fix of a listed incident."""
        found = [each for each in self.listings if each.view.status in statuses]
        fixes = {
            (project, view.incident.fixed_at.id, benchmark)
            for project, view in found
            if view.incident.fixed_at
            for benchmark in view.incident.benchmarks
        }
        kept = (
            each
            for each in found
            if each.incident.is_bad
            or any(
                (each.project, each.incident.after.id, x) not in fixes
                for x in each.incident.benchmarks
            )
        )
        return sorted(kept, key=lambda each: (-each.date, -each.seen))

    @property
    def benchmarks(self) -> int:
        """Each counts once, on however many machines."""
        return len(
            {(x.project, tile.benchmark) for x, tile in self._tiles() if tile.status != "never"}
        )

    @property
    def counts(self) -> dict[str, int]:
        """How many benchmarks have each status on some machine that is still in use."""
        names: dict[str, set[object]] = defaultdict(set)
        for runner, tile in self._tiles():
            if not runner.is_replaced:
                names[tile.status].add((runner.project, tile.benchmark))
        return {status: len(names[status]) for status in STATUSES}

    def _tiles(self) -> Iterator[tuple[MachineStatus, Tile]]:
        return ((runner, tile) for runner, tiles in self.grids for tile in tiles)


def _terms(incident: Incident) -> Iterator[str]:
    yield from (incident.id, *(part.id for part in incident.absorbed), *incident.dependencies)
    for change in incident.watched[:_ROWS_SEARCHED]:
        series = change.series
        yield from (series.row.benchmark, series.setting.machine)
        yield from (f"{name}={value}" for name, value in series.params.items())
    revisions = [*incident.span, incident.after, incident.fixed_at, *incident.releases]
    revisions += (part.after for part in incident.lead.parts)
    if culprit := incident.culprit:
        revisions += (culprit.after, *culprit.within)
        revisions += (each.after for each in culprit.upstream)
        yield from (x for hunk in hunks_of(culprit.explanation) for x in (hunk.file, hunk.function))
        for suspect in culprit.explanation.suspects:
            yield from (suspect.function, suspect.file)
            yield from (each.function for each in suspect.inside)
            yield from (each.function for each in suspect.callers if each.edit)
    for revision in filter(None, revisions):
        yield from (revision.name, *revision.tags, revision.subject)
