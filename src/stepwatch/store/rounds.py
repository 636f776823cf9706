"""Rounds as an Arrow table. Any of them can be had back as a `Round`.

Numbers pass to and from NumPy as buffers. `pyarrow.array` and `to_numpy` would import pandas, which
takes as long as reading half a year of rounds.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache, cached_property
from itertools import chain, islice, pairwise
from operator import attrgetter
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Failure, Launch, Method, Round, Row
from stepwatch.stats.robust import Values

if TYPE_CHECKING:
    from pyarrow import Array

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
    def __init__(self, columns: dict[str, "Array"]) -> None:
        self._columns = columns
        self._entries: dict[str, list[Any]] = {}
        self._lookups: dict[Hashable, NDArray[Any]] = {}

    @classmethod
    def of(cls, rounds: Sequence[Round]) -> Self:
        def each(*names: str) -> list[Any]:
            return [*map(attrgetter(*names), rounds)]

        turns = [*map(cache(_split_turn), each("turn"))]
        details = zip(each(*_SHARED), turns, each("counters"), strict=True)
        return cls(
            {
                **{name: _array(np.array(each(name), kind)) for name, kind in _NUMBERS.items()},
                "number": _array(np.array([x or 0 for x in each("number")], np.int64)),
                "value": _array(np.array([x.value if x.samples else np.nan for x in rounds])),
                "samples": _lists(each("samples")),
                "counts": _lists([x.values() for x in each("counters")]),
                "place": _dictionary(each("env", "revision")),
                "row": _dictionary(each("row")),
                "details": _dictionary((*x, turn[0], (*c,)) for x, turn, c in details),
                "turn": _array(np.array([number for _, number in turns], np.int32)),
            }
        )

    @classmethod
    def joined(cls, parts: Iterable["Rounds"]) -> Self:
        """The parts are read a few at a time, and only one column at a time is held twice."""
        pa = _arrow()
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
        pa = _arrow()
        options = pa.ipc.IpcReadOptions(use_threads=False)  # Workers are forked from this process.
        batch = pa.ipc.open_stream(content, options=options).read_next_batch()
        return cls(dict(zip(batch.schema.names, batch.columns, strict=True)))

    def to_bytes(self) -> bytes:
        pa = _arrow()
        batch, sink = pa.record_batch(self._columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write(batch)
        return bytes(sink.getvalue())

    def at(self, wanted: Callable[[Place], bool]) -> "Rounds":
        if (kept := np.array([*map(wanted, self.entries("place"))], np.bool_)).all():
            return self
        positions = _array(np.flatnonzero(kept[self["place"]]))
        return Rounds({name: column.take(positions) for name, column in self._columns.items()})

    def rewritten(self, name: str, rewrite: Callable[[bytes], bytes]) -> "Rounds":
        """With other entries in one dictionary. Those that become equal are merged."""
        column = self._columns[name]
        if (new := [*map(rewrite, old := column.dictionary.to_pylist())]) == old:
            return self
        return Rounds(self._columns | {name: _dictionary(new, bytes).take(column.indices)})

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A column of numbers. A dictionary gives positions among its `entries`."""
        return self._numbers[name]

    @cached_property
    def _numbers(self) -> dict[str, NDArray[Any]]:
        parts = {name: x.indices if name in DECODERS else x for name, x in self._columns.items()}
        for name in _LISTS:
            parts |= {name: parts[name].values, f"{name}.offsets": parts[name].offsets}
        return {name: np.from_dlpack(part) for name, part in parts.items()}

    def samples(self, positions: Indices) -> Values:
        """Round after round."""
        return np.from_dlpack(self._columns["samples"].take(_array(positions)).values)

    def lengths(self, where: Where = _ALL) -> NDArray[np.int32]:
        """How many samples each round has."""
        offsets = self["samples.offsets"]
        return offsets[1:][where] - offsets[:-1][where]

    def entries(self, name: str) -> list[Any]:
        """Those of a dictionary, decoded. Some may belong to no round."""
        if name not in self._entries:
            self._entries[name] = [*map(DECODERS[name], self._columns[name].dictionary.to_pylist())]
        return self._entries[name]

    def detail(self, name: str, where: Where = _ALL) -> NDArray[np.int32]:
        """A code for one of each round's `Details`. It is zero where that is not set."""
        if name not in self._lookups:
            values = (getattr(each, name) or None for each in self.entries("details"))
            self._lookups[name] = _coded([None, *values])[0][1:]
        return self._lookups[name].take(self["details"][where])

    def detail_is(self, name: str, value: object, where: Where = _ALL) -> Mask:
        if (name, value) not in self._lookups:
            found = [getattr(each, name) == value for each in self.entries("details")]
            self._lookups[name, value] = np.array(found, np.bool_)
        return self._lookups[name, value].take(self["details"][where])

    def counter(self, name: str, where: Indices) -> tuple[Indices, Values]:
        """Which of these rounds have it, and their counts."""
        if ("counters", name) not in self._lookups:
            names = (each.counters for each in self.entries("details"))
            slots = [each.index(name) if name in each else -1 for each in names]
            self._lookups["counters", name] = np.array(slots, np.intp)
        slot = self._lookups["counters", name].take(self["details"][where])
        having = np.flatnonzero(slot >= 0)
        return having, self["counts"][self["counts.offsets"][where[having]] + slot[having]]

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


@cache
def _arrow() -> ModuleType:
    """pyarrow is imported on demand, since commands that read no table must start without it."""
    import pyarrow

    # Arrow's own allocator keeps what is freed, which is a third more memory on a large store.
    pyarrow.set_memory_pool(pyarrow.system_memory_pool())
    module: ModuleType = pyarrow
    return module


def _array(numbers: NDArray[Any]) -> "Array":
    pa = _arrow()
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def _offsets(lists: Sequence[Collection[Any]]) -> "Array":
    return _array(np.cumsum([0, *map(len, lists)], dtype=np.int32))


def _lists(lists: Sequence[Collection[float]]) -> "Array":
    pa = _arrow()
    values = np.fromiter(chain.from_iterable(lists), np.float64)
    return pa.ListArray.from_arrays(_offsets(lists), _array(values))


def _dictionary(
    keys: Iterable[Hashable], encode: Callable[[Any], bytes] = msgspec.json.encode
) -> "Array":
    pa = _arrow()
    codes, distinct = _coded(keys)
    entries = [*map(encode, distinct)]
    buffers = [*_offsets(entries).buffers(), pa.py_buffer(b"".join(entries))]
    dictionary = pa.Array.from_buffers(pa.binary(), len(entries), buffers)
    return pa.DictionaryArray.from_arrays(_array(codes), dictionary)


def _coded(keys: Iterable[Hashable]) -> tuple[NDArray[np.int32], list[Hashable]]:
    """Each key's position among the distinct ones, and those."""
    known: dict[Hashable, int] = {}
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int32), [*known]
