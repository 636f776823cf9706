"""The parts that a turn is taken in, and what a sampler remembers from one turn to the next."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwatch.measure.sharing import Sharing
from stepwatch.measure.turns import Turn
from stepwatch.model.footprints import Footprint
from stepwatch.model.records import Round


@dataclass
class SubjectState:
    """What earlier looks and rounds showed of one row at one revision."""

    number: int | None = None
    """As in asv, the first round's calibration holds for the rest."""
    counted: bool = False
    collects: bool = False
    footprint: Footprint | None = None
    counters: dict[str, float] = field(default_factory=dict)


@dataclass
class RowState:
    subjects: dict[str, SubjectState] = field(default_factory=lambda: defaultdict(SubjectState))
    turns: int = 0
    whole_turns: str = ""
    """Why slices were given up."""
    lengths: dict[tuple[str, str], float] = field(default_factory=dict)
    """For two subjects, the ratio of their sample lengths when they last shared a core."""


class Part(NamedTuple):
    turn: Turn
    keys: list[str]
    """The subjects' keys, in the order in which they begin."""
    sharing: Sharing
    looks: dict[str, Round]
    """The counters and durations of new looks, which are added to the rounds."""


def groups_of(keys: list[str], sharing: Sharing, lanes: int) -> list[list[str]]:
    """Split a chain of revisions into those that share a core, with work for every lane."""
    size = len(keys) if sharing.reason else sharing.partners
    if sharing.side_by_side and len(keys) > lanes + 2:
        size = min(size, math.ceil((len(keys) - 1) / lanes) + 1)
    return _overlapping(keys, size)


def _overlapping(keys: list[str], size: int) -> list[list[str]]:
    """Split keys into the fewest even groups of up to `size`, each overlapping the next by one."""
    if len(keys) <= size:
        return [keys] if keys else []
    links = len(keys) - 1
    count = math.ceil(links / (size - 1))
    return [keys[links * i // count : links * (i + 1) // count + 1] for i in range(count)]
