"""The data behind a benchmark's log-log chart."""

from collections.abc import Iterator, Sequence

from stepwatch.analysis.growth import families
from stepwatch.model.records import JsonObject
from stepwatch.report.site.sheets import Sheet
from stepwatch.store.series import Series, Table

_LATEST_WITH_AN_INTERVAL = 30


def growth_of(table: Table, traces: Sequence[tuple[Sheet, Series]]) -> Iterator[JsonObject]:
    """One entry for each family on each line. Its members are positions in `traces`."""
    numbers = {trace: number for number, trace in enumerate(traces)}
    for sheet in dict.fromkeys(sheet for sheet, series in traces if series.benchmark.size_param):
        for family in families(table, [series for each, series in traces if each is sheet]):
            points = sheet.points(family.series)
            points, fits = points.where(points.positions.argsort()), []
            for i, column in enumerate(points.positions.tolist()):
                latest = len(points.positions) - i <= _LATEST_WITH_AN_INTERVAL
                number = int(sheet.line.numbers[sheet.start + column])
                growth = family.growth(number) if latest or not i else None
                fits.append((column, float(points.values[i]), growth and growth.interval))
            yield {
                "param": family.benchmark.size_param,
                "sizes": family.sizes.tolist(),
                "members": [numbers[sheet, member] for member in family.members],
                "fits": fits,
            }
