"""Show a store without the secrets that it may hold. Its files stay as they are."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from stepwatch.config import asv_api
from stepwatch.masking import current_masker
from stepwatch.masking.known import secrets_in
from stepwatch.model.masked import RecordMasker, in_a_name, secrets_of_environment
from stepwatch.model.records import Attempt, Benchmark, Environment, Round, Row
from stepwatch.store.asv.asv_files import (
    BENCHMARKS_FILE,
    MACHINE_FILE,
    ResultFile,
    as_result_file,
    decode_object,
)
from stepwatch.store.asv.file_cells import FileCells, Layout
from stepwatch.store.asv.writing import encode_object, encode_results
from stepwatch.store.coverage import Coverage, shared
from stepwatch.store.history import SkippedFile
from stepwatch.store.importers.records import FileHistory
from stepwatch.store.limits import UNDECODABLE
from stepwatch.store.log import AsvRow, Entry, Settled
from stepwatch.store.logs.segment import Segment
from stepwatch.store.rounds import DECODERS, Details, Place, Rounds

_RESULT_FILE = re.compile(r"(.*[/\\][^-/\\]+-)([^/\\]+)\.json")
_LOGIN_IN_A_NAME = re.compile(r"(?:(?<=http___)|(?<=https___))(?!localhost)[^._@]*(?:_[^@]*)?(?=@)")


@dataclasses.dataclass(frozen=True)
class Declared:
    """What a store's files say of the names in it, which is needed to mask any of them."""

    matrices: tuple[Sequence[Environment], ...] = ()
    benchmarks: tuple[Benchmark, ...] = ()
    flags: frozenset[tuple[str, ...]] = frozenset()

    @classmethod
    def in_logs(cls, logs: Iterable[Segment]) -> "Declared":
        together: dict[tuple[str, ...], None] = {}
        described, suites, flags = {}, {}, set()
        for log in logs:
            names = []
            for entry in log.entries:
                if entry.environment:
                    described[entry.environment.name] = entry.environment
                    names.append(entry.environment.name)
                elif entry.watch:
                    names.append(entry.watch.env)
                elif entry.suite:
                    suites[entry.suite.id] = entry.suite.benchmarks
                elif entry.batch:
                    flags.add(entry.batch.given)
            together[tuple(names)] = None
        matrices = ([described[name] for name in each if name in described] for each in together)
        benchmarks = {(x.name, x.params): x for x in chain(*suites.values()) if x.params}
        return cls(tuple(matrices), tuple(benchmarks.values()), frozenset(flags))

    def with_files(self, files: Iterable[FileCells], listed: Iterable[Benchmark]) -> "Declared":
        """Environments that stock asv ran at one revision are cells of one matrix."""
        logged = {each.name for cells in self.matrices for each in cells}
        at: dict[str, dict[str, Environment]] = {}
        for file in (each for each in files if each.env not in logged):
            at.setdefault(file.revision, {})[file.env] = file.environment
        matrices = {tuple(cells): [*cells.values()] for cells in at.values()}.values()
        return Declared((*self.matrices, *matrices), (*self.benchmarks, *listed), self.flags)


