"""What a night should measure again, side by side, and follow to its cause if it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepwatch.analysis.detect.changes import NoChange
from stepwatch.analysis.findings import Findings
from stepwatch.jobs.bisect.target import Target
from stepwatch.model.culprits import Bisection
from stepwatch.model.records import Revision, counter_unit
from stepwatch.store.history import History, Setting
from stepwatch.store.log import now
from stepwatch.store.store import Store

_DAY = 86_400_000
_MOST_NIGHTS = 3
_MOST_TRIES_OF_A_DOUBT = 2
_RECENT = 3 * _DAY


@dataclass(frozen=True)
class Followup:
    setting: Setting
    target: Target
    incident: str | None = None
    tries: int = 0

    @property
    def key(self) -> tuple[object, ...]:
        return self.setting, self.target.good.id, self.target.bad.id, self.target.row


def open_incidents(findings: Findings, setting: Setting) -> Iterator[Followup]:
    """The alarms that have no culprit yet, the weightiest first."""
    for incident in (each for each in findings.alarms if not each.culprit):
        change = next((c for c in incident.changes if c.series.setting == setting), None)
        if change is None:
            continue
        row, history = change.series.row, findings.table.history
        asked = row, incident.cause == "dependencies"
        earlier = [
            b
            for b in _bisections(history, setting, incident.span[1])
            if (b.row, b.of_packages) == asked
        ]
        nights = {(now() - each.finished + _DAY // 2) // _DAY for each in earlier} - {0}
        if len(nights) < _MOST_NIGHTS and not _settled(earlier, change.seen):
            yield Followup(
                setting, Target.of(incident, change, history.locks), incident.id, len(earlier)
            )


def doubts(findings: Findings, setting: Setting) -> Iterator[Followup]:
    """Recent rows that look worse on too little evidence, the likeliest first."""
    known = {c.after.id for incident in findings.alarms for c in incident.changes}
    ours = (d for d in findings.doubts if d.series.setting == setting and d.after.id not in known)
    counted = (c for c in findings.changes if c.is_counter and c.kind == "regression")
    # A phase is a part of the same noisy time, so it is no second witness.
    backed = {(c.series, c.after.id) for c in counted if counter_unit(c.metric) != "seconds"}

    def unlikeliness(doubt: NoChange) -> tuple[bool, float]:
        faintness = doubt.difference.margin / abs(doubt.difference.size)
        return (doubt.series, doubt.after.id) not in backed, faintness

    for doubt in sorted(ours, key=unlikeliness):
        series = doubt.series
        worse = (doubt.difference.size > 0) != series.benchmark.higher_is_better
        recent = all(now() - r.started < _RECENT for r in series.standing(doubt.after.id)[-1:])
        bisections = _bisections(findings.table.history, setting, doubt.after)
        tried = [each for each in bisections if each.row == series.row]
        if worse and recent and len(tried) < _MOST_TRIES_OF_A_DOUBT and not _settled(tried, 0):
            target = Target(setting.env, doubt.before, doubt.after, series.row)
            yield Followup(setting, target, tries=len(tried))


def new_packages(store: Store, setting: Setting, line: Sequence[str]) -> Iterator[Followup]:
    """The last change of lock that no pair shows, since the anchor had the new packages too."""
    history, coverage = store.history, store.logs.coverage.get(setting, {})
    locks = {revision: each.latest for revision, each in coverage.items() if each.latest[0]}
    after, *earlier = [revision for revision in reversed(line) if revision in locks] or [""]
    for before in earlier:
        (_, old), (measured, new) = locks[before], locks[after]
        if old == new:
            after = before
            continue
        ends = history.revisions[before], history.revisions[after]
        tried = [b for b in _bisections(history, setting, ends[1]) if b.finished > measured]
        hidden = any(
            r.anchor and r.lock == new
            for rounds in store.rounds_at(setting, before).values()
            for r in rounds
        )
        if (
            hidden
            and {old, new} <= history.locks.keys()
            and not any(each.of_packages for each in tried)
        ):
            differing = history.locks[old], history.locks[new]
            yield Followup(setting, Target(setting.env, *ends, None, locks=differing))
        return


def _bisections(history: History, setting: Setting, bad: Revision) -> list[Bisection]:
    return [
        each
        for machine, each in history.bisections
        if Setting(machine, each.env) == setting and each.bad.id == bad.id
    ]


def _settled(earlier: Sequence[Bisection], seen: int) -> bool:
    return any(each.complete and each.finished >= seen for each in earlier)
