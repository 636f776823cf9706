"""One project during one night: what was done, and what its store now shows."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from stepwatch.analysis.findings import Findings
from stepwatch.config.project import Project
from stepwatch.errors import NoMatchError, NoResultsError, StepwatchError, as_problem
from stepwatch.job_results.night import Visit
from stepwatch.jobs.detect import StoreLocation, detect
from stepwatch.parallel import usable_cores
from stepwatch.store.recorder import Tally

log = logging.getLogger(__name__)


@dataclass
class ProjectState:
    project: Project
    visit: Visit
    clone: Path | None = None
    unmatched: NoMatchError | None = None
    _findings: Findings | None = None
    _stale: bool = True

    def findings(self) -> Findings | None:
        """None while the project has no results."""
        if self._stale:
            self._findings, self._stale = None, False
            with self.reporting_trouble(), suppress(NoResultsError):
                self._findings = detect(
                    StoreLocation(self.project, None, self.clone, usable_cores())
                )
        return self._findings

    def forget_findings(self) -> None:
        self._stale = True

    def add(self, tally: Tally) -> None:
        visit = self.visit
        visit.measured |= tally.measured
        visit.anchors |= tally.anchors
        visit.failures += tally.failures
        visit.rounds += tally.rounds
        if tally.out_of_time:
            visit.notes.append("Time ran out while measuring. The next night goes on.")
        self._stale |= bool(tally.measured)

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
