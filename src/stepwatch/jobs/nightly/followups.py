"""What a night should measure again, side by side, and follow to its cause if it holds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from stepwatch.analysis.detect.changes import Change, NoChange
from stepwatch.analysis.detect.comparisons import is_gradual
from stepwatch.analysis.findings import Findings
from stepwatch.jobs.bisect.target import Target
from stepwatch.model.culprits import Bisection
from stepwatch.model.records import counter_unit
from stepwatch.store.history import History, Setting
from stepwatch.store.log import now
from stepwatch.store.store import Store

_DAY = 86_400_000
_MOST_NIGHTS = 3
_MOST_JOINED = 3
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
        changes = [c for c in incident.changes if c.series.setting == setting]
        # A row that joins a gradual incident may hide a step of its own.
        joined = [c for c in changes[1:] if c.gradual and c.seen > changes[0].seen + _DAY]
        for change in (*changes[:1], *joined[:_MOST_JOINED]):
            target = Target.of(incident, change, findings.table.history.locks)
            earlier = _searches(findings, setting, change, target)
            nights = {(now() - each.finished + _DAY // 2) // _DAY for each in earlier} - {0}
            if len(nights) < _MOST_NIGHTS and not _settled(earlier, change.seen):
                yield Followup(setting, target, incident.id, len(earlier))


def _searches(
    findings: Findings, setting: Setting, change: Change, target: Target
) -> list[Bisection]:
    """A gradual change's range moves as it grows, and one search within it is enough."""
    ends = [target.bad.id]
    if change.gradual:
        ends = findings.timeline.between(target.good.id, target.bad.id)
    asked = target.row and target.row.label, target.locks is not None
    return [
        each
        for each in _bisections(findings.table.history, setting, ends)
        if (each.row.label, each.of_packages) == asked
        and (not change.gradual or is_gradual(each) or each.good.id == target.good.id)
    ]


def doubts(findings: Findings, setting: Setting) -> Iterator[Followup]:
    """Recent rows that look worse, or fixed, on too little evidence, the likeliest first."""
    # Where an alarm's culprit is still being sought, or is alone in the range, so is theirs.
    known = {
        c.after.id
        for incident in findings.alarms
        for c in incident.changes
        if not (c.gradual or (incident.culprit and c.after.depth - c.before.depth > 1))
    }
    ours = (d for d in findings.doubts if d.series.setting == setting and d.after.id not in known)
    counted = (c for c in findings.changes if c.is_counter and c.kind == "regression")
    # A phase is a part of the same noisy time, so it is no second witness.
    backed = {(c.series, c.after.id) for c in counted if counter_unit(c.metric) != "seconds"}

    def unlikeliness(doubt: NoChange) -> tuple[bool, float]:
        faintness = doubt.difference.margin / abs(doubt.difference.size)
        return (doubt.series, doubt.after.id) not in backed, faintness

    for doubt in sorted(ours, key=unlikeliness):
        series = doubt.series
        if not all(now() - r.started < _RECENT for r in series.standing(doubt.after.id)[-1:]):
            continue
        worse = (doubt.difference.size > 0) != series.benchmark.higher_is_better
        bisections = _bisections(findings.table.history, setting, [doubt.after.id])
        tried = [each for each in bisections if each.row == series.row]
        is_open = len(tried) < _MOST_TRIES_OF_A_DOUBT and not _settled(tried, 0)
        if is_open and (worse or _may_be_a_fix(doubt, findings)):
            target = Target(setting.env, doubt.before, doubt.after, series.row)
            yield Followup(setting, target, tries=len(tried))


def _may_be_a_fix(doubt: NoChange, findings: Findings) -> bool:
    """Whether it lies between a regression and its fix, if that is known."""
    return any(
        change.after.date <= doubt.before.date
        and (not change.fixed_at or change.fixed_at.date >= doubt.after.date)
        for incident in findings.incidents
        if incident.is_bad and incident.state in ("open", "fixed")
        for change in incident.changes
        if change.now and doubt.series in (change.series, change.now.series)
    )


def fixes(findings: Findings, setting: Setting) -> Iterator[Followup]:
    """The improvements that have lately ended a regression, somewhere among several revisions."""
    ended = {
        (each.now.series, each.fixed_at.id)
        for incident in findings.incidents
        for each in incident.changes
        if incident.is_bad and each.now and each.fixed_at
    }
    for incident in (each for each in findings.incidents if not (each.is_bad or each.culprit)):
        ours = (c for c in incident.changes if c.series.setting == setting and not c.gradual)
        for change in [c for c in ours if (c.series, c.after.id) in ended][:1]:
            target = Target.of(incident, change, findings.table.history.locks)
            tried = _searches(findings, setting, change, target)
            is_open = len(tried) < _MOST_TRIES_OF_A_DOUBT and not _settled(tried, 0)
            is_wide = target.bad.depth - target.good.depth > 1
            if is_open and is_wide and now() - change.seen < _RECENT:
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
        tried = [b for b in _bisections(history, setting, [after]) if b.finished > measured]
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


def _bisections(history: History, setting: Setting, bad: Collection[str]) -> list[Bisection]:
    return [
        each
        for machine, each in history.bisections
        if Setting(machine, each.env) == setting and each.bad.id in bad
    ]


def _settled(earlier: Sequence[Bisection], seen: int) -> bool:
    return any(each.complete and each.finished >= seen for each in earlier)
