"""Judge every row along one line: its levels, its changes, and where they stand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

from stepwatch.analysis.detect.breakages import Excused, breakages
from stepwatch.analysis.detect.changes import Change, NoChange, Span
from stepwatch.analysis.detect.comparisons import Comparisons
from stepwatch.analysis.detect.growth_changes import growth_changes
from stepwatch.analysis.detect.peak_changes import peak_changes
from stepwatch.analysis.detect.row_changes import RowChanges, Seam
from stepwatch.analysis.detect.row_history import RowHistory, across_renames
from stepwatch.analysis.detect.rules import Rules
from stepwatch.analysis.detect.runner_or_code import Runner
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.growth import families
from stepwatch.analysis.levels.fitting import Fitter, RowFit
from stepwatch.analysis.levels.keeping import KeptFits
from stepwatch.analysis.levels.levels import Levels
from stepwatch.analysis.timeline import Line
from stepwatch.model.records import VALUE, Revision
from stepwatch.parallel import map_in_parallel
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.store.series import Series, Table

_POINTS_PER_WORKER = 20_000  # With fewer, a fork costs more than it saves.


@dataclass
class LineFindings:
    changes: list[Change] = field(default_factory=list)
    """Also those from before the line's own revisions."""
    levels: dict[Series, Levels] = field(default_factory=dict)
    unchanged: list[NoChange] = field(default_factory=list)
    breaks: list[tuple[Series, Revision]] = field(default_factory=list)
    seams: list[Seam] = field(default_factory=list)
    excused: list[Excused] = field(default_factory=list)


@dataclass
class LineJudge:
    line: Line
    table: Table
    rules: Rules
    comparisons: Comparisons

    def __post_init__(self) -> None:
        self._offered = self.table.history.offered(self.line.setting, self.line.revisions[-1].id)

    def judge(self, workers: int, only: Set[str] | None) -> LineFindings:
        found, runner = LineFindings(), Runner(self.line, self.table)
        rows = [each for each in self._rows(found) if each.newest.owns(-1)]
        for row, fit in self._fits(rows, runner, workers, only):
            told = RowChanges(row, fit)
            peaks = [*peak_changes(row, fit)] if self.rules.judges_memory else []
            own = [*map(self._unless_foreign, (*told.changes(), *peaks))]
            found.changes += self._retiring(own, [row.newest.series])
            judged = {(each.metric, each.after) for each in peaks}
            found.changes += (x for x in told.of_counters() if (x.metric, x.after) not in judged)
            found.levels |= told.levels
            found.unchanged += told.doubts()
            found.seams += told.seams()
        by_label = defaultdict(list)
        everything = self.table.series[self.line.setting]
        chosen = [each for each in everything if only is None or each.row.benchmark in only]
        for family in families(self.table, chosen):
            by_label[family.label].append(family)
        for versions in by_label.values():
            members = [member for each in versions for member in each.members]
            found.changes += self._retiring(growth_changes(versions, self.line, runner), members)
        found.unchanged += [*self._spared(found)]
        found.unchanged = [each for each in found.unchanged if self._is_own(each)]
        return found

    def _fits(
        self, rows: list[RowHistory], runner: Runner, workers: int, only: Set[str] | None
    ) -> Iterable[tuple[RowHistory, RowFit]]:
        wanted = [each for each in rows if only is None or not only.isdisjoint(each.names)]
        kept = KeptFits(self.table, self.line, rows)
        if fits := kept.read():
            by_row = dict(zip(rows, fits, strict=True))
            return ((row, by_row[row]) for row in wanted)
        workers = min(workers, sum(len(row.positions) for row in wanted) // _POINTS_PER_WORKER)
        fits = map_in_parallel(Fitter(self.table, runner, rows).fit, wanted, workers)
        if only is None:
            kept.write(fits)
        return zip(wanted, fits, strict=True)

    def _rows(self, found: LineFindings) -> list[RowHistory]:
        """Those that have a value. Their failures and breaks are added to `found`."""
        line = self.line
        by_label: dict[str, list[Track]] = defaultdict(list)
        for series in self.table.series[line.setting]:
            track = Track(series, line, line.points(series), self.rules.threshold(series.row, line))
            by_label[series.row.label] += [track] if len(track) else []
        rows = []
        for tracks in filter(None, by_label.values()):
            broken, excused = breakages(tracks, self.table.history)
            found.changes += self._retiring(broken, [tracks[0].series])
            found.excused += excused
            later = sorted(tracks, key=lambda track: track.points.positions[0])[1:]
            found.breaks += ((track.series, track.revision(0)) for track in later if track.owns(0))
            if valued := [each for track in tracks if len(each := track.with_values())]:
                rows.append(RowHistory(valued))
        rows = across_renames(rows, dict.fromkeys(filter(self._has_ended, rows)))
        for row in rows:
            row.comparisons = self.comparisons.along(line, row.labels)
        return rows

    def _unless_foreign(self, change: Change) -> Change:
        """Clear the project of a change in a row that used nothing of it on either side."""
        foreign, row = self.table.history.foreign, change.series.row
        sides = (foreign.get((self.line.setting, each.id), ()) for each in change.span)
        if change.cause != "code" or not all(row in each for each in sides):
            return change
        return replace(change, cause="runner", now=None, fixed_at=None, eased_at=None)

    def _has_ended(self, row: RowHistory) -> bool:
        if self._offered is not None:
            return row.newest.series.row.label not in self._offered
        return bool(row.newest.points.positions[-1] < len(self.line.revisions) - 1)

    def _retiring(self, changes: list[Change], series: Sequence[Series]) -> list[Change]:
        """The changes, marked as retired if the suite offers none of these series any more."""
        if self._offered is None or any(each.row.label in self._offered for each in series):
            return changes
        return [replace(change, retired=True) for change in changes]

    def _spared(self, found: LineFindings) -> Iterator[NoChange]:
        """The rows that stayed level as partners where another row of their benchmark moved."""
        moved: dict[str, dict[Span, set[Series]]] = defaultdict(lambda: defaultdict(set))
        steps = (x for x in found.changes if x.metric in (VALUE, GROWTH) and not x.gradual)
        for each in (each for each in steps if not each.is_artefact):
            moved[each.series.row.benchmark][each.before, each.after].add(each.series)
        doubted = {(each.series, each.after) for each in found.unchanged}
        for series, levels in found.levels.items():
            for ends, others in moved[series.row.benchmark].items() if series.logged else ():
                first, last = (self.line.position_of(each) or 0 for each in ends)
                is_spared = series not in others and (series, ends[1]) not in doubted
                seen = (
                    levels.between(first, last) if is_spared and levels.has(first, last) else None
                )
                if seen and seen.verdict == "same":
                    yield NoChange(series, *ends, seen, suspect=False)

    def _is_own(self, level: NoChange) -> bool:
        is_ignored = self.rules.ignores(level.series.row, self.line, level.after.id)
        return (self.line.position_of(level.after) or 0) >= self.line.own_from and not is_ignored
