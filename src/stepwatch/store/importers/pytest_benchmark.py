"""Read what pytest-benchmark writes with `--benchmark-json` or `--benchmark-save`."""

import re
from typing import Annotated, Any

import msgspec

from stepwatch.model.records import Environment, Revision
from stepwatch.store.importers.node_ids import value_of_test
from stepwatch.store.importers.records import NO_COMMIT, FileHistory, Run, decoded_as, moment_of
from stepwatch.store.limits import LARGEST_VALUE

_NO_COMMIT = (None, "", "unversioned", "unknown")
# These hosts last for one job. Under their own names, no series would get a second value.
_POOLS = {
    "github-actions": r"fv-az\d+-\d+|(runner|pkr)vm\w+",
    "gitlab": r"runner-.+-project-\d+-concurrent-\d+.*",
    "container": r"[0-9a-f]{12}",
}


class _Stats(msgspec.Struct):
    median: Annotated[float, msgspec.Meta(ge=0, le=LARGEST_VALUE)]
    """Seconds for one call. It is there with or without the raw `data`."""


class _Test(msgspec.Struct):
    fullname: Annotated[str, msgspec.Meta(min_length=1)]
    stats: _Stats


class _Commit(msgspec.Struct):
    id: str | None = None
    time: str | None = None
    author_time: str | None = None
    dirty: bool = False
    project: str | None = None


class _Machine(msgspec.Struct):
    node: str = ""
    machine: str = ""
    system: str = ""
    release: str = ""
    python_implementation: str = ""
    python_version: str = ""
    cpu: dict[str, Any] | str | None = None


class _File(msgspec.Struct):
    benchmarks: list[_Test]
    datetime: str
    commit_info: _Commit | None = None
    machine_info: _Machine | None = None


def read_pytest_benchmark(document: dict[str, Any], commit: str | None) -> FileHistory:
    """`commit` stands in where the file names none."""
    file = decoded_as(_File, document, "pytest-benchmark")
    source, machine = file.commit_info or _Commit(), file.machine_info or _Machine()
    measured = moment_of(file.datetime)
    revision = _revision(source, commit, measured)
    environment = _environment(machine, source.dirty)
    values = [
        value_of_test(test.fullname, test.stats.median, revision.id, environment.name, measured)
        for test in file.benchmarks
    ]
    apart = f"It measured uncommitted changes, so it is kept apart, in {environment.name}."
    return FileHistory(
        "pytest-benchmark",
        source.project or "",
        {revision.id: revision},
        {environment.name: environment},
        [Run(_machine_name(machine), _fingerprint(machine), values)],
        [apart] if source.dirty else [],
    )


def _revision(source: _Commit, given: str | None, measured: int) -> Revision:
    if not (name := given if source.id in _NO_COMMIT else source.id):
        raise ValueError(f"it {NO_COMMIT}")
    date = moment_of(source.time) if source.time else measured
    return Revision(name, date, moment_of(source.author_time) if source.author_time else None)


def _machine_name(machine: _Machine) -> str:
    for pool, hosts in _POOLS.items():
        if re.fullmatch(hosts, machine.node):
            return "-".join(filter(None, [pool, machine.system, machine.machine])).lower()
    return machine.node or "pytest-benchmark"


def _environment(machine: _Machine, dirty: bool) -> Environment:
    python = ".".join(re.findall(r"\d+", machine.python_version)[:2])
    kind = "pypy" if machine.python_implementation == "PyPy" else "py"
    parts = ["pytest", python and f"{kind}{python}", "dirty" if dirty else ""]
    return Environment("-".join(filter(None, parts)), python)


def _fingerprint(machine: _Machine) -> dict[str, str]:
    cpu = machine.cpu if isinstance(machine.cpu, dict) else {"brand": machine.cpu}
    details = {
        "host": machine.node,
        "arch": machine.machine,
        "os": f"{machine.system} {machine.release}".strip(),
        "cpu": cpu.get("brand_raw") or cpu.get("brand"),
        "num_cpu": cpu.get("count"),
    }
    return {key: str(text) for key, text in details.items() if text}
