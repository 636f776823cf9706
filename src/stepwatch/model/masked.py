"""Private. Records without their secrets, under names that do not depend on any secret."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from stepwatch.masking import Masker, current_masker
from stepwatch.masking.known import secrets_in, secrets_of
from stepwatch.masking.shapes import MASK, is_secret
from stepwatch.model.records import (
    Attempt,
    Batch,
    Benchmark,
    Environment,
    Failure,
    Lock,
    Revision,
    Round,
    Row,
)

_T = TypeVar("_T")
_Record = TypeVar("_Record", bound=msgspec.Struct)

# Other records, files or the probe go by what these fields hold, and none of it is free text.
_KEYS = frozenset(
    {
        *("id", "revision", "lock", "locks", "suite", "inputs", "search", "bisection", "abandoned"),
        *("name", "version", "machine", "project", "benchmark", "benchmarks", "setup_cache_key"),
        *("span", "candidates", "tips", "split", "thread", "seen_between", "report", "culprit"),
        "commits",
    }
)
_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\^|?*\x00-\x1f]')
_OF_A_ROUND = ("env", "row", "skipped", "failure", "counters")


def secrets_of_environment(environment: Environment) -> Iterator[str]:
    yield from secrets_of(environment.variables)
    for key, version in environment.requirements.items():
        yield from secrets_in(f"{key} {version}")


def in_a_name(text: str) -> str:
    """As asv makes it fit for a file's name."""
    return _NOT_IN_FILE_NAMES.sub("_", text)


def _numbered(raw: Sequence[str], masked: Sequence[str], form: str) -> list[str]:
    """Those that only their secrets told apart get numbers, from the second on."""
    seen: Counter[str] = Counter()
    names = {}
    for own, name in dict(zip(raw, masked, strict=True)).items():
        seen[name] += 1
        names[own] = form.format(name, seen[name]) if seen[name] > 1 else name
    return [names[own] for own in raw]


