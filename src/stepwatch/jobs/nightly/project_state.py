"""One project during one night: what was done, and what its store now shows."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.news import news_since
from stepwatch.config.project import Project
from stepwatch.errors import ExitStatus, NoMatchError, NoResultsError, StepwatchError, as_problem
from stepwatch.fleet.shards import SAME_NIGHT
from stepwatch.job_results.night import Visit
from stepwatch.jobs.detect import Results, detect, keep_ids
from stepwatch.store.history import Setting
from stepwatch.store.identities import Identity
from stepwatch.store.log import now
from stepwatch.store.recorder import Tally
from stepwatch.store.store import Store

log = logging.getLogger(__name__)


@dataclass
class ProjectState:
    project: Project
    store: Store
    visit: Visit
    clone: str | None = None
    unmatched: NoMatchError | None = None
    _findings: Findings | None = None
    _stale: bool = True
    _known: dict[str, Identity] = field(default_factory=dict)

    def findings(self) -> Findings | None:
        """None while the project has no results."""
        if self._stale:
            self._stale = False
            with self.reporting_trouble(), suppress(NoResultsError):
                self.store.refresh()
                self._findings = detect(Results(self.store, self.project, self.clone))
        return self._findings

    def take_stock(self) -> None:
        """Before measuring: note what was known, and keep the ids that people may have seen."""
        if findings := self.findings():
            self._known = dict(findings.identities)
            keep_ids(findings, self.store.folder)
            if not any(each.recorded for each in self._known.values()):
                # A store that had no record of ids yet has its old incidents all the same.
                old = (each.id for each in findings.alarms if now() - each.seen > SAME_NIGHT)
                self._known |= {name: findings.identities[name] for name in old}

    def sum_up(self) -> None:
        if findings := self.findings():
            self.visit.news = news_since(self._known, findings)
            keep_ids(findings, self.store.folder)
            self.visit.notes += (
                f"{each.id} is not confirmed by a second measurement, so it is not announced yet."
                for each in findings.alarms
                if each.unconfirmed
            )

    def forget_findings(self) -> None:
        """They hold every round of the store, and refer to each other in circles."""
        self._findings, self._stale = None, True
        gc.collect()

    def count_skips_of_shards(self, setting: Setting, tips: list[str]) -> None:
        for tip in tips:
            for row, (*_, last) in self.store.rounds_at(setting, tip).items():
                if last.skipped is not None and now() - last.started < SAME_NIGHT:
                    self.visit.skipped[row.label] = last.skipped

    def add(self, tally: Tally) -> None:
        visit = self.visit
        visit.measured |= tally.measured
        visit.anchors |= tally.anchors
        visit.failures += tally.failures
        visit.rounds += tally.rounds
        visit.skipped |= tally.skipped
        visit.problems |= dict.fromkeys(tally.obstacles, ExitStatus.CANNOT_MEASURE)
        if tally.out_of_time:
            visit.notes.append("Time ran out while measuring. The next night goes on.")
        if tally.measured:
            self.forget_findings()

    @contextmanager
    def reporting_trouble(self) -> Iterator[None]:
        """One project's trouble does not end the night for the others."""
        try:
            yield
        except NoMatchError as error:
            self.unmatched = error
        except (StepwatchError, OSError) as error:
            problem = as_problem(error)
            log.warning("%s: %s", self.visit.project, problem)
            self.visit.problems[str(problem)] = problem.status
