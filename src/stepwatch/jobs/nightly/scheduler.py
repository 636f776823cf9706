"""The measuring of one night, in the order of its worth, under one deadline."""

import dataclasses
import logging
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from stepwatch.analysis.findings import Findings
from stepwatch.errors import StepwatchError, as_problem
from stepwatch.jobs.bisect import BisectRequest, bisect
from stepwatch.jobs.nightly import followups
from stepwatch.jobs.nightly.followups import Inquiry
from stepwatch.jobs.nightly.project_state import Watch
from stepwatch.jobs.nightly.work_queue import Lane
from stepwatch.jobs.run import run
from stepwatch.measure.deadline import OutOfTime, stopping_at
from stepwatch.measure.planners.revisions import spread_over
from stepwatch.measure.sharing import REVISIONS_AT_ONCE
from stepwatch.sources.git.selection import Selection

log = logging.getLogger(__name__)

NEW_SHARE = 0.5
"""Of the time, for what is new. The rest is kept for following up."""
_DOUBTS_SHARE = 0.25
_GAPS_SHARE = 0.6  # Of what is left, since a filled gap may bring something to follow up.
_LONGEST_BISECTION = 1800.0
_EXPLAINING_SHARE = 0.15
_KEPT_FOR_OTHERS = 0.3
_TRIES_A_NIGHT = 2
_OPENINGS_TO_BEGIN = 4  # With less time, a bisection would only make its ends ready.


def affordable(lane: Lane, seconds: float) -> int:
    """How many new revisions fit beside their anchor. The tips are measured in any case."""
    fitting = int(seconds / lane.cost) - 1 if lane.cost else 0
    return min(len(lane.new), max(len(lane.tips), fitting))


