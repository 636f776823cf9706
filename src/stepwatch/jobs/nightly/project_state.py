"""One project during one night: what was done, and what its store now shows."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from stepwatch.analysis.findings import Findings
from stepwatch.config.project import Project
from stepwatch.errors import NoMatchError, NoResultsError, StepwatchError, as_problem
from stepwatch.job_results.night import Visit
from stepwatch.jobs.detect import Results, detect
from stepwatch.store.recorder import Tally
from stepwatch.store.store import Store

log = logging.getLogger(__name__)


@dataclass
class ProjectState:
    project: Project
    store: Store
    visit: Visit
    clone: Path | None = None
    unmatched: NoMatchError | None = None
    _findings: Findings | None = None
    _stale: bool = True

    def findings(self) -> Findings | None:
        """None while the project has no results."""
        if self._stale:
            self._stale = False
            with self.reporting_trouble(), suppress(NoResultsError):
                self.store.refresh()
                self._findings = detect(Results(self.store, self.project, self.clone))
        return self._findings

    def forget_findings(self) -> None:
        """They hold every round of the store, and refer to each other in circles."""
        self._findings, self._stale = None, True
        gc.collect()

    def add(self, tally: Tally) -> None:
        visit = self.visit
        visit.measured |= tally.measured
        visit.anchors |= tally.anchors
        visit.failures += tally.failures
        visit.rounds += tally.rounds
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
