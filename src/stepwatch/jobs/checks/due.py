"""Which checks the store calls for, in one setting."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.timeline import Line
from stepwatch.model.checks import Check, Question
from stepwatch.model.culprits import PackageChange
from stepwatch.model.records import VALUE, Lock, Revision
from stepwatch.store.history import History, Setting
from stepwatch.store.log import now
from stepwatch.store.series import Series

_DAY = 86_400_000
_RECENT = 14 * _DAY
_MOST_TRIES = 2
_BASELINE_DAYS, _BASELINE_VALUES = 7, 10
_YOUNGEST_BASE, _OLDEST_BASE = 30 * _DAY, 120 * _DAY


@dataclass(frozen=True)
class CheckRequest:
    question: Question
    env: str
    before: Revision
    after: Revision
    labels: frozenset[str]
    """Of the rows."""
    old_lock: Lock | None = None
    """The packages for `before`, where they are under suspicion."""
    packages: tuple[PackageChange, ...] = ()
    """What to change in `old_lock` for `after`. With none, that gets its usual lock."""

    @property
    def key(self) -> tuple[object, ...]:
        lock = self.old_lock and self.old_lock.id
        return self.question, self.env, self.before.id, self.after.id, lock, self.packages


def due(question: Question, findings: Findings, setting: Setting) -> list[CheckRequest]:
    """The most urgent first. Rows that need the same two revisions share a check."""
    if question == "baseline":
        lines = (x for x in findings.timeline.lines if x.setting == setting and x.branch)
        return [each for line in lines for each in _baseline(line, findings)]
    if question == "culprit":
        ours = (x for x in findings.alarms if any(c.series.setting == setting for c in x.unchecked))
        return [each for incident in ours for each in of_culprit(incident, findings, setting)]
    return _joined((_standing if question == "standing" else _edits)(findings, setting))


def of_culprit(incident: Incident, findings: Findings, setting: Setting) -> list[CheckRequest]:
    """For the rows that were not yet measured across an incident's culprit."""
    culprit, history = incident.culprit, findings.table.history
    if not culprit:
        return []
    asked = "culprit", culprit.after.id, culprit.packages
    tries = Counter(
        each.row.label
        for check in _checks(history, setting)
        if (check.question, check.after.id, check.packages) == asked
        for each in check.rows
    )
    requests = []
    for change in incident.unchecked:
        label = (change.now or change).series.row.label
        lock = history.locks.get(change.locks[0] or "") if culprit.packages else None
        if (lock or not culprit.packages) and tries[label] < _MOST_TRIES:
            ends = culprit.after if lock else culprit.before, culprit.after
            what = setting.env, *ends, frozenset([label])
            requests.append(CheckRequest("culprit", *what, lock, culprit.packages))
    return _joined(requests)


def _standing(findings: Findings, setting: Setting) -> Iterator[CheckRequest]:
    """Fixes that rest on noisy steps, and then open alarms, the longest unchecked first."""
    history = findings.table.history
    changes = [
        change
        for incident in findings.incidents
        if incident.is_bad and incident.state in ("open", "fixed") and incident.current
        for change in incident.watched
        if change.series.setting == setting and _needs_a_look(change, incident)
    ]
    checked = {each.before.id: each.finished for each in _checks(history, setting)}
    for change in sorted(changes, key=lambda c: (not c.fixed_at, checked.get(c.span[0].id, 0))):
        assert change.now
        lock = history.locks.get(change.locks[0] or "") if change.cause == "dependencies" else None
        if lock or change.cause != "dependencies":
            ends, labels = (change.span[0], change.now.revision), [change.now.series.row.label]
            yield CheckRequest("standing", setting.env, *ends, frozenset(labels), lock)


def _needs_a_look(change: Change, incident: Incident) -> bool:
    standing = change.now
    if not standing or standing.measured or change.retired or change.metric != VALUE:
        return False
    if standing.revision == change.after:
        locks = {each.lock for each in standing.series.standing(change.after.id)}
        return incident.alarms and change.cause == "dependencies" and change.locks[1] not in locks
    is_exact = standing.left.exact and not standing.across_edit
    if change.fixed_at:
        is_settled = standing.checked or standing.regressed_again or is_exact
        return not is_settled and _is_recent(standing.series, change.fixed_at)
    # Its other rows may have closed the incident while this one was out of sight.
    just_closed = incident.fixed_at and _is_recent(standing.series, incident.fixed_at)
    return not is_exact and bool(incident.alarms or (just_closed and standing.across_edit))


def _edits(findings: Findings, setting: Setting) -> Iterator[CheckRequest]:
    for series, before, after in findings.seams:
        if series.setting == setting and _is_recent(series, after):
            yield CheckRequest("edit", setting.env, before, after, frozenset([series.row.label]))


def _is_recent(series: Series, revision: Revision) -> bool:
    return any(now() - each.started < _RECENT for each in series.standing(revision.id)[-1:])


def _baseline(line: Line, findings: Findings) -> Iterator[CheckRequest]:
    """The tip against an old revision, which shows small losses that no single night can."""
    earlier = [
        check
        for check in _checks(findings.table.history, line.setting)
        if check.question == "baseline"
        and None not in (line.position_of(check.before), line.position_of(check.after))
    ]
    base, tip = _base(line.revisions, earlier[-1].before if earlier else None), line.revisions[-1]
    told = (check for check in earlier if _was_answered(check))
    last = {each.row.label: (x.after, x.finished) for x in told for each in x.rows}
    labels = set()
    for series, levels in findings.levels.get(line, {}).items():
        revision, when = last.get(series.row.label, (base, base.date))
        positions = levels.points.positions
        # Errors add up from value to value, so a row that few commits touch can wait.
        values = int((positions > (line.position_of(revision) or 0)).sum())
        is_time = values >= _BASELINE_VALUES or now() - when >= _BASELINE_DAYS * _DAY
        if values and is_time and positions[-1] == len(line.revisions) - 1:
            labels.add(series.row.label)
    if labels and (line.position_of(base) or 0) < len(line.revisions) - 2:
        yield CheckRequest("baseline", line.setting.env, base, tip, frozenset(labels))


def _was_answered(check: Check) -> bool:
    return 2 * sum(x.verdict == "inconclusive" and x.pairs > 0 for x in check.rows) <= len(
        check.rows
    )


def _base(revisions: Sequence[Revision], previous: Revision | None) -> Revision:
    """It stays for months, so that its checks form a series. A release is preferred."""
    tip = revisions[-1]
    if previous and tip.date - previous.date < _OLDEST_BASE:
        return previous
    old = [each for each in revisions if tip.date - each.date >= _YOUNGEST_BASE]
    released = [each for each in old if each.tags and tip.date - each.date < _OLDEST_BASE]
    return (released or old or revisions[:1])[-1]


def _checks(history: History, setting: Setting) -> list[Check]:
    return [each for machine, each in history.checks if (machine, each.env) == setting]


def _joined(requests: Iterable[CheckRequest]) -> list[CheckRequest]:
    alike: dict[tuple[object, ...], list[CheckRequest]] = defaultdict(list)
    for request in requests:
        alike[request.key].append(request)
    return [
        replace(group[0], labels=frozenset(x for each in group for x in each.labels))
        for group in alike.values()
    ]
