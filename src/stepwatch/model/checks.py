"""Private. What nights store beside the series, as frozen records. They are stored as they are."""

from typing import Literal

from msgspec import field

from stepwatch.model.culprits import PackageChange
from stepwatch.model.records import Moment, Record, Revision, Row

Question = Literal["standing", "culprit", "edit", "baseline"]
"""Is it still slow? Does the culprit explain this row? Did an edit hide a step? Has it crept?"""


class CheckedRow(Record, frozen=True):
    """`size` is the log of the ratio, or its like. With no pairs, a side failed or was skipped."""

    row: Row
    verdict: Literal["higher", "lower", "same", "inconclusive"] = "inconclusive"
    pairs: int = 0
    size: float = 0.0
    margin: float = 0.0
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    levels: tuple[float, float] | None = None
    turns: tuple[tuple[float, float, int], ...] = ()
    """The two rounds' values in each turn, and a number for the imports that they came from."""
    sliced: bool = False


class Check(Record, frozen=True):
    """Two revisions, however far apart, measured side by side. It adds no point to a series."""

    question: Question
    env: str
    before: Revision
    after: Revision
    finished: Moment
    rows: tuple[CheckedRow, ...]
    locks: tuple[str | None, str | None] = (None, None)
    old_packages: bool = False
    """Whether `before` ran with the packages of its own time, and not with today's."""
    packages: tuple[PackageChange, ...] = ()
    """Of a culprit that is no commit: all that differed between the sides' locks."""


class Watch(Record, frozen=True):
    """What a night set out to watch in one environment."""

    env: str
    started: Moment
    releases: bool = False
    patterns: tuple[str, ...] = ()
    tips: dict[str, str] = field(default_factory=dict)
    """The commit at which each branch stood."""
