"""Rounds as an Arrow table. Any of them can be had back as a `Round`."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice, pairwise
from operator import attrgetter
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Failure, Launch, Method, Round, Row
from stepwatch.stats.robust import Values
from stepwatch.store import arrays

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Where = slice | Indices


class Place(NamedTuple):
    env: str
    revision: str


class Details(NamedTuple):
    """The fields in which few rounds differ. They share a column, which saves time and memory."""

    launch: Launch | None
    lock: str | None
    method: Method | None
    load: str | None
    anchor: bool
    skipped: str | None
    failure: Failure | None
    others_on_gpu: int
    occasion: str | None
    """The name of its turn, without the number that the column `turn` has."""
    counters: tuple[str, ...]
    """The names of the round's `counts`."""


_SHARED = Details._fields[:-2]
_NUMBERS = {"started": "i8", "index": "i4", "duration": "f8", "sampling": "f8", "counting": "f8"}
DECODERS: dict[str, Callable[[bytes], Any]] = {
    name: msgspec.json.Decoder(kind).decode
    for name, kind in {"place": Place, "row": Row, "details": Details}.items()
}
"""Of the columns that are dictionaries, whose entries are JSON."""
_LISTS = "samples", "counts"
_PARTS_AT_ONCE = 16
_ALL = slice(None)


