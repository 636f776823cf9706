"""A step in a series of single values."""

from dataclasses import dataclass

LEAST_STEP = 0.02
"""Code layout alone moves a time by up to this much."""


@dataclass(frozen=True)
class Step:
    index: int
    """The first changed point."""
    ratio: float | None
    """After / before, close to the step. None where before is zero."""
    interval: tuple[float, float] | None
    """The ratio's 99 % interval. None unless all values are positive."""
    before: float
    after: float
    earliest: int
    """With `latest`, the range that `index` lies in, at 95 %."""
    latest: int
    size: float
    """On a symmetric scale: the log of the ratio, for positive values."""
    margin: float
    """Half the interval's width on that scale. Zero for an exact series."""
    is_noise: bool = False
    """Whether it is the runner's or flicker, and listed only because it is plain to see."""
    only_in_raw_values: bool = False
    """Whether taking out the runner hides it."""
