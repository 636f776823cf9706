"""The result of `growth`."""

from dataclasses import dataclass

from stepwatch.analysis.growth import Family
from stepwatch.model.records import Revision
from stepwatch.stats.growth.exponents import Growth


@dataclass(frozen=True)
class FamilyGrowth:
    family: Family
    revision: Revision
    growth: Growth
    size: float | None
    """The size to project to, if one was asked for."""


@dataclass(frozen=True)
class GrowthListing:
    metric: str
    several_settings: bool
    rows: list[FamilyGrowth]
    notes: list[str]
