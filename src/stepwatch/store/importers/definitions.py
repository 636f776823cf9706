"""The benchmarks that an import declares, and those that it leaves as the store has them."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from stepwatch.model.records import Benchmark, Row
from stepwatch.store.history import History
from stepwatch.store.importers.records import Definition, Value
from stepwatch.store.importers.units import is_rate
from stepwatch.store.in_force import units_by_version

_IMPORTED = "imported"
"""A key of the benchmark's entry in benchmarks.json, which asv ignores."""


def is_imported(benchmark: Benchmark) -> bool:
    return bool(benchmark.asv.get(_IMPORTED))


class Declarations:
    """The benchmarks that one file adds to. A unit that is not the store's raises ValueError."""

    def __init__(self, values: Iterable[Value], history: History) -> None:
        self._history = history
        rows: dict[Definition, dict[tuple[str, ...], None]] = defaultdict(dict)
        for value in sorted(values, key=lambda value: value.measured):
            rows[value.definition][value.params] = None
        self.benchmarks = {each: self._benchmark(each, params) for each, params in rows.items()}
        self.guessed = [
            each.name for each in rows if each.higher_is_better is None and not self._stored(each)
        ]
        """The benchmarks whose direction neither the file nor the store gives."""
        current = (each.values() for each in history.benchmarks.values())
        units = units_by_version(chain(*history.suites.values(), *current))
        for each in (each for each in rows if each.unit not in units.get(each[:2], [each.unit])):
            stored = " and ".join(sorted(units[each[:2]]))
            raise ValueError(f"it has {each.name} in {each.unit}, and the store has it in {stored}")
        for each in rows:
            units[each[:2]].add(each.unit)
        self.ambiguous = any(len(units[each[:2]]) > 1 for each in rows)
        """Whether a version has several units, which only attempts can tell apart."""

    def is_needed(self, definition: Definition) -> bool:
        """A suite's own description knows more than an import does, and must not be displaced."""
        stored, ours = self._stored(definition), self.benchmarks[definition]
        if not stored or is_imported(stored):
            return True
        return stored.version != ours.version and _meaning(stored) != _meaning(ours)

    def _stored(self, definition: Definition) -> Benchmark | None:
        known = definition.name in self._history.benchmarks
        return self._history.benchmark_of(Row(*definition[:2], ())) if known else None

    def _benchmark(self, definition: Definition, rows: Iterable[tuple[str, ...]]) -> Benchmark:
        name, version, unit, names, higher, size = definition
        stored = self._stored(definition)
        if higher is None:
            higher = stored.higher_is_better if stored else is_rate(unit)
        axes = [*zip(*(params for params in rows if len(params) == len(names)), strict=True)]
        if stored and (stored.version, stored.unit) == (version, unit):
            if not is_imported(stored):
                return stored
            size = size or stored.size_param
            if len(stored.params) == len(axes):
                axes = [(*chain(*both),) for both in zip(stored.params, axes, strict=True)]
        params = tuple((*dict.fromkeys(axis),) for axis in axes)
        kind = "time" if unit == "seconds" else "track"
        entry = {"name": name, "version": version or None, "type": kind, "unit": unit, "code": ""}
        described = {"params": params, "param_names": names, "higher_is_better": higher}
        asv = {**entry, **described, "size_param": size, _IMPORTED: True}
        return Benchmark(name, version, kind, unit, params, names, higher, size_param=size, asv=asv)


def _meaning(benchmark: Benchmark) -> tuple[object, ...]:
    return benchmark.unit, benchmark.higher_is_better, benchmark.param_names, benchmark.size_param
