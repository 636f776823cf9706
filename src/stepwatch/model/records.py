"""Private. The project's words as frozen records. Their fields are the stored format."""

import hashlib
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

FailureCause = Literal["build", "import", "exception", "signal", "timeout", "memory", "unknown"]
Kind = Literal["regression", "improvement", "broke", "repaired"]
Launch = Literal["fork", "fresh", "asv"]
Method = Literal["slices", "turns", "steps"]
JsonObject = dict[str, object]

# Decoding checks these bounds, so that what is stored fits the store's columns.
Moment = Annotated[int, msgspec.Meta(ge=-(10**13), le=10**14)]
"""Milliseconds since 1970."""
Seconds = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]

VALUE = "value"
"""The metric that is a benchmark's own result. Every other metric is a counter."""

PHASE = "phase:"
"""Counters that begin with it are the seconds of one part of a call, in the order of the parts."""

OTHER_PHASE = f"{PHASE}other"
"""The part of a call that no other phase covers."""

FIRST_STEP = "first_step_seconds"
DATA_WAIT = f"{PHASE}waiting for data"
MEMORY_GROWTH, GPU_MEMORY_GROWTH = "memory_per_1000_steps", "gpu_memory_per_1000_steps"
COMPILE_SECONDS = "compile_seconds"
STEP_COUNTERS = FIRST_STEP, COMPILE_SECONDS, DATA_WAIT, MEMORY_GROWTH, GPU_MEMORY_GROWTH
"""What is always reported beside the time of a training step."""

OUTPUT_LIMIT = 8000
"""How many characters of its output a failure keeps, from the end."""

_UNIT_OF_TIME = re.compile(r"(?i)(^|[/ ])([mµun]?s|(milli|micro|nano|[mµun])?sec(ond)?s?)($|[/ ])")


def counter_unit(name: str) -> str:
    """Told from the name, since suites may add their own. Empty for a plain count."""
    words = name.split("_")
    if name.startswith(PHASE) or "seconds" in words:
        return "seconds"
    return "bytes" if "bytes" in words or "memory" in words else ""


def digest(content: object) -> str:
    """A short, stable name for anything that can be written as JSON."""
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Revision(Record, frozen=True):
    """A git commit, or a published release."""

    id: str
    date: Moment
    authored: Moment | None = None
    depth: int = 0
    """How many first parents lie behind a commit. It orders commits that share a date."""
    subject: str = ""
    tags: tuple[str, ...] = ()
    package: str | None = None
    version: str | None = None

    @property
    def name(self) -> str:
        """As programs see it: the full hash or the version."""
        return self.version or self.id

    @property
    def label(self) -> str:
        """As people see it."""
        return self.version or (self.tags[0] if self.tags else self.id[:10])


class Environment(Record, frozen=True):
    """One cell of asv's `pythons` × `matrix`, or an existing environment."""

    name: str
    python: str
    requirements: dict[str, str] = {}
    variables: dict[str, str] = {}
    build_variables: dict[str, str] = {}


class Lock(Record, frozen=True):
    """The exact packages that a measurement ran with."""

    python: str
    packages: dict[str, str]

    @property
    def id(self) -> str:
        return digest(self)


class Row(NamedTuple):
    """One benchmark with one set of parameters, which are `repr`s as in asv."""

    benchmark: str
    version: str
    params: tuple[str, ...]

    @property
    def label(self) -> str:
        """The text that `--bench` and asv's thresholds are matched against."""
        return f"{self.benchmark}({', '.join(self.params)})" if self.params else self.benchmark


