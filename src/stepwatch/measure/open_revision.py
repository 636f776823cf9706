"""A revision that is ready to be measured: its folders, its benchmarks and its processes."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from stepwatch.measure.isolation.homes import Home
from stepwatch.measure.isolation.private_checkout import PrivateCheckout
from stepwatch.measure.layer import Layer
from stepwatch.measure.processes import Child, Message
from stepwatch.model.records import Benchmark, Failure, Revision
from stepwatch.sources.cache import remove_tree
from stepwatch.sources.runnable import Runnable


@dataclass(eq=False)
class OpenRevision:
    revision: Revision
    folder: Path
    work: Path
    started: int
    duration: float = 0.0
    """The seconds that building and the first import took."""
    importing: float = 0.0
    """The part of them that the import took."""
    runnable: Runnable | None = None
    layer: Layer | None = None
    home: Home | None = None
    checkout: PrivateCheckout | None = None
    """Where its scripts, commands and tests run."""
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    imported: bool = False
    """Whether any of the revision's code was seen in use."""
    load: int | None = None
    """The number of the load that its process holds. None while it is importing."""
    own_seed: str = ""
    """Replaces the random seed that all revisions share while they are imported."""
    process: Child | None = None
    workers: dict[int, Child] = field(default_factory=dict)
    caches: dict[str, Path | Failure] = field(default_factory=dict)

    def worker(self, lane: int) -> Child:
        """The lane's own worker, started if needed, so that lanes can run at the same time."""
        assert self.process
        if lane not in self.workers or not self.workers[lane].alive:
            self.workers[lane] = Child(self.process, {}, self.work / "output.txt")
        return self.workers[lane]

    def twin(self, path: Path | str) -> str:
        """Where its rounds find a path of the user's."""
        return self.checkout.twin(path) if self.checkout else str(path)

    @property
    def users_top(self) -> Path:
        """The folder of the user's that the ids of ordinary tests begin at."""
        assert self.checkout
        return self.checkout.top

    def in_users_terms(self, reply: Message) -> Message:
        """A reply that names the user's paths for their private twins, as all revisions then do."""
        text, originals = json.dumps(reply), self.home.originals if self.home else {}
        if self.checkout:
            originals = {str(self.checkout.root): ""} | originals
        for private, theirs in originals.items():
            text = text.replace(json.dumps(private)[1:-1], json.dumps(theirs)[1:-1])
        translated: Message = json.loads(text)
        return translated

    def may_work_now(self, failures: Iterable[Message]) -> bool:
        return any(map(self.checkout.may_work_now, failures)) if self.checkout else False

    def close(self) -> None:
        self.end_processes()
        if self.checkout:
            self.checkout.close()
        for folder in (self.folder, self.work.parent):
            remove_tree(folder)

    def end_processes(self) -> None:
        while self.workers:
            self.workers.popitem()[1].abandon()
        if self.process:
            self.process.close()
