"""Put the lines of an exported CSV back together, as benchmarks, revisions and runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from stepwatch.model.records import VALUE, Environment, Revision
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.store.activity import LONGEST_PAUSE
from stepwatch.store.importers.csv_lines import Line, read_lines
from stepwatch.store.importers.records import Definition, FileHistory, Run, Value

RevisionNamed = Callable[[str, str | None, int], Revision]
"""From a line's `revision`, `package` and `date`."""

_Key = tuple[str, str, str]
"""A benchmark's name, version and unit."""


def read_exported_csv(text: str, revision_named: RevisionNamed) -> FileHistory:
    lines = list(read_lines(text))
    own = _by_cell([line for line in lines if line.metric == VALUE])
    if lines and not own:
        raise ValueError(
            f"no line has the metric {VALUE!r}; the first has {lines[0].metric[:60]!r}"
        )
    counters: dict[object, dict[str, float]] = defaultdict(dict)
    alone = []
    for line in (line for line in lines if line.metric != VALUE):
        if _cell(line) in own:
            counters[_cell(line)][line.metric] = line.value
        else:
            alone.append(line)
    growth = [line for line in alone if line.metric == GROWTH]
    kept = [*own.values()]
    definitions, revisions = _definitions(kept, growth), _revisions(kept, revision_named)
    by_machine: dict[str, list[Value]] = defaultdict(list)
    for cell, line in own.items():
        place = revisions[line.revision, line.package].id, line.env, line.measured
        numbers = (line.value,), counters.get(cell, {})
        by_machine[line.machine].append(
            Value(definitions[_key(line)], line.params, *place, *numbers)
        )
    orphans = len(alone) - len(growth)
    return FileHistory(
        "csv",
        revisions={each.id: each for each in revisions.values()},
        environments={env: Environment(env, "") for env in {line.env for line in kept}},
        runs=[run for each in by_machine.items() for run in _runs(*each)],
        notes=[f"Counters with no line for their value are left out: {orphans:,}."][:orphans],
    )


def _key(line: Line) -> _Key:
    return line.benchmark, line.version, line.unit


def _cell(line: Line) -> tuple[object, ...]:
    row = line.benchmark, line.version, line.params
    return line.machine, line.env, *row, line.revision, line.package, line.measured


def _by_cell(lines: Sequence[Line]) -> dict[object, Line]:
    found: dict[object, Line] = {}
    for line in lines:
        if (first := found.setdefault(_cell(line), line)).value != line.value:
            raise ValueError(f"lines {first.number} and {line.number} give one result two values")
    return found


def _definitions(lines: Sequence[Line], growth: Sequence[Line]) -> dict[_Key, Definition]:
    """Growth is derived anew. Its lines only tell the size: the parameter that they lack."""
    chosen: dict[_Key, Line] = {}
    for line in {(_key(x), x.param_names, x.higher_is_better): x for x in lines}.values():
        first = chosen.setdefault(_key(line), line)
        renamed = _has_names(first) and _has_names(line) and first.param_names != line.param_names
        if renamed or first.higher_is_better != line.higher_is_better:
            what = "parameters" if renamed else "direction"
            raise ValueError(
                f"lines {first.number} and {line.number} disagree on the {what} of {line.benchmark}"
            )
        if _has_names(line):
            chosen[_key(line)] = line
    beside_size = {(line.benchmark, line.version): line.param_names for line in growth}
    definitions = {}
    for key, line in chosen.items():
        others = beside_size.get(key[:2], line.param_names)
        size = next((name for name in line.param_names if name not in others), None)
        definitions[key] = Definition(*key, line.param_names, line.higher_is_better, size)
    return definitions


def _has_names(line: Line) -> bool:
    """An export numbers the parameters of a row that its benchmark's names do not fit."""
    return any(name != f"param{i}" for i, name in enumerate(line.param_names, start=1))


def _revisions(
    lines: Sequence[Line], revision_named: RevisionNamed
) -> dict[tuple[str, str | None], Revision]:
    first: dict[tuple[str, str | None], Line] = {}
    found: dict[tuple[str, str | None], Revision] = {}
    for line in lines:
        if first.setdefault(key := (line.revision, line.package), line) is line:
            try:
                found[key] = revision_named(*key, line.date)
            except ValueError as error:
                raise ValueError(f"line {line.number}: {error}") from None
        elif found[key].package and first[key].date != line.date:
            raise ValueError(
                f"lines {first[key].number} and {line.number} give release {line.revision} two "
                "dates. A spreadsheet may have turned a version such as 1.10 into 1.1"
            )
    # Only the order within each series tells that of commits which share a date.
    order = TopologicalSorter(dict.fromkeys(found, ()))
    for earlier, later in pairwise(lines):
        if earlier.date == later.date and _cell(earlier)[:5] == _cell(later)[:5]:
            order.add((later.revision, later.package), (earlier.revision, earlier.package))
    try:
        return {key: found[key] for key in order.static_order()}
    except CycleError:  # Somebody has sorted the lines.
        return found


def _runs(machine: str, values: list[Value]) -> Iterator[Run]:
    """An export has no batches, so pauses stand in for them, as they do in stock asv's files."""
    values.sort(key=lambda value: value.measured)
    gaps = (later.measured - earlier.measured for earlier, later in pairwise(values))
    starts = [at for at, gap in enumerate(gaps, start=1) if gap > LONGEST_PAUSE]
    for start, end in pairwise([0, *starts, len(values)]):
        yield Run(machine, {}, values[start:end])
