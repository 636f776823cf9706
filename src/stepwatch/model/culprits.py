"""Private. What a bisection measured and found, as frozen records. They are stored as they are."""

from typing import Annotated, Literal

import msgspec

from stepwatch.model.records import Benchmark, Failure, Kind, Moment, Record, Revision, Round, Row

Purpose = Literal["ends", "count", "locate", "confirm"]
Outcome = Literal["found", "range", "none", "inconclusive"]
LinesOutcome = Literal["proven", "spread", "inseparable", "out of time"]
Edit = Literal["added", "removed", "changed", ""]
SetbackKind = Literal["graph break", "recompile", ""]
Lane = Literal["calling", "thread", "process"]
"""The thread that makes the call, another of its process, or any of a child process."""
Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**62)]

OPERATORS = "torch operator"
"""The `file` of a suspect that is one of torch's operators."""


class Trial(Record, frozen=True):
    """One turn of a search. Its rounds are no part of any series."""

    bisection: str
    search: str
    """Names the line of revisions that the positions refer to."""
    purpose: Purpose
    rounds: dict[int, Round]
    opening: float = 0.0
    """The seconds that making the revisions ready took."""


class Frame(Record, frozen=True):
    function: str
    file: str
    edit: Edit = ""
    line: int = 0
    """Where it makes the call, if that is known."""
    code: str = ""


class Inner(Record, frozen=True):
    """A function further down, be it built-in or native, that holds most of a suspect's part."""

    function: str
    file: str
    calls_before: int = 0
    calls_after: int = 0


class Hunk(Record, frozen=True):
    """A run of changed lines, each with its "+" or "-". "..." stands for lines left out."""

    file: str
    function: str
    line: int
    lines: tuple[str, ...]


class Suspect(Record, frozen=True):
    """A function that accounts for a part of a difference."""

    function: str
    file: str
    calls_before: int
    calls_after: int
    seconds: float
    """Its part of the difference in one call of the benchmark."""
    edit: Edit = ""
    callers: tuple[Frame, ...] = ()
    """The nearest first."""
    diff: tuple[Hunk, ...] = ()
    """Lines that were stored without being measured. New explanations have `lines`."""
    line: int = 0
    """The line that costs most."""
    code: str = ""
    runs_in: Lane = "calling"
    waiting: float = 0.0
    """Those of its `seconds` in which its thread could not run."""
    inside: tuple[Inner, ...] = ()
    modules: tuple[str, ...] = ()
    """For an import: all that came in with it."""
    bytes_before: Bytes | None = None
    bytes_after: Bytes | None = None
    kept: bool = False
    """Whether more of what it allocates is alive at the peak, in no more calls."""
    may_keep: bool = False
    only_edited: bool = False
    """As with `may_keep`, only stored explanations have it: it was edited, and has no part."""
    setback: SetbackKind = ""
    """What `torch.compile` newly meets at `line`. The first has the compiler's own part."""
    reason: str = ""
    """Torch's, for a setback. That of a recompile is the guard that failed."""
    gone: bool = False
    """Whether it is the earlier side that has the setback."""

    @property
    def part(self) -> float:
        """In its explanation's unit."""
        if self.bytes_before is None or self.bytes_after is None:
            return self.seconds
        return self.bytes_after - self.bytes_before


class Call(Record, frozen=True):
    """A function at one place in the tree of calls. Pairs are (before, after)."""

    function: str
    file: str
    seconds: tuple[float, float]
    calls: tuple[int, int]
    """Of the function, wherever it is called."""
    callees: tuple["Call", ...] = ()
    bytes: tuple[int, int] | None = None

    @property
    def amounts(self) -> tuple[float, float]:
        return self.bytes or self.seconds


class Stretch(Record, frozen=True):
    """How two revisions differ. `size` is the log of the ratio, or its like."""

    before: Revision
    after: Revision
    size: float
    ratio: float | None = None
    interval: tuple[float, float] | None = None


class Undoing(Record, frozen=True):
    """What became of the benchmark at a later revision once the lines were undone there."""

    at: str
    """The revision's label."""
    outcome: Literal["changed", "level", "conflict", "fails", "unmeasured"]
    ratio: float | None = None
    """Without the lines / with them."""
    timed: bool = True
    failure: str = ""


