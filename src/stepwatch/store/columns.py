"""Many rounds as a few arrays. Any of them can be had back as a `Round`."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Failure, Launch, Method, Round, Row
from stepwatch.stats.robust import Values

_Key = TypeVar("_Key", bound=Hashable)
Indices = NDArray[np.intp]

_CODED = ("place", "row", "details", "occasion")
"""Fields that hold a position in one of the `Legend`'s lists."""
_COPIED = {"started": "<i8", "index": "<i4"} | dict.fromkeys(
    ("duration", "sampling", "counting"), "<f8"
)
_FIELDS = np.dtype(
    [*((name, "<i4") for name in (*_CODED, "turn", "samples")), ("number", "<i8"), *_COPIED.items()]
)


class Place(NamedTuple):
    env: str
    revision: str


class Details(NamedTuple):
    """The fields in which few rounds differ."""

    launch: Launch | None
    lock: str | None
    method: Method | None
    load: str | None
    anchor: bool
    skipped: str | None
    failure: Failure | None
    others_on_gpu: int
    counters: tuple[str, ...]


class Legend(NamedTuple):
    places: list[Place]
    rows: list[Row]
    details: list[Details]
    occasions: list[str | None]
    """A turn's name without the number at its end."""


@dataclass(frozen=True, eq=False)
class RoundColumns:
    legend: Legend
    fields: NDArray[np.void]
    """A record for each round. Its `samples` is their count."""
    samples: Values
    counts: Values
    """The values of the counters, round after round, as the samples are."""

    @classmethod
    def of(cls, rounds: Sequence[Round]) -> Self:
        def each(*names: str) -> Iterable[Any]:
            return map(attrgetter(*names), rounds)

        fields = np.empty(len(rounds), _FIELDS)
        for name in _COPIED:
            fields[name] = list(each(name))
        fields["number"] = [number or 0 for number in each("number")]
        fields["samples"] = list(map(len, each("samples")))
        fields["place"], places = _coded(each("env", "revision"))
        fields["row"], rows = _coded(each("row"))
        shared = zip(each(*Details._fields[:-1]), map(tuple, each("counters")), strict=True)
        fields["details"], details = _coded(shared)
        of_round, turns = _coded(each("turn"))
        parts = [_split_turn(turn) for turn in turns]
        of_turn, occasions = _coded(occasion for occasion, _ in parts)
        fields["occasion"] = of_turn[of_round]
        fields["turn"] = np.array([number for _, number in parts], np.int32)[of_round]
        described = [Details._make((*rest, counters)) for rest, counters in details]
        return cls(
            Legend(list(map(Place._make, places)), rows, described, occasions),
            fields,
            np.fromiter(chain.from_iterable(each("samples")), np.float64),
            np.fromiter(chain.from_iterable(map(dict.values, each("counters"))), np.float64),
        )

    @classmethod
    def joined(cls, parts: Iterable["RoundColumns"], wanted: Callable[[Place], bool]) -> Self:
        """The rounds at the wanted places. Only one part at a time need be in memory."""
        codes: list[dict[Any, int]] = [{} for _ in _CODED]
        fields, samples, counts = bytearray(), bytearray(), bytearray()
        for part in parts:
            kept = np.array([*map(wanted, part.legend.places)], bool)[part.fields["place"]]
            own = part.fields.compress(kept)
            lists: Sequence[Sequence[Any]] = part.legend
            for name, known, keys in zip(_CODED, codes, lists, strict=True):
                new = [known.setdefault(key, len(known)) for key in keys]
                own[name] = np.array(new, np.int32)[own[name]]
            fields += own.tobytes()
            samples += part.samples[kept.repeat(part.fields["samples"])].tobytes()
            counts += part.counts[kept.repeat(np.diff(part.count_starts))].tobytes()
        return cls._from_buffers(Legend._make(map(list, codes)), fields, samples, counts)

    def to_bytes(self) -> bytes:
        arrays = self.fields, self.samples, self.counts
        return msgspec.msgpack.encode((self.legend, *(each.tobytes() for each in arrays)))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls._from_buffers(*_DECODER.decode(content))

    @classmethod
    def _from_buffers(cls, legend: Legend, *buffers: bytes | bytearray) -> Self:
        fields, samples, counts = buffers
        return cls(legend, np.frombuffer(fields, _FIELDS), *map(np.frombuffer, (samples, counts)))

    @cached_property
    def sample_starts(self) -> Indices:
        """One more than there are rounds, as with `count_starts`."""
        return _starts(self.fields["samples"])

    @cached_property
    def count_starts(self) -> Indices:
        widths = np.array([len(each.counters) for each in self.legend.details], np.int32)
        return _starts(widths[self.fields["details"]])

    def detail(self, name: str) -> NDArray[np.int32]:
        """For each entry of `legend.details`, a code that is zero where the field is not set."""
        if name not in self._lookups:
            values = (getattr(each, name) or None for each in self.legend.details)
            self._lookups[name] = _coded([None, *values])[0][1:]
        return self._lookups[name]

    def detail_is(self, name: str, value: object) -> NDArray[np.bool_]:
        """For each entry of `legend.details`."""
        if (name, value) not in self._lookups:
            found = [getattr(each, name) == value for each in self.legend.details]
            self._lookups[name, value] = np.array(found, bool)
        return self._lookups[name, value]

    def counter(self, name: str, rounds: Indices) -> Values:
        """NaN for the rounds that lack it."""
        if ("counters", name) not in self._lookups:
            names = (each.counters for each in self.legend.details)
            slots = [each.index(name) if name in each else -1 for each in names]
            self._lookups["counters", name] = np.array(slots, np.intp)
        slot = self._lookups["counters", name][self.fields["details"][rounds]]
        values, known = np.full(len(rounds), np.nan), slot >= 0
        values[known] = self.counts[self.count_starts[rounds[known]] + slot[known]]
        return values

    def samples_of(self, rounds: Indices, lengths: Indices | None = None) -> Values:
        """Round after round: all that each has, or its first few."""
        lengths = self.fields["samples"][rounds] if lengths is None else lengths
        shifts = self.sample_starts[rounds] - _starts(lengths)[:-1]
        positions: Indices = np.arange(lengths.sum()) + shifts.repeat(lengths)
        return self.samples[positions]

    def round(self, at: int) -> Round:
        place, row, details, occasion, turn, length, number, *copied = self.fields[at].item()
        (env, revision), own = self.legend.places[place], self.legend.details[details]
        name = self.legend.occasions[occasion]
        first, counted = self.sample_starts.item(at), self.count_starts.item(at)
        counts = self.counts[counted : counted + len(own.counters)].tolist()
        return Round(
            revision,
            env,
            self.legend.rows[row],
            turn=name if turn < 0 else f"{name}.{turn}",
            number=number or None,
            samples=tuple(self.samples[first : first + length].tolist()),
            counters=dict(zip(own.counters, counts, strict=True)),
            **dict(zip((*_COPIED, *own._fields[:-1]), (*copied, *own[:-1]), strict=True)),
        )

    @cached_property
    def _lookups(self) -> dict[object, NDArray[Any]]:
        return {}


_DECODER = msgspec.msgpack.Decoder(tuple[Legend, bytes, bytes, bytes])


def _coded(keys: Iterable[_Key]) -> tuple[NDArray[np.int32], list[_Key]]:
    """Each key's position among the distinct ones, and those."""
    known: dict[_Key, int] = {}
    return np.array([known.setdefault(key, len(known)) for key in keys], np.int32), list(known)


def _split_turn(turn: str | None) -> tuple[str | None, int]:
    """A name that is not OCCASION.NUMBER stays whole, with the number -1."""
    occasion, _, digits = (turn or "").partition(".")
    numbered = digits.isdecimal() and len(digits) < 10 and str(int(digits)) == digits
    return (occasion, int(digits)) if numbered else (turn, -1)


def _starts(lengths: NDArray[Any]) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=starts[1:])
    return starts