class RecordMasker:
    """Other records name environments and rows, so it learns their new names beforehand."""

    def __init__(
        self,
        masker: Masker,
        matrices: Iterable[Sequence[Environment]] = (),
        benchmarks: Iterable[Benchmark] = (),
    ) -> None:
        """Each of `matrices` has environments that were in use at the same time."""
        self._masker, self.text = masker, masker.text
        self.row = lru_cache(maxsize=None)(self._row)
        self._envs: dict[str, str] = {}
        for cells in sorted(matrices, key=len):
            names = {each.name: self._name_of(each) for each in cells}
            raw = [name for name, shown in names.items() if shown != name]
            shown = _numbered(raw, [names[name] for name in raw], "{}-{}")
            self._envs |= names | dict(zip(raw, shown, strict=True))
        self._params = {
            (benchmark.name, axis, raw): shown
            for benchmark in benchmarks
            for axis, pair in enumerate(zip(benchmark.params, self._axes(benchmark), strict=True))
            for raw, shown in zip(*pair, strict=True)
            if raw != shown
        }

    def env(self, name: str) -> str:
        return self._envs.get(name, name)

    def param(self, benchmark: str, axis: int, value: str) -> str:
        return self._params.get((benchmark, axis, value)) or self.text(value)

    def _flags(self, words: Sequence[str]) -> tuple[str, ...]:
        """A word of a command line may be the value of the flag before it."""
        names = (each if each.startswith("--") else "" for each in ("", *words))
        return tuple(map(self._masker.value, names, words))

    def record(self, value: _T) -> _T:
        """Mask any record or JSON value. One that holds no secret is returned itself."""
        masked: _T = self._masked(value)
        return masked

    def _masked(self, value: Any) -> Any:
        match value:
            case str():
                return self.text(value)
            case None | int() | float() | Lock():
                return value
            case Round():
                return _with(value, **self._fields(value, _OF_A_ROUND))
            case Attempt():
                return _with(value, **self._fields(value, ("env", "failures")))
            case Revision():
                return _with(value, subject=self.text(value.subject))
            case Failure():
                return _masked_failure(self._masker, value)
            case Batch():
                return _with(value, given=self._flags(value.given))
            case Row():
                return self.row(value)
            case Environment():
                return self._environment(value)
            case Benchmark():
                return self._benchmark(value)
            case msgspec.Struct():
                return _with(value, **self._fields(value, value.__struct_fields__))
            case dict():
                changed: Any = {
                    self._masked(key): self._masked(each) for key, each in value.items()
                }
            case tuple() if names := getattr(value, "_fields", None):
                changed = type(value)(*map(self._field, names, value))
            case tuple() | list():
                changed = type(value)(map(self._masked, value))
            case _:
                return value
        return value if changed == value else changed

    def _fields(self, record: msgspec.Struct, names: Iterable[str]) -> dict[str, Any]:
        found = ((name, getattr(record, name)) for name in names)
        return {name: self._field(name, each) for name, each in found if each}

    def _field(self, name: str, value: Any) -> Any:
        if name == "env" and isinstance(value, str):
            return self.env(value)
        first = value[0] if isinstance(value, tuple) and value else value
        is_key = name in _KEYS and not isinstance(first, msgspec.Struct)
        return value if is_key else self._masked(value)

    def _row(self, row: Row) -> Row:
        params = tuple(self.param(row.benchmark, *each) for each in enumerate(row.params))
        return row if params == row.params else row._replace(params=params)

    def _axes(self, benchmark: Benchmark) -> Iterator[tuple[str, ...]]:
        names = iter(benchmark.param_names)
        for axis in benchmark.params:
            name = next(names, "")
            shown = [self._named_param(name, each) for each in axis]
            yield tuple(_numbered(axis, shown, "{} ({})"))

    def _named_param(self, name: str, text: str) -> str:
        inner = text[1:-1]
        is_whole = text[:1] == text[-1:] == "'" and is_secret(name, inner)
        return repr(MASK) if is_whole else self.text(text)

    def _benchmark(self, benchmark: Benchmark) -> Benchmark:
        axes, entry = tuple(self._axes(benchmark)), self._masked(benchmark.asv)
        if axes != benchmark.params and "params" in entry:
            entry = entry | {"params": [*map(list, axes)]}
        expected = self._masked(benchmark.expected_failure)
        return _with(benchmark, params=axes, asv=entry, expected_failure=expected)

    def _environment(self, environment: Environment) -> Environment:
        return _with(
            environment,
            name=self._envs.get(environment.name) or self._name_of(environment),
            requirements=self._masked(environment.requirements),
            variables=self._variables(environment.variables),
            build_variables=self._variables(environment.build_variables),
        )

    def _variables(self, variables: dict[str, str]) -> dict[str, str]:
        return {name: self._masker.value(name, value) for name, value in variables.items()}

    def _name_of(self, environment: Environment) -> str:
        """asv joins each key with its value."""
        name, requirements = environment.name, environment.requirements.items()
        parts = [(key + each, self.text(key) + self.text(each)) for key, each in requirements]
        for key, shown in self._variables(environment.variables).items():
            parts.append((key + environment.variables[key], key + shown))
        for raw, shown in parts:
            name = name.replace(in_a_name(raw), in_a_name(shown))
        return name if parts else self.env(name)


def masked_record(value: _T) -> _T:
    return RecordMasker(current_masker()).record(value)


@lru_cache(maxsize=4096)
def _masked_failure(masker: Masker, failure: Failure) -> Failure:
    mask = masker.around(failure.message, failure.output).text
    return _with(failure, message=mask(failure.message), output=mask(failure.output))


def _with(record: _Record, **fields: object) -> _Record:
    changed = {name: each for name, each in fields.items() if each != getattr(record, name)}
    return replace(record, **changed) if changed else record
