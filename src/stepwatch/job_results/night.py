"""The result of `nightly`, or its plan."""

from dataclasses import dataclass, field
from pathlib import Path

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.news import News
from stepwatch.errors import ExitStatus
from stepwatch.job_results.notified import Notified
from stepwatch.model.checks import Check
from stepwatch.model.culprits import Bisection
from stepwatch.model.records import Revision, Shard
from stepwatch.store.recorder import Failed


@dataclass
class Visit:
    project: str
    measured: dict[str, Revision] = field(default_factory=dict)
    anchors: dict[str, Revision] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)
    """The commits that edit nothing that a row uses."""
    rounds: int = 0
    failures: list[Failed] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    bisections: list[Bisection] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    news: News = field(default_factory=News)
    unmeasured: int = 0
    """How many revisions are left for later nights."""
    missing_shards: list[Shard] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: dict[str, ExitStatus] = field(default_factory=dict)
    """Error messages, each with its exit status."""


@dataclass(frozen=True)
class Planned:
    """The plan for a project's commits or releases in one environment."""

    project: str
    env: str
    releases: bool
    new: int
    chosen: list[str]
    anchored: bool
    untouched: int
    """How many commits edit nothing that a row uses."""
    gaps: int
    incidents: list[str]
    checks: int
    cost: float | None
    """The seconds that one revision takes, if any was measured before."""
    seconds: float | None
    """The expected time for the chosen revisions and their anchor."""
    seconds_for_gaps: float


@dataclass
class Night:
    budget: float
    shard: Shard | None
    visits: list[Visit] = field(default_factory=list)
    plan: list[Planned] | None = None
    findings: dict[str, Findings] = field(default_factory=dict)
    site: Path | None = None
    notified: Notified = field(default_factory=Notified)
    problems: dict[str, ExitStatus] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def all_problems(self) -> dict[str, ExitStatus]:
        of_projects = {f"{v.project}: {p}": s for v in self.visits for p, s in v.problems.items()}
        return of_projects | self.problems

    @property
    def remarks(self) -> list[str]:
        remarks = list(self.all_problems)
        for visit in self.visits:
            if missing := ", ".join(map(str, visit.missing_shards)):
                remarks.append(f"{visit.project}: no results came from shard {missing}.")
            remarks += (f"{visit.project}: {note}" for note in dict.fromkeys(visit.notes))
        return remarks
