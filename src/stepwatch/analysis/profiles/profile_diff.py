"""The few functions that account for one profile costing more than another."""

import math
import statistics
from collections import defaultdict
from functools import cache

from stepwatch.analysis.profiles.profile import OPERATORS, Cost, Function, Profile

_MORE_CALLS = 1.05
_MORE_TIME = 1.5
_TIMER_NOISE = 2e-4
_OF_THE_LARGEST = 0.15
_OF_THE_WHOLE = 0.01
_MOST_NAMED = 4
_MOST_OPERATORS = 2


class ProfileDiff:
    """What the `costly` side spends beyond the `cheap` one, in the costly side's seconds."""

    def __init__(self, cheap: Profile, costly: Profile) -> None:
        self._cheap, self._costly = cheap, costly
        self._callees: dict[Function, dict[Function, Cost]] = defaultdict(dict)
        for callee, callers in costly.callers.items():
            for caller, cost in callers.items():
                self._callees[caller][callee] = cost
        self._speed = _relative_speed(cheap, costly)

    def suspects(self) -> list[tuple[Function, float]]:
        """The outermost functions that account for the extra time, each with its seconds."""
        scores = {function: self._score(function) for function in self._costly.costs}
        whole = max(cost.total for cost in self._costly.costs.values())
        ranked = sorted(scores, key=lambda f: (-scores[f], -self._costly.cost(f).total))
        functions = [each for each in ranked if each.file != OPERATORS]
        least = max(scores[functions[0]] * _OF_THE_LARGEST, whole * _OF_THE_WHOLE)
        candidates = [function for function in functions if scores[function] > least]
        named = [
            each for each in candidates if self._share_from(each, set(candidates) - {each}) < 0.7
        ]
        # Extra calls are firmer evidence than extra time, so they rank first unless far smaller.
        named.sort(key=lambda each: -scores[each] * (3 if self._is_new_or_called_more(each) else 1))
        operators = [each for each in ranked if each.file == OPERATORS and scores[each] > least]
        chosen = [*(named or candidates)[:_MOST_NAMED], *operators[:_MOST_OPERATORS]]
        return [(function, scores[function]) for function in chosen]

    def path_to(self, function: Function) -> list[Function]:
        """Its callers, the nearest first, along the calls that grew most.

        A profile holds no whole stacks, so the path ends at a function that many others share.
        """
        path = [function]
        while callers := sorted(self._costly.callers.get(path[-1], {}).keys() - set(path)):
            callee, edges = path[-1], self._costly.callers[path[-1]]
            best = max(callers, key=lambda c: (self._extra_calls(c, callee), edges[c].total))
            if self._extra_calls(best, callee) <= 0:
                best = max(callers, key=lambda c: edges[c].total)
                if path[1:] and edges[best].total < 0.8 * sum(edges[c].total for c in callers):
                    break
            path.append(best)
        return path[1:]

    def _extra_calls(self, caller: Function, callee: Function) -> int:
        before = self._cheap.callers.get(callee, {}).get(caller)
        return self._costly.callers[callee][caller].calls - (before.calls if before else 0)

    def _score(self, function: Function) -> float:
        before, after = self._cheap.cost(function), self._costly.cost(function)
        if not before.calls and function.is_python:
            return self._new_work(function, {function})
        if after.calls > before.calls * _MORE_CALLS:
            # From the counts, which noise does not touch. Each caller's calls have their own cost.
            edges = self._costly.callers.get(function, {}).items()
            by_caller = sum(
                e.total * max(0, self._extra_calls(c, function)) / e.calls for c, e in edges
            )
            return min(
                after.total * (1 - before.calls / after.calls), by_caller if edges else math.inf
            )
        if not function.is_python and function.file != OPERATORS:
            return 0  # A built-in's time is charged to its callers.
        was, now = (self._own_time(side, function) for side in (self._cheap, self._costly))
        expected = was * self._speed
        return now - expected if now > expected * _MORE_TIME + _TIMER_NOISE else 0

    def _own_time(self, profile: Profile, function: Function) -> float:
        """A function's own time, plus that of the built-ins it calls as often as before."""
        steady = (
            callee
            for callee in self._callees[function]
            if not callee.is_python and self._extra_calls(function, callee) == 0
        )
        return profile.cost(function).own + sum(profile.callers[c][function].total for c in steady)

    def _new_work(self, function: Function, seen: set[Function]) -> float:
        """A new function's time outside old functions, so that a renamed wrapper is not blamed."""
        work = self._costly.cost(function).own
        for callee, edge in self._callees[function].items():
            if not callee.is_python:
                cost = self._costly.cost(callee)
                grown = max(0, cost.calls - self._cheap.cost(callee).calls)
                work += edge.total * min(1, grown / edge.calls)
            elif callee not in seen and not self._cheap.cost(callee).calls and len(seen) < 200:
                seen.add(callee)
                work += self._new_work(callee, seen) * edge.calls / self._costly.cost(callee).calls
        return work

    def _share_from(self, function: Function, causes: set[Function]) -> float:
        """The share of a function's extra calls that come, even indirectly, from `causes`."""
        open_ones: set[Function] = set()

        @cache
        def share(callee: Function) -> float:
            if callee in causes and self._is_new_or_called_more(callee):
                return 1.0
            if callee in open_ones or len(open_ones) > 100:
                return 0.0
            open_ones.add(callee)
            callers = self._costly.callers.get(callee, {})
            extra = {c: n for c in callers if (n := self._extra_calls(c, callee)) > 0}
            found = sum(n * share(c) for c, n in extra.items()) / (sum(extra.values()) or 1)
            open_ones.remove(callee)
            return found

        if not self._is_new_or_called_more(function):
            return 0.0
        # An old function that costs more than the new one that calls it is the better name.
        causes = {c for c in causes if self._score(c) >= 0.7 * self._score(function)}
        return share(function)

    def _is_new_or_called_more(self, function: Function) -> bool:
        return self._costly.cost(function).calls > self._cheap.cost(function).calls * _MORE_CALLS


def _relative_speed(cheap: Profile, costly: Profile) -> float:
    """The runner's speed ratio, from the functions with equal call counts on both sides."""
    ratios = [
        cost.own / before.own
        for function, cost in costly.costs.items()
        if (before := cheap.cost(function)).calls == cost.calls and before.own > 2e-5
    ]
    return statistics.median(ratios) if len(ratios) >= 20 else 1.0
