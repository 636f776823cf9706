"""An imported run as the log of a batch that began when the run did."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import msgspec

from stepwatch._version import __version__
from stepwatch.model.records import Attempt, Batch, Benchmark, Environment, Revision, digest
from stepwatch.store.importers.definitions import Declarations
from stepwatch.store.importers.records import Run, Value
from stepwatch.store.log import FORMAT, PART_SIZE, Entry, Suite

_ENCODER = msgspec.json.Encoder()


@dataclass(frozen=True)
class RunLogs:
    project: str
    revisions: Mapping[str, Revision]
    environments: Mapping[str, Environment]
    declarations: Declarations

    def of(self, run: Run) -> Iterator[tuple[str, bytes]]:
        """By their paths in the store. Named by content, so that every clone writes the same."""
        entries = [*self._entries(run.values)]
        started = min(value.measured for value in run.values)
        when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(max(started, 0) // 1000))
        name = f"{when}-import-{digest((entries, self.project, __version__, run.fingerprint))}"
        batch = Batch(name, run.machine, started, self.project, __version__, run.fingerprint)
        header = _ENCODER.encode_lines([Entry(format=FORMAT, batch=batch)])
        parts = [bytearray(header)]
        for entry in entries:
            if len(parts[-1]) >= PART_SIZE:
                parts.append(bytearray(header))
            parts[-1] += _ENCODER.encode_lines([entry])
        for number, part in enumerate(parts, start=1):
            suffix = f"_{number:04}" if number > 1 else ""
            yield f"{run.machine}/batches/{name}{suffix}.jsonl", bytes(part)

    def _entries(self, values: list[Value]) -> Iterator[Entry]:
        for revision in dict.fromkeys(value.revision for value in values):
            yield Entry(revision=self.revisions[revision])
        for env in dict.fromkeys(value.env for value in values):
            yield Entry(environment=self.environments[env])
        declarations = self.declarations
        needed = [*filter(declarations.is_needed, dict.fromkeys(x.definition for x in values))]
        if declarations.ambiguous:
            yield from self._attempts(values)
        elif needed:
            yield Entry(suite=_suite(declarations.benchmarks[each] for each in needed))
        yield from (Entry(round=value.as_round()) for value in values)

    def _attempts(self, values: list[Value]) -> Iterator[Entry]:
        """They say which unit was in force. As an anchor's, they leave nothing to be resumed."""
        by_place = defaultdict(list)
        for value in values:
            by_place[value.revision, value.env].append(value)
        benchmarks, declared = self.declarations.benchmarks, set()
        everything = {each[:2]: benchmark for each, benchmark in benchmarks.items()}
        for place, own in by_place.items():
            in_force = {value.definition[:2]: benchmarks[value.definition] for value in own}
            if (suite := _suite((everything | in_force).values())).id not in declared:
                declared.add(suite.id)
                yield Entry(suite=suite)
            started = min(value.measured for value in own)
            yield Entry(attempt=Attempt(*place, started, "", anchor=True, suite=suite.id))


def _suite(benchmarks: Iterable[Benchmark]) -> Suite:
    listed = tuple(benchmarks)
    return Suite(digest(listed), listed)
