"""Build a pull request comment from the JSON of `compare`, which is untrusted.

Only the keys below are read. Numbers are formatted here, and every string goes in a code span.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import msgspec

from stepwatch.errors import UsageError
from stepwatch.measure.row_comparison import Judgement
from stepwatch.model.culprits import Explanation, Lines, RankWork, Suspect
from stepwatch.model.records import VALUE, Failure, counter_unit
from stepwatch.report import coverage, wording
from stepwatch.report.compare_wording import ALL_SHOWN, UNTIMED, relation, verdict_names
from stepwatch.report.explanation import details
from stepwatch.report.formats.compare_markdown import COLUMNS
from stepwatch.report.formats.gfm import block, code, fitted, folded, table
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.stats.pairs import Difference
from stepwatch.store.masking import Declared, StoreMasker

_TABLE_LIMIT = 20_000
_LARGEST_RATIO = 1e9
_UNITS = {"seconds": r"time(raw)?_|Time", "bytes": r"(peak)?mem_|(Peak)?Mem"}


class _Explained(msgspec.Struct):
    unit: Literal["seconds", "bytes"] = "seconds"
    whole: float | None = None
    steps: int = 0


class _Row(msgspec.Struct):
    benchmark: str
    verdict: Judgement
    params: dict[str, str] = {}
    env: str = ""
    metric: str = VALUE
    judged: bool = False
    detectable: float | None = None
    ratio: float | None = None
    interval: tuple[float | None, float | None] | None = None
    levels: tuple[float | None, float | None] = (None, None)
    exponents: tuple[float, float] | None = None
    failure: Failure | None = None
    explanation: tuple[Suspect, ...] = ()
    explained: _Explained | None = None
    unseen: tuple[str, ...] = ()
    lines: Lines | None = None
    ranks: tuple[RankWork, ...] = ()

    @property
    def why(self) -> Explanation:
        said = self.explained or _Explained()
        found = Explanation(self.explanation, unit=said.unit, whole=said.whole, unseen=self.unseen)
        return msgspec.structs.replace(found, lines=self.lines, steps=said.steps, ranks=self.ranks)

    @property
    def unit(self) -> str:
        """The unit, inferred from the benchmark's name as asv does."""
        if self.metric != VALUE:
            return counter_unit(self.metric)
        name = self.benchmark.rpartition(".")[2]
        return next((unit for unit, start in _UNITS.items() if re.match(start, name)), "unit")

    def label(self, with_env: bool) -> str:
        params = f"({', '.join(self.params.values())})" if self.params else ""
        return self.benchmark + params + (f" in {self.env}" if with_env else "")


class _Function(msgspec.Struct):
    file: str
    function: str


_Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class CompareReport(msgspec.Struct):
    format: Literal[1]
    verdict: Judgement
    before: Annotated[str, msgspec.Meta(min_length=1)]
    after: Annotated[str, msgspec.Meta(min_length=1)]
    rows: list[_Row]
    metric: str = VALUE
    skipped: list[msgspec.Raw] = []
    edited_functions: _Count = 0
    covered_functions: _Count = 0
    not_run: list[_Function] = []
    unseen_rows: _Count = 0
    notes: list[str] = []


def parse_report(content: bytes, name: str) -> CompareReport:
    try:
        report = msgspec.json.decode(content, type=CompareReport)
    except (ValueError, RecursionError) as error:
        # The decoder's message quotes the file, which could inject commands into the job's log.
        where = re.search(r" - at `(\$[\w.\[\]]*)`$", str(error))
        raise UsageError(
            f"{name} is no report of `compare`{f' (see {where[1]})' if where else ''}. "
            "Pass the output of `stepwatch compare --json`."
        ) from None
    return StoreMasker(Declared()).record(report)


def report_as_comment(report: CompareReport, head: str, limit: int) -> str:
    """Render a report. `head` is the pull request's commit according to GitHub."""
    return fitted(_parts(report, head), limit)


