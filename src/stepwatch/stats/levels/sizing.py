"""How large the shapes of a finished fit are, and how sure their places."""

import math
from itertools import pairwise

import numpy as np

from stepwatch.stats.levels.least_squares import Belief, Fit, Shape
from stepwatch.stats.robust import Values

_AS_LIKELY = 2 * math.log(20)
_MOST_PIECES = 12


def whole_sizes(fit: Fit) -> tuple[dict[Shape, bool], Values, Values]:
    """The shapes, each with whether it is of a slope, and their sizes and covariance.

    A slope is cut at the steps and the unmeasured links within it. It is not taken to be even: that
    would carry the pace of its quiet nights over to the noisy ones. But its pieces together stray
    from that pace by about its own size only, so a few noisy links cannot undo what is established.
    """
    sizes = dict(zip(fit.shapes, fit.sizes.tolist(), strict=True))
    free = [each for each in sizes if each.width > 1 and fit.beliefs[each] == Belief()]
    beliefs = {shape: belief for shape, belief in fit.beliefs.items() if shape not in free}
    parts, sloping = {x: [x] for x in beliefs}, {x: x.width > 1 for x in beliefs}
    cuts = {end for each in sizes if each.width == 1 or each in free for end in each}
    cuts.update(np.flatnonzero(np.diff(fit.turns.told)).tolist())
    for stretch in map(Shape._make, pairwise(sorted(cuts)) if free else ()):
        slopes = [x for x in free if x.first <= stretch.first and stretch.last <= x.last]
        ends = np.linspace(*stretch, min(stretch.width, _MOST_PIECES) + 1).round().astype(int)
        pieces = [x for x in map(Shape._make, pairwise(ends.tolist())) if x not in beliefs]
        if slopes and pieces and stretch not in parts and fit.turns.told[stretch.last]:
            pace = sum(sizes[x] / x.width for x in slopes)
            spread = abs(sizes[slopes[0]]) / math.sqrt(slopes[0].width)
            beliefs |= {x: Belief(pace * x.width, spread * math.sqrt(x.width)) for x in pieces}
            parts[stretch], sloping[stretch] = pieces, True
    finer = Fit(fit.turns, beliefs) if free else fit
    shares = np.array([[each in own for each in finer.shapes] for own in parts.values()])
    shares = shares.reshape(len(parts), len(finer.shapes))
    return sloping, shares @ finer.sizes, shares @ finer.covariance @ shares.T


def places_of(fit: Fit, step: Shape) -> tuple[Shape, Shape]:
    """The range that fits a step best, and the one that surely holds it."""
    sizes, precisions = fit.steps(without=step)
    gains = np.where(sizes * sizes[step.last] > 0, sizes**2 * precisions, 0)
    own = gains[step.last]
    # A range that also held a step the other way could not be searched.
    for other, size in zip(fit.shapes, fit.sizes.tolist(), strict=True):
        if other.width == 1 and size * sizes[step.last] < 0:
            gains[slice(other.last, None) if other > step else slice(other.last)] = 0
    best, likely = (np.flatnonzero(gains >= x) for x in (own * (1 - 1e-6), own - _AS_LIKELY))
    if own <= _AS_LIKELY:
        return step, step
    settled = max((x.last for x in fit.shapes if x.first < step.first), default=0)
    first = min(max(int(best[0]) - 1, settled), step.first)
    return Shape(first, step.last), Shape(int(likely[0]) - 1, int(likely[-1]))
