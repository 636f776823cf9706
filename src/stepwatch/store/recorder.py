"""What a batch has done so far: on disk, in memory, and as a tally for its summary."""

from dataclasses import dataclass, field
from typing import NamedTuple

from stepwatch.model.footprints import Footprint
from stepwatch.model.masked import masked_record
from stepwatch.model.records import Benchmark, Failure, Revision, Row
from stepwatch.store.history import Setting
from stepwatch.store.log import BatchLog, Entry
from stepwatch.store.store import Store


class Failed(NamedTuple):
    revision: Revision
    env: str
    what: str
    """A row's label, a module of the suite, or "" for the whole revision."""
    failure: Failure


@dataclass
class Tally:
    """What a batch did, over all its environments."""

    measured: dict[str, Revision] = field(default_factory=dict)
    already_measured: dict[str, Revision] = field(default_factory=dict)
    anchors: dict[str, Revision] = field(default_factory=dict)
    suite: dict[str, Benchmark] = field(default_factory=dict)
    rows: set[tuple[Setting, Row]] = field(default_factory=set)
    failures: list[Failed] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason of each row that skipped itself, by its label."""
    obstacles: list[str] = field(default_factory=list)
    """Why whole environments, or all rows on a card, could not be measured."""
    footprints: dict[str, Footprint] = field(default_factory=dict)
    """What each row used, by its label."""
    rounds: int = 0
    out_of_time: bool = False

    @property
    def complete(self) -> bool:
        return not self.obstacles and all(each.failure.expected for each in self.failures)


@dataclass
class Recorder:
    """Keeps the log on disk and the store in memory in step."""

    log: BatchLog
    store: Store
    tally: Tally = field(default_factory=Tally)

    def record(self, entry: Entry) -> None:
        self.log.append(entry, durable=bool(entry.settled or entry.bisection or entry.check))
        self.store.add(self.log.batch, entry)

    def declare(self, entry: Entry) -> None:
        entry = masked_record(entry)
        self.log.declare(entry)
        self.store.add(self.log.batch, entry)

    def setting(self, env: str) -> Setting:
        return Setting(self.log.batch.machine, env)
