"""Says how much of a change a comparison has covered."""

from collections.abc import Iterable, Iterator

from stepwatch.report import wording

_FUNCTIONS_SHOWN = 10


def extent(covered: int, edited: int) -> str:
    """Return a phrase such as "2 of 5 edited functions", which is empty if none was edited."""
    return f"{covered:,} of {wording.counted(edited, 'edited function')}" if edited else ""


def not_run_heading(count: int, unseen_rows: int) -> str:
    which = "this edited function" if count == 1 else f"these {count:,} edited functions"
    if unseen_rows:
        rows = wording.counted(unseen_rows, "benchmark")
        return f"No benchmark was seen to run {which}, though {rows} could not be watched in full:"
    return f"No benchmark ran {which}, so a slowdown there would not show:"


def not_run_lines(functions: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield a line for each of the first functions, which are given with their files."""
    listed = [*functions]
    yield from (f"{function}  in {file}" for file, function in listed[:_FUNCTIONS_SHOWN])
    if more := listed[_FUNCTIONS_SHOWN:]:
        yield f"and {len(more):,} more"
