"""Where between two revisions a step probably lies, and what would tell most about that."""

import math
from collections.abc import Collection
from itertools import pairwise, takewhile

import numpy as np

from stepwatch.stats.bisection.broken_revisions import BrokenRevisions
from stepwatch.stats.bisection.observations import Link, Observations
from stepwatch.stats.pairs import Difference
from stepwatch.stats.robust import TAIL_WEIGHT, Values

LARGE_COUNT_JUMP = 3
"""Times the threshold: a count that moves this far is expected to show in the time."""

_SHARES = np.array([0.3, 0.45, 0.6, 0.8, 1, 1.25, 1.6, 2.2, 3.5])
"""The step sizes considered, as multiples of the whole difference."""
_TRUST_IN_COUNTS = 0.9
_SURVEYED = 8
_LEAST_NOISE = 0.04  # As a share of the whole difference.


def count_jumps(seen: Observations, stretch: Link) -> dict[Link, float]:
    """The count jumps between counted neighbours, in the direction of the whole stretch."""
    low, high = stretch
    if low not in seen.counts or high not in seen.counts:
        return {}
    whole = seen.counts[high] - seen.counts[low]
    if abs(whole) < seen.matters / 2:
        return {}
    counted = sorted(position for position in seen.counts if low <= position <= high)
    sign = math.copysign(1, whole)
    jumps = {(a, b): (seen.counts[b] - seen.counts[a]) * sign for a, b in pairwise(counted)}
    return {link: jump for link, jump in jumps.items() if jump >= seen.matters / 2}


def largest_count_jump(seen: Observations, stretch: Link) -> tuple[int, float, float] | None:
    """A position with the counts before and at it, once the jump is narrowed to one."""
    jumps = count_jumps(seen, stretch)
    before, after = max(jumps, key=jumps.__getitem__, default=(0, 0))
    if after != before + 1 or seen.counts_are_values:
        return None
    return after, math.exp(seen.counts[before]), math.exp(seen.counts[after])


def count_bump(seen: Observations, stretch: Link) -> int | None:
    """The first revision that was found to count far more, or far less, than both ends."""
    if not all(end in seen.counts for end in stretch):
        return None
    least, most = sorted(seen.counts[end] for end in stretch)
    reach = LARGE_COUNT_JUMP * seen.matters
    inside = (each for each in seen.counts.items() if stretch[0] < each[0] < stretch[1])
    return next((at for at, count in inside if not least - reach < count < most + reach), None)


def uncounted(
    seen: Observations, stretch: Link, last: int, broken: BrokenRevisions
) -> tuple[int, ...]:
    """Positions to count next: the middles of long untried gaps, if the row has counts."""
    tried = sorted(at for at in (*seen.working, *seen.broken) if stretch[0] <= at <= stretch[1])
    gaps = sorted(((b - a, a) for a, b in pairwise(tried)), reverse=True)
    middles = (start + gap // 2 for gap, start in gaps if gap > max(1, last / _SURVEYED))
    return tuple(takewhile(broken.instead_of, middles)) if stretch[0] in seen.counts else ()


def even_cuts(weights: Values, low: int, parts: int) -> list[int]:
    """Return the positions that divide a stretch into parts of about the same weight."""
    below = np.cumsum(weights)
    shares = below[-1] * np.arange(1, parts) / parts
    distances = np.abs(below[:-1, None] - shares)
    return (low + 1 + distances.argmin(axis=0)).tolist() if len(distances) else []


def step_chances(seen: Observations, stretch: Link, whole: Difference, weights: Values) -> Values:
    """For each position of the stretch, the chance that it is the first after the largest step."""
    low, high = stretch
    sizes = whole.size * _SHARES
    gap = whole.size - sizes
    rest = np.sign(gap) * np.maximum(np.abs(gap) - whole.error, 0)
    scale = max(seen.scale or 0, _LEAST_NOISE * abs(whole.size))
    doubt = math.hypot(whole.error, 0.25 * whole.size)
    gains = np.zeros((high - low + 2, len(sizes)))
    gains[0] = -2 * np.log1p((gap / doubt) ** 2 / 2)
    links = [x for x in seen.sizes if low <= x[0] and x[1] <= high and x != stretch]
    if links:
        starts, ends = np.repeat(links, [len(seen.sizes[x]) for x in links], axis=0).T - low
        observed = np.concatenate([seen.sizes[link] for link in links])[:, None]
        # The rest lies somewhere too: a pair holds its share of it on average, or all, or none.
        share = ((ends - starts) / (high - low))[:, None]
        variance = scale**2 + rest**2 * share * (1 - share)
        outside, inside = (
            -(TAIL_WEIGHT + 1) / 2 * np.log1p((observed - mean) ** 2 / (TAIL_WEIGHT * variance))
            - np.log(variance) / 2
            for mean in (rest * share, rest * share + sizes)
        )
        gains[0] += outside.sum(axis=0)
        np.add.at(gains, starts + 1, inside - outside)
        np.add.at(gains, ends + 1, outside - inside)
    likelihoods = np.cumsum(gains, axis=0)[:-1]
    chances = np.exp(likelihoods - likelihoods[1:].max()).sum(axis=1)
    chances *= _prior(seen, stretch, weights)
    normalised: Values = chances / chances.sum()
    return normalised


def _prior(seen: Observations, stretch: Link, weights: Values) -> Values:
    low = stretch[0]
    prior: Values = np.append(0, (1 - _TRUST_IN_COUNTS) * weights / weights.sum())
    jumps = count_jumps(seen, stretch)
    total = sum(jump**2 for jump in jumps.values())
    for (a, b), jump in jumps.items():
        own = weights[a - low : b - low]
        prior[a + 1 - low : b + 1 - low] += _TRUST_IN_COUNTS * jump**2 / total * own / own.sum()
    return prior


def most_informative_pair(
    chances: Values,
    low: int,
    seen: Observations,
    broken: BrokenRevisions,
    ready: Collection[int],
    opening_cost: float,
) -> Link:
    """The pair whose answer is least predictable, relative to its cost in measurements."""
    below, best = np.cumsum(chances), int(chances.argmax())
    quantiles = below.searchsorted([0.25, 0.5, 0.75]).tolist()
    wanted = {low + i for each in (best, *quantiles) for i in (each - 1, each)}
    options = {at for at in seen.working if low <= at < low + len(chances)}
    options.update(filter(None, map(broken.instead_of, wanted)))
    places = np.array(sorted(options))
    between = -np.subtract.outer(below[places - low], below[places - low])
    costs = np.array([1 + opening_cost * (at not in ready) for at in places.tolist()])
    # Of two pairs that are as good, the closer is less disturbed by other steps.
    width = -np.subtract.outer(places, places) / len(chances)
    worth = (between * (1 - between) + 1e-9) * (1 - width / 10) / np.add.outer(costs, costs)
    first, second = np.unravel_index(np.where(width > 0, worth, -1).argmax(), worth.shape)
    return int(places[first]), int(places[second])
