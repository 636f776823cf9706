"""Read the history that github-action-benchmark keeps in `data.js`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import msgspec

from stepwatch.model.records import Environment, Moment, Revision
from stepwatch.store.asv.asv_files import in_milliseconds
from stepwatch.store.importers.node_ids import split_node_id
from stepwatch.store.importers.records import Definition, FileHistory, Run, Value, moment_of
from stepwatch.store.importers.units import converted
from stepwatch.store.limits import LARGEST_VALUE

MACHINE = "github-actions"

# Every other tool goes by its unit. The action has one direction for each tool, which is wrong for
# JMH's ops/s and Go's MB/s.
_HIGHER_IS_BETTER = {"customBiggerIsBetter": True, "customSmallerIsBetter": False}
_PULL_REQUEST = re.compile(r"/pull/\d+/commits/")
_NOT_IN_A_FILE_NAME = re.compile(r'[/\\"<>:|?*\x00-\x1f]')


class _Bench(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    value: float | None
    unit: str | None = None


class _Commit(msgspec.Struct):
    id: str
    timestamp: str | None = None
    message: str = ""
    url: str = ""


class _Entry(msgspec.Struct):
    commit: _Commit
    date: Moment
    benches: list[_Bench]
    tool: str = ""

    @property
    def is_pull_request(self) -> bool:
        return bool(_PULL_REQUEST.search(self.commit.url))


class _File(msgspec.Struct, rename="camel"):
    entries: dict[str, Any]
    repo_url: str = ""


def read_action_data(document: dict[str, Any]) -> FileHistory:
    """Each suite is an environment, since its jobs ran apart from the others'."""
    file = msgspec.convert(document, _File)
    history = FileHistory("github-action-benchmark", file.repo_url.rstrip("/").rpartition("/")[2])
    pull_requests = blanks = 0
    for suite, listed in file.entries.items():
        env = _NOT_IN_A_FILE_NAME.sub("_", suite)
        if env in history.environments:
            raise ValueError(f"two of its suites would both be named {env!r}")
        history.environments[env] = Environment(env, "")
        try:
            # Not strict, since the custom tools pass on numbers that are written as text.
            for entry in msgspec.convert(listed, list[_Entry], strict=False):
                history.revisions.setdefault(entry.commit.id, _revision(entry))
                values, left_out = _values(entry, env)
                history.runs.append(Run(MACHINE, {}, values))
                pull_requests += entry.is_pull_request
                blanks += left_out
        except ValueError as error:
            raise ValueError(f"in its suite {suite!r}: {error}") from None
    if blanks:
        history.notes.append(f"Results that are no usable number are left out: {blanks:,}.")
    if pull_requests:
        history.notes.append(
            f"Pull requests made {pull_requests:,} of its {len(history.runs):,} runs. "
            "With a clone (--repo PATH), `detect` and `publish` keep them off the branch's line."
        )
    return history


def _revision(entry: _Entry) -> Revision:
    commit, date = entry.commit, in_milliseconds(entry.date)
    # A pull request's `timestamp` is when its repository was last updated, whatever the commit.
    if commit.timestamp and not entry.is_pull_request:
        date = moment_of(commit.timestamp)
    return Revision(commit.id, date, subject=commit.message.partition("\n")[0].strip())


def _values(entry: _Entry, env: str) -> tuple[list[Value], int]:
    """With how many were left out. A name that repeats, as with Go's -count, gives samples."""
    samples: dict[tuple[Definition, tuple[str, ...]], list[float]] = defaultdict(list)
    left_out = 0
    for bench in _go_metrics(entry.benches) if entry.tool == "go" else entry.benches:
        unit = bench.unit or ""
        if entry.tool == "benchmarkluau":  # The action leaves the value's first digit in the unit.
            unit = unit.lstrip("0123456789")
        number = math.nan if bench.value is None else bench.value
        value, unit, higher = converted(number, unit, _HIGHER_IS_BETTER.get(entry.tool))
        name, params = split_node_id(bench.name) if entry.tool == "pytest" else (bench.name, {})
        if abs(value) <= LARGEST_VALUE:
            definition = Definition.unversioned(name, unit, (*params,), higher)
            samples[definition, (*params.values(),)].append(value)
        else:
            left_out += 1
    place = entry.commit.id, env, in_milliseconds(entry.date)
    values = [Value(row[0], row[1], *place, (*own,), {}) for row, own in samples.items()]
    return values, left_out


def _go_metrics(benches: Sequence[_Bench]) -> Iterator[_Bench]:
    """A line with several metrics has all but the first in its unit: `ns/op  64 B/op`.

    Since version 1.18 the action also repeats each as `NAME - UNIT`.
    """
    repeats: set[str] = set()
    for bench in benches:
        first, *rest = (bench.unit or "").split() or [""]
        if bench.name not in repeats:
            yield _Bench(bench.name, bench.value, first)
        for value, unit in zip(rest[::2], rest[1::2], strict=False):
            yield _Bench(f"{bench.name} - {unit}", float(value), unit)
            repeats |= {f"{bench.name} - {unit}", f"{bench.name} - {first}"}