class Shift:
    def __init__(
        self, watches: Mapping[str, Watch], lanes: Sequence[Lane], deadline: float
    ) -> None:
        self._watches = watches
        # The longest neglected first, so that a budget too short for all starves none.
        self._lanes = sorted(lanes, key=lambda lane: lane.last_measured)
        self._deadline = deadline
        self._seconds_for_doubts = self._left * _DOUBTS_SHARE
        self._asked: Counter[tuple[object, ...]] = Counter()

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def measure_new(self, share: float) -> None:
        end = time.monotonic() + self._left * share
        waiting = [lane for lane in self._lanes if lane.new]
        for lane in list(self._lanes):
            if lane in waiting:
                seconds = (end - time.monotonic()) / len(waiting)
                waiting.remove(lane)
            else:
                seconds = 0
            new = lane.new[: affordable(lane, seconds)]
            # A tip that is not new may still lack a benchmark that is.
            queue = list(dict.fromkeys([*lane.tips, *new]))
            until = time.monotonic() + seconds
            others_wait = waiting or (not lane.share and self._alarms_wait())
            latest = self._deadline - self._left * _KEPT_FOR_OTHERS * bool(others_wait)
            for start in range(0, len(queue), REVISIONS_AT_ONCE):
                if start and time.monotonic() > until:
                    break
                self._measure(lane, queue[start:][:REVISIONS_AT_ONCE], until, latest, new=not start)

    def follow_up(self) -> None:
        """Bisect alarms, and settle doubts. Each result may change what is worth doing next."""
        while self._left > 0 and (waiting := self._inquiries()):
            lane, inquiry = waiting[0]
            start, is_doubt = time.monotonic(), inquiry.incident is None
            seconds = min(self._left / min(len(waiting), 2), _LONGEST_BISECTION)
            if is_doubt:
                share = self._seconds_for_doubts / min(len(waiting), 2)
                seconds = min(seconds, max(share, _OPENINGS_TO_BEGIN * lane.opening))
            answered = self._bisect(lane, inquiry, seconds)
            self._asked[lane.name, *inquiry.key] += 1 if answered else _TRIES_A_NIGHT
            self._seconds_for_doubts -= (time.monotonic() - start) * is_doubt

    def fill_gaps(self) -> bool:
        """One group of revisions for each lane. False if none was worth beginning."""
        filled = False
        waiting = [lane for lane in self._lanes if lane.gaps]
        for done, lane in enumerate(waiting):
            seconds = self._left * _GAPS_SHARE / (len(waiting) - done)
            fitting = min(int(seconds / lane.cost), REVISIONS_AT_ONCE) if lane.cost else 0
            if chosen := spread_over(lane.gaps, fitting):
                self._measure(lane, chosen, time.monotonic() + seconds, self._deadline, new=False)
                filled |= not lane.measured.isdisjoint(chosen)
        return filled

    def _measure(
        self, lane: Lane, names: list[str], until: float, latest: float, *, new: bool
    ) -> None:
        """It aims to end by `until`, and is stopped at `latest`."""
        if self._left <= 0 or lane not in self._lanes:
            return
        watch, settings = self._watches[lane.name], lane.project.settings.stepwatch
        planned = (lane.cost or 0) * (len(names) + 1)
        options = dataclasses.replace(
            lane.options,
            deadline=latest,
            extra_seconds=max(0, until - time.monotonic() - planned) / 2,
            follow_lock=new and settings.nightly.dependencies,
        )
        shard = lane.share.shard if lane.share else None
        with watch.reporting_trouble():
            recorder = run(lane.project, Selection(tuple(names)), options, lane.where, shard)
            watch.add(recorder.tally)
            lane.learn(recorder.history)
            return
        self._lanes.remove(lane)

    def _alarms_wait(self) -> bool:
        return any(inquiry.incident for _, inquiry in self._inquiries())

    def mark_unconfirmed(self) -> None:
        """Nobody is told of a noisy alarm before it was measured again."""
        for lane in self._lanes:
            findings = self._watches[lane.name].findings()
            inquiries = self._inquiries_of(lane, findings) if findings else ()
            untried = {
                each.incident
                for each in inquiries
                if not (each.tries or self._asked[lane.name, *each.key])
            }
            for incident in findings.alarms if findings else ():
                difference = incident.lead.difference
                if incident.id in untried and not (difference and difference.exact):
                    incident.unconfirmed = True
                    self._watches[lane.name].visit.notes.append(
                        f"No time was left to confirm {incident.id}, so it is not announced yet."
                    )

    def _inquiries(self) -> list[tuple[Lane, Inquiry]]:
        waiting = [
            (lane, inquiry)
            for lane in self._lanes
            if (findings := self._watches[lane.name].findings())
            for inquiry in self._inquiries_of(lane, findings)
            if self._asked[lane.name, *inquiry.key] < _TRIES_A_NIGHT
            and self._left > _OPENINGS_TO_BEGIN * lane.opening
        ]
        return sorted(waiting, key=lambda each: (each[1].incident is None, each[1].tries))

    def _inquiries_of(self, lane: Lane, findings: Findings) -> Iterator[Inquiry]:
        return filter(lane.covers, self._suspects(lane, findings))

    def _suspects(self, lane: Lane, findings: Findings) -> Iterator[Inquiry]:
        yield from followups.open_incidents(findings, lane.setting)
        if self._seconds_for_doubts > 0:
            if lane.project.settings.stepwatch.nightly.dependencies:
                line = [lane.ids.get(name, name) for name in lane.lines[0]]
                yield from followups.new_packages(findings.table.history, lane.setting, line)
            yield from followups.doubts(findings, lane.setting)

    def _bisect(self, lane: Lane, inquiry: Inquiry, seconds: float) -> bool:
        """False if it was cut short or failed."""
        options, before, after = lane.options, inquiry.before, inquiry.after
        if inquiry.row:
            options = dataclasses.replace(
                options, patterns=(re.compile(re.escape(inquiry.row.label) + "$"),)
            )
        what = inquiry.row.label if inquiry.row else "the new dependencies"
        log.info("Looking into %s between %s and %s", what, before.label, after.label)
        target = inquiry.incident or f"{before.name}..{after.name}"
        budget = seconds * (1 - _EXPLAINING_SHARE)
        request = BisectRequest(target, options, lane.where, budget, locks=inquiry.locks)
        watch = self._watches[lane.name]
        watch.forget_findings()
        try:
            with stopping_at(self._deadline):
                watch.visit.bisections.append(bisect(lane.project, request))
            return True
        except OutOfTime:
            watch.visit.notes.append(
                f"Time ran out while looking into {what}. The next night goes on."
            )
        except (StepwatchError, OSError) as error:
            watch.visit.notes.append(f"Could not look into {what}: {as_problem(error)}")
        return False