class StoreMasker(RecordMasker):
    def __init__(self, declared: Declared) -> None:
        # A secret of the matrix or of a flag may stand bare in a failure's output.
        found = chain(
            *(secrets_of_environment(each) for cells in declared.matrices for each in cells),
            *(secrets_in(" ".join(flags)) for flags in declared.flags),
        )
        super().__init__(current_masker().knowing(found), declared.matrices, declared.benchmarks)
        self.declared = declared
        self._rows = cache(self._masked_rows)
        self._layout = cache(self._masked_layout)
        masks = {"place": self._place, "row": self.row, "details": self._details}
        self._rewriters = {name: _rewriter(DECODERS[name], mask) for name, mask in masks.items()}
        self._suites: dict[str, tuple[Entry, Entry]] = {}
        self._seen: dict[tuple[str, str], tuple[Benchmark, Benchmark]] = {}

    def env(self, name: str) -> str:
        """Of an environment that nothing describes, the name alone must show the secret."""
        if name not in self._envs:
            shown = self.text(_LOGIN_IN_A_NAME.sub("____", name))
            is_kept = shown == name or name.startswith("existing")
            self._envs[name] = name if is_kept else in_a_name(shown)
        return self._envs[name]

    def segment(self, segment: Segment) -> Segment:
        coverage: dict[Place, Coverage] = {}
        for place, each in segment.coverage.items():
            each = Coverage._make((*map(self._rows, each[:3]), *each[3:]))
            place = self._place(place)
            coverage[place] = coverage[place].plus(each) if place in coverage else each
        return dataclasses.replace(
            segment,
            coverage=coverage,
            rounds=lambda: self._rounds(segment.rounds()),
            entries=[*map(self._entry, segment.entries)],
        )

    def cells(self, file: FileCells) -> FileCells:
        layout, env = self._layout(file.layout), self.env(file.env)
        if layout is file.layout and env == file.env:
            return file
        return dataclasses.replace(file, layout=layout, environment=self.record(file.environment))

    def skipped(self, file: SkippedFile) -> SkippedFile:
        """A result file's name holds its environment, which other files may have described."""
        found = _RESULT_FILE.fullmatch(file.path)
        path = f"{found[1]}{self.env(found[2])}.json" if found else file.path
        return SkippedFile(path, self.text(file.reason))

    def asv_file(self, name: str, content: bytes) -> tuple[str, bytes]:
        """A readable file of stock asv, by its name in the store. One with no secret is kept."""
        document = decode_object(content)
        if name == BENCHMARKS_FILE or name.endswith(f"/{MACHINE_FILE}"):
            shown = self.record(document)
            return name, content if shown == document else encode_object(shown)
        file = as_result_file(document)
        if (masked := self._result_file(file)) == file:
            return name, content
        machine = name.partition("/")[0]
        name = asv_api.result_file_name(machine, file.commit_hash, masked.env_name)
        return Path(name).as_posix(), encode_results(masked, masked.rows())

    def _result_file(self, file: ResultFile) -> ResultFile:
        shown = self.record(Environment(file.env_name, "", variables=file.env_vars))
        results = {row.benchmark: [*self.record(row).columns.values()] for row in file.rows()}
        return replace(
            file,
            env_name=shown.name,
            params=self.record(file.params),
            requirements=self.record(file.requirements),
            env_vars=shown.variables,
            results=results,
        )

    def log(self, content: bytes) -> bytes:
        """Mask a log line by line. A line that holds no secret keeps its bytes."""
        return b"".join(map(self._line, content.splitlines(keepends=True)))

    def _line(self, line: bytes) -> bytes:
        try:
            entry = msgspec.json.decode(line, type=Entry)
        except UNDECODABLE:
            entry = Entry()
        if entry == Entry(format=entry.format):  # It is damaged, or of no batch.
            return self.text(line.decode("latin-1")).encode("latin-1")
        shown = self._entry(entry)
        return line if shown == entry else msgspec.json.encode(shown) + b"\n"

    def _entry(self, entry: Entry) -> Entry:
        """Most lines hold no text, and every log repeats the suite."""
        attempt, round = entry.attempt, entry.round
        plain: Attempt | Round | Settled | None = entry.settled
        if attempt and not attempt.failures:
            plain = attempt
        elif round and round.samples and self.row(round.row) == round.row:
            plain = round if all(self.text(name) == name for name in round.counters) else None
        names_rows = entry.settled and entry.settled.foreign
        if entry.lock or (plain and not names_rows and self.env(plain.env) == plain.env):
            return entry
        if not entry.suite:
            return self.record(entry)
        if entry.suite.id not in self._suites or self._suites[entry.suite.id][0] != entry:
            self._suites[entry.suite.id] = entry, self.record(entry)
        return self._suites[entry.suite.id][1]

    def _masked(self, value: Any) -> Any:
        if not isinstance(value, AsvRow):
            return super()._masked(value)
        columns = value.columns
        if isinstance(axes := columns.get("params"), list):
            shown = [
                [self.param(value.benchmark, number, x) if isinstance(x, str) else x for x in axis]
                if isinstance(axis, list)
                else axis
                for number, axis in enumerate(axes)
            ]
            columns = columns | {"params": shown}
        masked = replace(value, env=self.env(value.env), columns=columns)
        return value if masked == value else masked

    def _benchmark(self, benchmark: Benchmark) -> Benchmark:
        """Each of a store's many suites repeats nearly all of the one before."""
        key = benchmark.name, benchmark.version
        if key not in self._seen or self._seen[key][0] != benchmark:
            self._seen[key] = benchmark, super()._benchmark(benchmark)
        return self._seen[key][1]

    def _masked_rows(self, rows: frozenset[Row]) -> frozenset[Row]:
        return shared(frozenset(map(self.row, rows)))

    def _masked_layout(self, layout: Layout) -> Layout:
        rows = [*map(self.row, layout.rows)]
        return layout if rows == layout.rows else Layout(rows, layout.widths)

    def _rounds(self, rounds: Rounds) -> Rounds:
        for name, rewrite in self._rewriters.items():
            rounds = rounds.rewritten(name, rewrite)
        return rounds

    def _place(self, place: Place) -> Place:
        return Place(self.env(place.env), place.revision)

    def _details(self, details: Details) -> Details:
        counters = tuple(map(self.text, details.counters))
        if not (details.failure or details.skipped) and counters == details.counters:
            return details
        skipped, failure = self.record((details.skipped, details.failure))
        return details._replace(skipped=skipped, failure=failure, counters=counters)


def _rewriter(decode: Callable[[bytes], Any], mask: Any) -> Callable[[bytes], bytes]:
    """Most logs have the same entries, so each is masked only once."""
    return cache(lambda entry: msgspec.json.encode(mask(decode(entry))))


def masked_history(file: FileHistory) -> FileHistory:
    """Another tool's results, before they are imported."""
    masker = StoreMasker(Declared(([*file.environments.values()],)))
    environments = {each.name: each for each in map(masker.record, file.environments.values())}
    revisions, runs = masker.record((file.revisions, file.runs))
    return dataclasses.replace(file, revisions=revisions, environments=environments, runs=runs)
