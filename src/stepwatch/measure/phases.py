"""Make the phases that a benchmark reports add up to its value."""

import math
import statistics

from msgspec.structs import replace

from stepwatch.model.records import OTHER_PHASE, PHASE, Round


def with_whole_phases(round: Round) -> Round:
    """Phases are of the last sample. Each keeps its share, and a remainder gets the rest."""
    phases = {name: max(x, 0) for name, x in round.counters.items() if name.startswith(PHASE)}
    named = math.fsum(phases.values())
    if not (phases and round.samples and (whole := max(round.samples[-1], named)) > 0):
        return round
    phases[OTHER_PHASE] = phases.get(OTHER_PHASE, 0) + whole - named
    value = statistics.median(round.samples)
    scaled = {name: seconds * value / whole for name, seconds in phases.items()}
    return replace(round, counters=round.counters | scaled)
