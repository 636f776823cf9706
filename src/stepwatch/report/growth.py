"""What `stepwatch growth` prints, for people and as JSON."""

from collections.abc import Iterator

from rich.text import Text

from stepwatch.job_results.growth import FamilyGrowth, GrowthListing
from stepwatch.model.records import JsonObject, unit_of
from stepwatch.report import wording
from stepwatch.report.formats.terminal import columns, line
from stepwatch.stats.growth.exponents import Growth

_NOTABLE_OVERHEAD = 0.2  # As a share of the value at the smallest size.
_LARGE_UNITS = {
    "seconds": [(86_400, "days"), (3600, "h"), (60, "min")],
    "bytes": [(10**15, "PB"), (10**12, "TB")],
}


def growth_summary(listing: GrowthListing) -> Iterator[Text]:
    table = [
        [
            row.family.label,
            _exponent(row.growth),
            _measured(row),
            row.revision.label,
            ", ".join(row.family.largest.setting) if listing.several_settings else "",
        ]
        for row in listing.rows
    ]
    yield line(f"Growth of {listing.metric.replace('_', ' ')}, with 95 % intervals:", "bold")
    for row, text in zip(listing.rows, columns(table), strict=True):
        yield line(text)
        growth, unit = row.growth, unit_of(row.family.largest.benchmark, listing.metric)
        if growth.power and (growth.overhead or 0) > _NOTABLE_OVERHEAD * growth.values[0]:
            fixed = wording.quantity(growth.overhead or 0, unit)
            yield line(f"      It fits a fixed {fixed} and a part that grows as {_power(growth)}.")
        if row.size:
            yield line(f"      {_projection_in_words(row, row.size, unit)}")
    if any(row.size for row in listing.rows):
        yield line("A projection is no measurement: it assumes that the curve goes on.", "dim")
    yield from (line(note, "yellow") for note in listing.notes)


def growth_report(listing: GrowthListing) -> JsonObject:
    return {"rows": [_row(row, listing.metric) for row in listing.rows], "notes": listing.notes}


def _exponent(growth: Growth) -> str:
    low, high = growth.interval
    return f"n^{growth.exponent:z.2f} ({low:z.2f} to {high:z.2f})"


def _measured(row: FamilyGrowth) -> str:
    first, last = (wording.number(size) for size in row.growth.sizes[[0, -1]])
    lacking = len(row.family.sizes) - len(row.growth.sizes)
    gaps = f", {wording.counted(lacking, 'size')} without a value" if lacking else ""
    return f"{row.family.benchmark.size_param} {first} to {last}{gaps}"


def _quantity(value: float, unit: str) -> str:
    for factor, name in _LARGE_UNITS.get(unit, ()):
        if value >= 2 * factor:
            return f"{wording.number(value / factor)} {name}"
    return wording.quantity(value, unit)


def _power(growth: Growth) -> str:
    return f"n^{growth.power:zg}"


def _projection_in_words(row: FamilyGrowth, size: float, unit: str) -> str:
    growth, benchmark = row.growth, row.family.benchmark
    value, low, high = (
        _quantity(each, unit) for each in (growth.at(size), *growth.interval_at(size))
    )
    where = f"{benchmark.size_param} = {wording.number(size)}"
    if benchmark.size_bytes:
        where += f" ({_quantity(size * benchmark.size_bytes, 'bytes')})"
    reach = "within the measured sizes"
    if size > growth.sizes[-1]:
        reach = f"{wording.number(size / growth.sizes[-1])}× the largest size measured"
    elif size < growth.sizes[0]:
        reach = "below the smallest size measured"
    return f"Projection to {where}: {value} ({low} to {high}) as {_power(growth)}, {reach}."


def _row(row: FamilyGrowth, metric: str) -> JsonObject:
    family, growth = row.family, row.growth
    return {
        "benchmark": family.benchmark.name,
        "params": family.params,
        **family.largest.setting._asdict(),
        "revision": row.revision.name,
        "metric": metric,
        "unit": unit_of(family.largest.benchmark, metric),
        "size_param": family.benchmark.size_param,
        "sizes": growth.sizes.tolist(),
        "values": growth.values.tolist(),
        "exponent": growth.exponent,
        "interval": growth.interval,
        "overhead": growth.overhead,
        "power": growth.power,
        "projection": _projection(row, row.size) if row.size else None,
    }


def _projection(row: FamilyGrowth, size: float) -> JsonObject:
    unit = row.family.benchmark.size_bytes
    return {
        "size": size,
        "bytes": size * unit if unit else None,
        "value": row.growth.at(size),
        "interval": row.growth.interval_at(size),
        "times_largest": size / float(row.growth.sizes[-1]),
    }
