"""`stepwatch growth`: the exponents in a store, and where they lead."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from stepwatch.analysis.growth import Family, families
from stepwatch.analysis.timeline import Timeline
from stepwatch.errors import UsageError
from stepwatch.job_results.growth import FamilyGrowth, GrowthListing
from stepwatch.jobs.detect import Results
from stepwatch.measure.options import Options
from stepwatch.model.records import VALUE, Benchmark, Revision
from stepwatch.stats.growth.exponents import FEWEST_SIZES
from stepwatch.store.series import Series, Table
from stepwatch.verdicts.size_families import flaw_in_sizes

_SIZE = re.compile(r"(.*?)\s*(?:([kmgtp]?)(i?)(b))?", re.IGNORECASE)
_LARGEST_SIZE = 1e24


@dataclass(frozen=True)
class Size:
    amount: float
    in_bytes: bool

    @staticmethod
    def parse(text: str) -> "Size":
        match = _SIZE.fullmatch(text.strip())
        try:
            amount = float(match[1]) if match else math.nan
        except ValueError:
            amount = math.nan
        if match and match[2]:
            amount *= (1024 if match[3] else 1000) ** ("kmgtp".index(match[2].lower()) + 1)
        if not (match and 0 < amount < _LARGEST_SIZE):
            raise UsageError(f"--at {text!r} is no size. Write it as 10000, 1e6, 405GB or 2GiB.")
        return Size(amount, bool(match[4]))

    def in_units_of(self, benchmark: Benchmark) -> float | None:
        if not self.in_bytes:
            return self.amount
        unit = benchmark.size_bytes
        return self.amount / unit if unit and unit > 0 else None


def growth(
    results: Results, revision: str | None, options: Options, metric: str, at: Size | None
) -> GrowthListing:
    """Without a revision, each family is shown at the newest one where it has an exponent."""
    table, timeline = results.read()
    chosen, notes = _chosen_families(table, options)
    _check_metric(chosen, metric)
    named = [_revision_named(revision, timeline)] if revision else []
    number = table.numbers
    listing = GrowthListing(metric, len({each.largest.setting for each in chosen}) > 1, [], notes)
    # Rows that are skipped everywhere, as without a GPU, are only worth a word if all are.
    tried = [f for f in chosen if any(each.points or each.failed.any() for each in f.members)]
    for family in tried or chosen:
        revisions = named or timeline.newest_first(family.largest.setting)
        fits = ((r, family.growth(number[r.id], metric)) for r in revisions if r.id in number)
        found = next(((r, fit) for r, fit in fits if fit), None)
        if found is None:
            notes.append(
                f"{family.label} has fewer than {FEWEST_SIZES} sizes with a value above 0."
            )
            continue
        size = at.in_units_of(family.benchmark) if at else None
        if at and size is None:
            notes.append(f"{family.label} sets no size_bytes. Set it, or give --at a plain number.")
        listing.rows.append(FamilyGrowth(family, *found, size))
    if not listing.rows or (at and not any(row.size for row in listing.rows)):
        raise UsageError(notes[-1])
    return listing


def _chosen_families(table: Table, options: Options) -> tuple[list[Family], list[str]]:
    """With what keeps the other matching benchmarks from having one."""
    selected = {series: None for series in table.all_series() if options.selects(series.row)}
    if not selected:
        raise options.no_match(sorted({series.row.benchmark for series in table.all_series()}))
    flaws = list(dict.fromkeys(filter(None, (flaw_in_sizes(x.benchmark) for x in selected))))
    by_label: dict[object, Family] = {}
    # Of a benchmark that was edited, the version that was measured last.
    for family in sorted(families(table), key=lambda each: _last_measured(each.members)):
        if any(member in selected for member in family.members):
            by_label[family.largest.setting, family.label] = family
    if not by_label:
        raise UsageError(
            "\n".join(flaws)
            or f"No matching benchmark has been measured at {FEWEST_SIZES} sizes. "
            "Set its size_param to the parameter that is its size, and run it."
        )
    return sorted(by_label.values(), key=lambda each: (each.label, each.largest.setting)), flaws


def _last_measured(members: Sequence[Series]) -> int:
    return max(int(member.started.max()) for member in members)


def _check_metric(chosen: Sequence[Family], metric: str) -> None:
    if metric == VALUE:
        return
    offered = dict.fromkeys(name for f in chosen for each in f.members for name in each.counters)
    if metric not in offered:
        raise UsageError(
            f"No matching benchmark has the metric {metric!r}. "
            f"They have: {', '.join([VALUE, *offered])}."
        )


def _revision_named(name: str, timeline: Timeline) -> Revision:
    found = timeline.find(name)
    if found is None:
        raise UsageError(
            f"{name!r} names no measured revision. Measure it with `stepwatch run`, "
            "or leave it out to see the newest."
        )
    return found
