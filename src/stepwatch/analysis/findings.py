"""All that detection has to say about one store."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from stepwatch.analysis.changes import Change, NoChange, breakages, judge_series
from stepwatch.analysis.incidents import Incident, group_incidents
from stepwatch.analysis.series import RowHistory, row_histories
from stepwatch.model import VALUE
from stepwatch.sources.git import Repository
from stepwatch.store.history import History


@dataclass(frozen=True)
class Findings:
    history: History
    series: list[RowHistory]
    changes: list[Change]
    doubts: list[NoChange]
    incidents: list[Incident]

    @property
    def points(self) -> int:
        return sum(p.value is not None for each in self.series for p in each.points.values())

    @property
    def alarms(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.alarms]


def analyse(
    history: History, repository: Repository | None, threshold: Callable[[str], float]
) -> Findings:
    series = list(row_histories(history, repository))
    changes: list[Change] = []
    unchanged: list[NoChange] = []
    versions = defaultdict(list)
    for each in series:
        versions[each.setting, each.row.label].append(each)
        for metric in (VALUE, *each.counters):
            found, level = judge_series(each, metric, threshold(each.row.label))
            changes += found
            unchanged += level if metric == VALUE else []
    for same_row in versions.values():
        changes += breakages(same_row)
    incidents = group_incidents(changes, unchanged, history.locks, threshold)
    doubts = [each for each in unchanged if each.suspect]
    return Findings(history, series, changes, doubts, incidents)
