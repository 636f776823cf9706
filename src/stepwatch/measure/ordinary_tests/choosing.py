"""Pick the few tests that spend most of their time in edited functions, and can be repeated."""

from collections.abc import Iterable, Sequence

import msgspec

_TRIFLING_SHARE = 0.5
"""Of the best test's worth. A test with less adds nothing for that function."""
_QUICK_SECONDS = 0.2
_TOO_SHORT_SECONDS = 2e-4
_STEADY_CALLS, _FEW_CALLS = 0.05, 5


class TriedTest(msgspec.Struct, frozen=True):
    node: str
    shares: dict[int, float]
    """Of its last call's time, for each function that it ran, by that function's number."""
    seconds: float
    calls: list[int]
    """How many calls it made, each time that it ran to its end."""
    problem: str

    def worth_for(self, function: int) -> float:
        """A long test gets few pairs, and the share of a very short one is the profiler's whim."""
        length = min(1, _QUICK_SECONDS / max(self.seconds, 1e-9), self.seconds / _TOO_SHORT_SECONDS)
        return float(self.shares.get(function, 0) * length**0.25)

    def flaw(self, where: str) -> str:
        """Say why it cannot be timed, if it cannot."""
        if self.problem:
            how = "cannot be repeated" if self.calls else f"fails at {where}"
            return f"it {how}: {self.problem.splitlines()[0]}"
        if self.shares and not any(self.shares.values()):
            return "it cannot be repeated: only its first call runs the edited code"
        *_, earlier, last = self.calls[:1] + self.calls
        if len(self.calls) > 2 and abs(last - earlier) > _STEADY_CALLS * last + _FEW_CALLS:
            return "it cannot be repeated: its work differs from call to call"
        return ""


def best_tests(tests: Iterable[TriedTest], most: int) -> list[TriedTest]:
    """Return the best test for each function, and then the next best, as long as there is room."""
    usable = [*tests]
    functions = sorted({function for test in usable for function in test.shares})
    rankings = [_ranking(usable, function) for function in functions]
    chosen: dict[str, TriedTest] = {}
    for place in range(most):
        waiting = [each[place] for each in rankings if place < len(each)]
        for _, test in sorted(waiting, key=lambda each: -each[0]):
            chosen.setdefault(test.node, test)
    return [*chosen.values()][:most]


def _ranking(tests: Sequence[TriedTest], function: int) -> list[tuple[float, TriedTest]]:
    rated = [(each.worth_for(function), each) for each in tests]
    rated.sort(key=lambda each: -each[0])
    return [(worth, test) for worth, test in rated if worth > _TRIFLING_SHARE * rated[0][0]]
