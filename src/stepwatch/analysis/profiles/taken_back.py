"""Whether one change takes back the calls that another has added or removed."""

from stepwatch.analysis.profiles.profile import Function, Profile

_TELLING = 0.3
"""The share of a step's cost that its calls must stand for, or they say nothing about it."""

_Step = tuple[Profile, Profile]


def share_taken_back(step: _Step, later: _Step, ratio: float) -> float | None:
    """Return how much of a step of this ratio the later one reverses, by the time of the calls."""
    order = 1 if ratio > 1 else -1
    (cheap, costly), (undoing_from, undoing_to) = step[::order], later[::order]
    price = {f: x.own / x.calls for f, x in costly.whole.costs.items() if x.calls}

    def seconds(calls: dict[Function, int]) -> float:
        return sum(price[function] * count for function, count in calls.items() if count > 0)

    added = {function: costly.calls(function) - cheap.calls(function) for function in price}
    cost = seconds({f: costly.calls(f) for f in price}) * (1 - min(ratio, 1 / ratio))
    if seconds(added) <= _TELLING * cost:
        return None
    gone = {f: min(n, undoing_from.calls(f) - undoing_to.calls(f)) for f, n in added.items()}
    return seconds(gone) / seconds(added)