class Benchmark(Record, frozen=True):
    name: str
    version: str = ""
    type: str = "track"
    unit: str = "unit"
    params: tuple[tuple[str, ...], ...] = ()
    param_names: tuple[str, ...] = ()
    higher_is_better: bool = False
    rounds: int = 1
    max_rounds: int | None = None
    timeout: float | None = None
    setup_cache_key: str | None = None
    setup_cache_timeout: float | None = None
    fresh_process: bool = False
    share_core: bool = True
    timeraw: bool = False
    once: bool = False
    """Whether a process can make only one call that counts."""
    is_stepwise: bool = False
    """Whether it times the steps of a training script that stays alive."""
    is_ordinary_test: bool = False
    """Whether it is a test that was not written to be timed, or repeated."""
    expected_failure: bool | str = False
    size_param: str | None = None
    """The parameter that growth is measured against."""
    size_bytes: float | None = None
    """How many bytes one unit of that parameter stands for."""
    asv: dict[str, Any] = {}
    """Its entry in asv's benchmarks.json."""

    @property
    def is_a_time(self) -> bool:
        """Whether its value is a time or a rate, and so follows the machine's speed."""
        is_tracked = self.type == "track" and _UNIT_OF_TIME.search(self.unit)
        return self.type == "time" or bool(is_tracked)

    def named(self, row: Row) -> dict[str, str]:
        """The row's parameters. They get numbers where the names do not fit."""
        names = self.param_names
        if not len(set(names)) == len(names) == len(row.params):
            names = tuple(f"param{i + 1}" for i in range(len(row.params)))
        return dict(zip(names, row.params, strict=True))

    def rows(self) -> Iterator[Row]:
        """In asv's order of parameter combinations."""
        for params in itertools.product(*self.params):
            yield Row(self.name, self.version, params)


def unit_of(benchmark: Benchmark, metric: str) -> str:
    return benchmark.unit if metric == VALUE else counter_unit(metric)


class Failure(Record, frozen=True):
    cause: FailureCause
    message: str
    output: str = ""
    expected: bool = False


class Round(Record, frozen=True):
    """What one process measured for one row at one revision: samples, a skip or a failure."""

    revision: str
    env: str
    row: Row
    started: Moment
    launch: Launch | None = None
    lock: str | None = None
    turn: str | None = None
    """Rounds of different revisions that share a turn were taken together."""
    index: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    anchor: bool = False
    duration: Seconds = 0.0
    sampling: float = 0.0
    """The seconds of `duration` that the benchmark's own code took, from setup to teardown."""
    counting: float = 0.0
    """The same for the extra call that yields the counters."""
    samples: tuple[float, ...] = ()
    number: Annotated[int, msgspec.Meta(ge=0, le=2**62)] | None = None
    counters: dict[str, float] = {}
    skipped: str | None = None
    failure: Failure | None = None
    others_on_gpu: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    """How many other processes were using the card."""
    method: Method | None = None
    """How it took turns with its partners. None in logs from when whole turns were the only way."""
    load: str | None = None
    """Names the imports that its turn was forked from. None where that was not logged."""

    @property
    def value(self) -> float:
        """The median, as in a series. Rounds with no method were judged by the lower quartile."""
        if self.method:
            return statistics.median(self.samples)
        return sorted(self.samples)[(len(self.samples) - 1) // 4]

    def metric(self, name: str) -> float | None:
        if name != VALUE:
            return self.counters.get(name)
        return self.value if self.samples else None


def current_rounds(rounds: Sequence[Round]) -> list[Round]:
    """stepwatch's good rounds since it last began the row afresh, anchors' rounds included."""
    good = [r for r in rounds if r.samples and r.launch != "asv"]
    beginnings = (i for i, r in enumerate(good) if r.index == 0 and not r.anchor)
    return good[max(beginnings, default=0) :]


def own_rounds(rounds: Sequence[Round]) -> list[Round]:
    """The current rounds without those taken as an anchor, which belong to another night."""
    return [r for r in current_rounds(rounds) if not r.anchor]


class Attempt(Record, frozen=True):
    """One revision made ready in one environment, with the benchmarks that it offered."""

    revision: str
    env: str
    started: Moment
    inputs: str
    """A digest of the suite's files and the settings that decide what the suite offers."""
    anchor: bool = False
    lock: str | None = None
    suite: str | None = None
    duration: Seconds = 0.0
    failures: dict[str, Failure] = {}
    """By the suite's module that did not import. The key "" stands for the whole suite."""

    def failure_of(self, benchmark: str) -> Failure | None:
        for module, failure in self.failures.items():
            if not module or f"{benchmark}.".startswith(f"{module}."):
                return failure
        return None


class Shard(Record, frozen=True):
    """One of several machines' shares of the same work."""

    index: int
    """From 1."""
    count: int

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


class Split(Record, frozen=True):
    """Which shard measures what. Rows that it does not list go by their hash."""

    key: str
    made: int
    owners: dict[str, int]


class Batch(Record, frozen=True):
    id: str
    machine: str
    started: Moment
    project: str
    stepwatch: str
    fingerprint: dict[str, str]
    shard: Shard | None = None
    split: Split | None = None
    given: tuple[str, ...] = ()
    """The flags that named its benchmarks, in place of a config's."""