class Lines(Record, frozen=True):
    """The smallest part of a change that was measured to hold most of its cost."""

    outcome: LinesOutcome
    """Unless it is proven, `hunks` are only the likeliest of the part."""
    hunks: tuple[Hunk, ...]
    """The likeliest first. A long list is cut."""
    count: int
    total: int
    """How many hunks the part has, and the whole change."""
    share: float = 1.0
    undoing: Undoing | None = None


class RankWork(Record, frozen=True):
    """The seconds of a step that one rank does not spend waiting for the others."""

    rank: int
    before: float
    after: float


class Explanation(Record, frozen=True):
    suspects: tuple[Suspect, ...] = ()
    profiles: tuple[str, ...] = ()
    tree: Call | None = None
    unit: Literal["seconds", "bytes"] = "seconds"
    whole: float | None = None
    """By how much a call differs without a profiler, if that is known."""
    unseen: tuple[str, ...] = ()
    stacks: tuple[str, ...] = ()
    lines: Lines | None = None
    steps: int = 0
    """For a training script: how many of its steps make a call."""
    ranks: tuple[RankWork, ...] = ()
    """The one that changed most is first, and is the one that was profiled."""

    @property
    def unexplained(self) -> float | None:
        if self.whole is None:
            return None
        # An operator's time lies within that of the functions.
        return self.whole - sum(each.part for each in self.suspects if each.file != OPERATORS)


class PackageChange(Record, frozen=True):
    name: str
    before: str | None
    after: str | None


class Culprit(Stretch, frozen=True, kw_only=True):
    kind: Kind
    margin: float
    pairs: int
    candidates: tuple[str, ...] = ()
    """Several where broken revisions hide it, and none where packages are to blame."""
    packages: tuple[PackageChange, ...] = ()
    failure: Failure | None = None
    within: tuple[Revision, ...] = ()
    """The release and the merges that it came in with, the outermost first."""
    explanation: Explanation = Explanation()
    """If it has an `upstream`, this explains the first of those."""
    lasts: bool = True
    """False for a step that was undone before the bad end, and for one that only undoes another."""
    undone_by: tuple[Revision, ...] = ()
    jointly: Literal["", "moved", "slow"] = ""
    """Whether its packages can only be moved together, or are slow only together."""
    upstream: tuple["Culprit", ...] = ()
    """The releases or commits of its package that are to blame."""

    @property
    def is_single(self) -> bool:
        return bool(self.jointly) or len(self.candidates) + len(self.packages) == 1

    @property
    def revision(self) -> Revision | None:
        """For packages, the revision that brought them in, if any did."""
        brought = self.packages and self.before.id != self.after.id
        return self.after if brought or len(self.candidates) == 1 else None


class Favourite(Record, frozen=True):
    """The likeliest of the candidates, by their times and counts so far."""

    revision: Revision
    probability: float


class CallsJump(Record, frozen=True):
    revision: Revision
    before: int
    after: int


class Unmeasured(Record, frozen=True):
    """The revisions that a search tried, and that all failed in one way."""

    labels: tuple[str, ...]
    reason: str


class Bisection(Record, frozen=True):
    id: str
    env: str
    row: Row
    benchmark: Benchmark
    metric: str
    good: Revision
    bad: Revision
    verdict: Outcome
    finished: Moment
    complete: bool
    """False if time or `max_rounds` stopped a search. It can then be resumed."""
    measurements: int
    ends: Stretch | None = None
    culprits: tuple[Culprit, ...] = ()
    candidates: tuple[str, ...] = ()
    """Where the step that was still being sought may lie."""
    unexplained: tuple[Stretch, ...] = ()
    notes: tuple[str, ...] = ()
    of_packages: bool = False
    """It compared two locks at one revision, and not the code."""
    favourite: Favourite | None = None
    calls_jump: CallsJump | None = None
    out_of_time: bool = False
    threshold: float = 0.05
    small_steps: tuple[Stretch, ...] = ()
    """Those that were confirmed, and stay below the threshold."""
    unmeasured: tuple[Unmeasured, ...] = ()
    of_environments: bool = False
    """Its ends are two sets of packages, and no revisions of a project."""

    @property
    def top_steps(self) -> list[Stretch]:
        """Return the steps that lie within no other, so that none counts twice."""
        outer = {each.after.id for each in self.culprits if not each.packages}

        def is_within_another(step: Culprit) -> bool:
            around = *step.within, *[step.after] * bool(step.packages)
            return any(each.id in outer for each in around)

        steps = (x for x in self.culprits if not (x.failure or is_within_another(x)))
        return [*steps, *self.small_steps]
