"""How sure the difference between any two revisions of a series is, as a table for the pages."""

import numpy as np

from stepwatch.analysis.levels.levels import Levels
from stepwatch.model.records import JsonObject
from stepwatch.report.site.encoding import encoded


def margins_of(levels: Levels, start: int) -> JsonObject | None:
    """None for an exact row, and for a level that never moves. `start` is the first column.

    `table` has the margin between each two values that the level has at its knots, as the lower
    triangle of a matrix. From each of `columns` on, one of `places` says which value applies.
    Along a slope that is half-way between two.
    """
    if levels.exact or not levels.course.moves:
        return None
    knots = np.array(levels.knots)
    values, just_before = levels.at([knots, knots - 1]).tolist()
    marks, columns, places = knots[:1].tolist(), [0], [0.0]
    for i in range(1, len(knots)):
        if just_before[i] != values[i - 1]:
            columns.append(int(knots[i - 1]) + 1 - start)
            places.append(len(marks) - 0.5)
        elif values[i] == values[i - 1]:
            continue
        columns.append(int(knots[i]) - start)
        places.append(len(marks))
        marks.append(int(knots[i]))
    table = levels.margins(marks)[np.tri(len(marks), k=-1, dtype=bool)]
    return {"columns": columns, "places": places, "table": encoded(table)}