class Rounds:
    def __init__(self, columns: dict[str, arrays.Array]) -> None:
        self._columns = columns
        self._entries: dict[str, list[Any]] = {}
        self._lookups: dict[Hashable, Indices] = {}

    @classmethod
    def of(cls, rounds: Sequence[Round]) -> Self:
        def each(*names: str) -> Iterator[Any]:
            return map(attrgetter(*names), rounds)

        split_turn = cache(_split_turn)
        occasions = (split_turn(turn)[0] for turn in each("turn"))
        details = zip(each(*_SHARED), occasions, each("counters"), strict=True)
        numbers: dict[str, NDArray[Any]] = {
            **{name: np.fromiter(each(name), kind) for name, kind in _NUMBERS.items()},
            "turn": np.fromiter((split_turn(turn)[1] for turn in each("turn")), np.int32),
            "number": np.fromiter((x or 0 for x in each("number")), np.int64),
            "value": np.fromiter((x.value if x.samples else np.nan for x in rounds), np.float64),
        }
        columns = {
            "samples": arrays.lists([*each("samples")]),
            "counts": arrays.lists([*each("counters")], dict.values),
            "place": arrays.dictionary(each("env", "revision")),
            "row": arrays.dictionary(each("row")),
            "details": arrays.dictionary((*x, name, (*c,)) for x, name, c in details),
        }
        return cls(columns | {name: arrays.numbers(values) for name, values in numbers.items()})

    @classmethod
    def joined(cls, parts: Iterable["Rounds"]) -> Self:
        """The parts are read a few at a time, and only one column at a time is held twice."""
        pa = arrays.arrow()
        waiting, blocks = (part._columns for part in parts), []
        while few := [*islice(waiting, _PARTS_AT_ONCE)]:
            blocks.append({x: pa.concat_arrays([each[x] for each in few]) for x in few[0]})
        if len(blocks) < 2:
            return cls(blocks[0]) if blocks else cls.of([])
        columns = {}
        for name in [*blocks[0]]:
            columns[name] = pa.concat_arrays([block.pop(name) for block in blocks])
            pa.default_memory_pool().release_unused()
        return cls(columns)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        pa = arrays.arrow()
        options = pa.ipc.IpcReadOptions(use_threads=False)  # Workers are forked from this process.
        batch = pa.ipc.open_stream(content, options=options).read_next_batch()
        return cls(dict(zip(batch.schema.names, batch.columns, strict=True)))

    def to_bytes(self) -> bytes:
        pa = arrays.arrow()
        batch, sink = pa.record_batch(self._columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write(batch)
        return bytes(sink.getvalue())

    def at(self, wanted: Callable[[Place], bool]) -> "Rounds":
        if (kept := np.array([*map(wanted, self.entries("place"))], np.bool_)).all():
            return self
        positions = arrays.numbers(np.flatnonzero(kept[self["place"]]))
        return Rounds({name: column.take(positions) for name, column in self._columns.items()})

    def rewritten(self, name: str, rewrite: Callable[[bytes], bytes]) -> "Rounds":
        """With other entries in one dictionary. Those that become equal are merged."""
        column = self._columns[name]
        if (new := [*map(rewrite, old := column.dictionary.to_pylist())]) == old:
            return self
        return Rounds(self._columns | {name: arrays.dictionary(new, bytes).take(column.indices)})

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A dictionary gives positions among its `entries`, and lists give all their values."""
        return self._numbers[name]

    @cached_property
    def _numbers(self) -> dict[str, NDArray[Any]]:
        parts = {name: x.indices if name in DECODERS else x for name, x in self._columns.items()}
        for name in _LISTS:
            parts |= {name: parts[name].values, f"{name}.offsets": parts[name].offsets}
        return {name: np.from_dlpack(part) for name, part in parts.items()}

    def samples(self, positions: Indices) -> Values:
        """Round after round."""
        taken = self._columns["samples"].take(arrays.numbers(positions))
        return np.asarray(np.from_dlpack(taken.values), np.float64)

    def lengths(self, where: Where = _ALL) -> NDArray[np.int32]:
        """How many samples each round has."""
        offsets = self["samples.offsets"]
        return np.asarray(offsets[1:][where] - offsets[:-1][where])

    def entries(self, name: str) -> list[Any]:
        """Those of a dictionary, decoded. Some may belong to no round."""
        if name not in self._entries:
            self._entries[name] = [*map(DECODERS[name], self._columns[name].dictionary.to_pylist())]
        return self._entries[name]

    def detail(self, name: str, where: Where = _ALL) -> NDArray[np.intp]:
        """A code for one of each round's `Details`. It is zero where that is not set."""
        codes: dict[object, int] = {None: 0}
        return self._lookup(
            name, lambda x: codes.setdefault(getattr(x, name) or None, len(codes)), where
        )

    def detail_is(self, name: str, value: object, where: Where = _ALL) -> Mask:
        return self._lookup((name, value), lambda x: getattr(x, name) == value, where) > 0

    def counter(self, name: str, where: Indices) -> tuple[Indices, Values]:
        """Which of these rounds have it, and their counts."""

        def slot(details: Details) -> int:
            return details.counters.index(name) if name in details.counters else -1

        having = np.flatnonzero((slots := self._lookup(("counters", name), slot, where)) >= 0)
        return having, self["counts"][self["counts.offsets"][where[having]] + slots[having]]

    def _lookup(self, key: Hashable, number: Callable[[Details], int], where: Where) -> Indices:
        if key not in self._lookups:
            self._lookups[key] = np.array([*map(number, self.entries("details"))], np.intp)
        return self._lookups[key].take(self["details"][where])

    def record(self, at: int) -> Round:
        numbers, turn = self._numbers, self["turn"].item(at)
        place, row, details = (
            self.entries(x)[numbers[x].item(at)] for x in ("place", "row", "details")
        )
        samples, counts = (
            numbers[name][slice(*numbers[f"{name}.offsets"][at : at + 2].tolist())].tolist()
            for name in _LISTS
        )
        return Round(
            place.revision,
            place.env,
            row,
            turn=details.occasion if turn < 0 else f"{details.occasion}.{turn}",
            number=numbers["number"].item(at) or None,
            samples=tuple(samples),
            counters=dict(zip(details.counters, counts, strict=True)),
            **{name: numbers[name].item(at) for name in _NUMBERS},
            **dict(zip(_SHARED, details, strict=False)),
        )


def grouped(groups: NDArray[Any], *within: NDArray[Any]) -> tuple[Indices, list[slice]]:
    """The stable order by some numbers, and the span in it of group 0, group 1 and so on.

    NumPy sorts narrow numbers in linear time, and so is quicker at this than Arrow.
    """

    def narrow(key: NDArray[Any]) -> NDArray[Any]:
        ends = key.min(initial=0), key.max(initial=0)
        return key.astype(np.result_type(*map(np.min_scalar_type, ends)))

    keys = [*map(narrow, (groups, *within))]
    ends = np.bincount(groups).cumsum().tolist()
    return np.lexsort(keys[::-1]), [slice(*each) for each in pairwise([0, *ends])]


def _split_turn(turn: str | None) -> tuple[str | None, int]:
    """A name that is not OCCASION.NUMBER stays whole, with the number -1."""
    occasion, _, digits = (turn or "").partition(".")
    numbered = digits.isdecimal() and len(digits) < 10 and str(int(digits)) == digits
    return (occasion, int(digits)) if numbered else (turn, -1)
