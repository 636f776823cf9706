"""What a night should measure again, side by side, and follow to its cause if it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepwatch.analysis.detect.changes import NoChange
from stepwatch.analysis.findings import Findings
from stepwatch.model.culprits import Bisection
from stepwatch.model.records import Lock, Revision, Row, counter_unit
from stepwatch.store.history import History, Setting, own_rounds
from stepwatch.store.log import now

_DAY = 86_400_000
_MOST_NIGHTS = 3
_MOST_TRIES_OF_A_DOUBT = 2
_RECENT = 3 * _DAY


@dataclass(frozen=True)
class Followup:
    setting: Setting
    before: Revision
    after: Revision
    row: Row | None
    """None where any row may be affected."""
    incident: str | None = None
    locks: tuple[Lock, Lock] | None = None
    tries: int = 0

    @property
    def key(self) -> tuple[object, ...]:
        return self.setting, self.before.id, self.after.id, self.row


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
            yield Followup(setting, *incident.span, row, incident.id, tries=len(earlier))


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
            yield Followup(setting, doubt.before, doubt.after, series.row, tries=len(tried))


def new_packages(history: History, setting: Setting, line: Sequence[str]) -> Iterator[Followup]:
    """The last change of lock that no pair shows, since the anchor had the new packages too."""
    locks: dict[str, tuple[int, str]] = {}
    shared: set[tuple[str, str | None]] = set()
    for by_revision in history.rounds.get(setting, {}).values():
        for revision, rounds in by_revision.items():
            shared.update((revision, round.lock) for round in rounds if round.anchor)
            for round in own_rounds(rounds)[-1:]:
                locks[revision] = max(
                    locks.get(revision, (0, "")), (round.started, round.lock or "")
                )
    after, *earlier = [revision for revision in reversed(line) if revision in locks] or [""]
    for before in earlier:
        (_, old), (measured, new) = locks[before], locks[after]
        if old == new:
            after = before
            continue
        ends = history.revisions[before], history.revisions[after]
        tried = [b for b in _bisections(history, setting, ends[1]) if b.finished > measured]
        hidden = (before, new) in shared and {old, new} <= history.locks.keys()
        if hidden and not any(each.of_packages for each in tried):
            yield Followup(setting, *ends, None, locks=(history.locks[old], history.locks[new]))
        return


def _bisections(history: History, setting: Setting, bad: Revision) -> list[Bisection]:
    return [
        each
        for machine, each in history.bisections
        if Setting(machine, each.env) == setting and each.bad.id == bad.id
    ]


def _settled(earlier: Sequence[Bisection], seen: int) -> bool:
    return any(each.complete and each.finished >= seen for each in earlier)