def _parts(report: CompareReport, head: str) -> Iterator[str]:
    before, after = (code(_short(name)) for name in (report.before, report.after))

    def is_judged(row: _Row) -> bool:
        return row.judged or row.metric in (report.metric, GROWTH)

    rows = [*filter(is_judged, report.rows)]
    names = verdict_names((row.verdict, row.unit) for row in rows)
    extent = coverage.extent(report.covered_functions, report.edited_functions)
    covers = f" (covers {extent})" if extent else ""
    how = relation(report.verdict, names) if rows or report.verdict != "same" else UNTIMED
    yield f"### {after} {how} {before}{covers}"
    counts = Counter(names[row.verdict] for row in rows)
    counts["skipped"] = len(report.skipped)
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    source = f"As reported by the job of this pull request, at {code(head[:10])}."
    yield f"{tally or 'Nothing measured'}. {source}"

    several = len({row.env for row in rows}) > 1
    counters = defaultdict(list)
    for row in report.rows:
        old, new = row.levels
        if not is_judged(row) and old is not None and new is not None:
            counters[row.label(True)].append(wording.counter_moved(row.metric, old, new))
    # A counter's words are joined once, however many rows claim the same name.
    moved = {label: code("; ".join(words)) for label, words in counters.items()}

    def table_of(chosen: Sequence[_Row]) -> str:
        cells = [
            [code(row.label(several)), _result(row), _levels(row), moved.get(row.label(True), "")]
            for row in chosen
        ]
        return table(COLUMNS, cells, _TABLE_LIMIT)

    level = [row for row in rows if row.verdict == "same"]
    undecided = [row for row in rows if row.verdict == "inconclusive"] * (len(rows) > ALL_SHOWN)
    hidden = {*map(id, level), *map(id, undecided)}
    yield table_of([row for row in rows if id(row) not in hidden])
    if report.not_run:
        yield coverage.not_run_heading(len(report.not_run), report.unseen_rows)
        yield block(coverage.not_run_lines((x.file, x.function) for x in report.not_run))
    if report.notes:
        yield block(report.notes)
    for row in (row for row in rows if row.explanation or row.lines):
        lines = (text for text, _ in details(row.why, _short(report.after)))
        yield f"Why {code(row.label(several))} changed:\n\n{block(lines)}"
    if undecided:
        yield folded(f"{len(undecided):,} inconclusive", table_of(undecided))
    if level:
        yield folded(f"{len(level):,} the same", table_of(level))


def _short(name: str) -> str:
    return name[:10] if re.fullmatch(r"[0-9a-f]{40,64}", name) else name[:60]


def _result(row: _Row) -> str:
    if row.failure:
        verb = "works again; it failed" if row.verdict == "faster" else "fails"
        words = code(wording.failure_in_words(verb, row.failure))
    elif row.exponents:
        words = wording.growth_in_words(*row.exponents)
    elif row.verdict == "same":
        words = wording.sameness(row.ratio)
    elif row.verdict == "inconclusive":
        is_sane = row.detectable and 1 < row.detectable < _LARGEST_RATIO
        words = wording.undecided(_size(row), row.detectable if is_sane else None)
    else:
        words = _size(row) or row.verdict
    return f"**{words}**" if row.verdict == "slower" else words


def _size(row: _Row) -> str:
    ratio, low, high = (
        each if each and 1 / _LARGEST_RATIO < each < _LARGEST_RATIO else None
        for each in (row.ratio, *(row.interval or (None, None)))
    )
    if ratio is None or abs(size := math.log(ratio)) <= 1e-4:
        return ""
    interval = (low, high) if low and high else None
    difference = Difference("higher" if size > 0 else "lower", ratio, interval, size, 0, 0)
    return wording.size_in_words(difference, row.unit == "seconds")


def _levels(row: _Row) -> str:
    before, after = row.levels
    if row.exponents or before is None or after is None:
        return ""
    if row.metric != VALUE:
        return code(wording.counter_moved(row.metric, before, after))
    return code(wording.from_to(before, after, row.unit))
