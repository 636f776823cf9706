"""Which of the functions that a change edits were run by the rows of a comparison."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stepwatch.measure.replies import clean
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.model.footprints import Edit, joined
from stepwatch.sources.edits.revisions import Edits


@dataclass(frozen=True)
class Coverage:
    edited: Sequence[Edit]
    covered: Sequence[Edit]
    """Those that a row ran which was measured."""
    not_run: Sequence[Edit]
    """Those that no row was seen to run, measured or not."""
    unseen_rows: int
    """How many rows were not watched, or only in part, and so may have run any."""


def coverage_of(
    edits: Edits, modules: Collection[str], comparisons: Sequence[RowComparison]
) -> Coverage:
    rows = {each: each.footprints[1] for each in comparisons if each.skipped is None}
    used = joined(filter(None, rows.values()))
    measured = joined(found for each, found in rows.items() if found and each.difference)
    edited = [each for each in edits.of_project(modules, used) if each.kind == "function"]
    not_run = (each for each in edited if not used.calls_of(each))
    return Coverage(
        edited,
        [each for each in edited if measured.calls_of(each)],
        [each._replace(file=clean(each.file), function=clean(each.function)) for each in not_run],
        sum(found is None or found.partial for each, found in rows.items() if not each.failures[1]),
    )
