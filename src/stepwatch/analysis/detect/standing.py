"""Where each regression stands at the newest revision."""

import math
from collections.abc import Sequence

from stepwatch.analysis.detect.changes import Change

_LEFT_OF_A_FIXED_STEP = 0.25
_ALIKE = 1.6


def link_fixes(changes: Sequence[Change]) -> None:
    """A regression is fixed where later changes take most of it back, and may then return."""
    steps = [(c, c.difference.size) for c in changes if c.difference and not c.is_artefact]
    fixed_before: dict[int, list[Change]] = {}
    awaited: list[Change] = []
    for position, (change, size) in enumerate(steps):
        awaited += fixed_before.pop(position, ())
        if change.kind != "regression" or not change.matters:
            continue
        alike = (
            each for each in reversed(awaited) if 1 / _ALIKE < each.size / change.size < _ALIKE
        )
        if first := next(alike, None):
            change.return_of = first
            awaited.remove(first)
        matters = math.log1p(change.threshold)
        enough = min(max(matters, _LEFT_OF_A_FIXED_STEP * change.size), change.size / 2)
        left = change.size
        for later in range(position + 1, len(steps)):
            left += steps[later][1] * math.copysign(1, size)
            if left < enough:
                change.fixed_at = steps[later][0].after
                fixed_before.setdefault(later + 1, []).append(change)
                break
            eased = left < change.size - matters
            change.eased_at = (change.eased_at or steps[later][0].after) if eased else None
