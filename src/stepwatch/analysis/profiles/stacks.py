"""Whole stacks, each with its seconds or bytes, in the names that the counts use."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.analysis.profiles.profile import Function, Profile, Reply
from stepwatch.model.culprits import Lane
from stepwatch.stats.robust import Values

Mask = NDArray[np.bool_]
Place = tuple[Function, int]

LANE_NAMES: dict[Lane, str] = {
    "calling": "the calling thread",
    "thread": "other threads",
    "process": "child processes",
}

_SMALLEST_CLUMP = 2  # A profiler that was held up takes several samples at once.
_MARKER = "observed_call"
_CALLED_BY_SCRIPTS = re.compile(r"timeit\.py|<timeit-src>|.*_probe/suites/(pacing|notebooks)\.py")
_FRAME = re.compile(r"(.*?) \(([/<].*?|[^()]*?)(?::(\d+))?\)")
_THREAD_START = re.compile(r"(Thread|BaseProcess)\.(_bootstrap\w*|run)|_bootstrap(_inner)?")
_COORDINATING = re.compile(
    r"(threading|queue|selectors|subprocess)\.py|(multiprocessing|concurrent|asyncio)/(?!reduction)"
)
_LISTENING = Function("socket.py", "socket.accept")
_UNNAMED_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


class Stack(NamedTuple):
    lane: Lane
    functions: tuple[Function, ...]
    """The outermost first."""
    lines: tuple[int, ...]
    waiting: bool = False
    native: tuple[Function, ...] = ()
    """The frames below the innermost Python function."""

    @property
    def site(self) -> Place:
        return self.functions[-1], self.lines[-1]


def stack_of(lane: Lane, places: Sequence[Place]) -> Stack:
    return Stack(lane, tuple(each for each, _ in places), tuple(line for _, line in places))


def coordinates(function: Function) -> bool:
    """Whether to wait in it is to wait for another thread or process."""
    return bool(_COORDINATING.match(function.file)) or function == _LISTENING


@dataclass(frozen=True)
class Stacks:
    stacks: Sequence[Stack]
    by_repeat: Values
    """The amount of each stack in one call, with a row for each time that it was profiled."""
    weights: Values
    """Of the repeats. They add up to one."""
    variances: Values
    """If each sample had been taken alone."""
    clumps: Values
    """For each stack, how many samples the repeats show to be worth only one."""

    @cached_property
    def amounts(self) -> Values:
        return self.weights @ self.by_repeat

    @cached_property
    def calling(self) -> float:
        return float(self.amounts @ [stack.lane == "calling" for stack in self.stacks])

    @property
    def usual_clump(self) -> float:
        """In the calling thread."""
        amounts = self.amounts * [stack.lane == "calling" for stack in self.stacks]
        return max(float(amounts @ self.clumps) / self.calling, _SMALLEST_CLUMP)

    @cached_property
    def holding(self) -> dict[Function, NDArray[np.intp]]:
        """The numbers of the stacks that hold each function."""
        return _grouped((f, i) for i, s in enumerate(self.stacks) for f in set(s.functions))

    @cached_property
    def ending_in(self) -> dict[Function, NDArray[np.intp]]:
        return _grouped((stack.functions[-1], i) for i, stack in enumerate(self.stacks))

    def noise(self, numbers: NDArray[np.intp], is_counted: bool, errors_to_lowest: float) -> float:
        """The standard error of these stacks' sum: by their samples, or by the repeats if more.

        Where counts show the difference, samples only size it, and need not rule out chance.
        The repeats' is kept so small that `errors_to_lowest` of it end at the lowest repeat.
        """
        sums, squares = self.by_repeat[:, numbers].sum(axis=1), self.weights**2
        mean = self.weights @ sums
        between = self.weights @ (sums - mean) ** 2 * squares.sum() / max(1 - squares.sum(), 1e-9)
        if errors_to_lowest:
            between = min(between, ((mean - sums.min()) / errors_to_lowest) ** 2)
        clumps = np.maximum(0 if is_counted else self.clumps[numbers], _SMALLEST_CLUMP)
        return float(np.sqrt(max((self.variances[numbers] * clumps).sum(), between)))

    def scaled(self, factors: Values) -> "Stacks":
        variances = self.variances * factors**2
        return replace(self, by_repeat=self.by_repeat * factors, variances=variances)


def exact_stacks(amounts: dict[Stack, float]) -> Stacks:
    row = np.array([[*amounts.values()]], float)
    return Stacks([*amounts], row, np.ones(1), np.zeros(len(amounts)), np.ones(len(amounts)))


def _grouped(pairs: Iterable[tuple[Function, int]]) -> dict[Function, NDArray[np.intp]]:
    groups: dict[Function, list[int]] = {}
    for function, number in pairs:
        groups.setdefault(function, []).append(number)
    return {function: np.array(numbers, np.intp) for function, numbers in groups.items()}


def read_samples(reply: Reply, profile: Profile) -> Counter[Stack]:
    """py-spy's samples within the call, and of the other threads and processes meanwhile."""
    samples: Counter[Stack] = Counter()
    reader = _Reader(profile)
    for key in ("own", "children"):
        for line in reply[key].splitlines():
            text, _, count = line.rpartition(" ")
            if count.isdigit() and (stack := reader.stack(text.split(";"), key == "children")):
                samples[stack] += int(count)
    return samples


class _Reader:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._frames: dict[str, tuple[Place, bool]] = {}
        self._imported = {(each.importer, each.line): each for each in profile.imports}

    def stack(self, texts: Sequence[str], in_child: bool) -> Stack | None:
        frames = [self._frames.get(text) or self._frame(text) for text in texts]
        last = max((i for i, (_, is_python) in enumerate(frames) if is_python), default=-1)
        places = [place for place, is_python in frames if is_python]
        marks = [i for i, (f, _) in enumerate(places) if f.is_harness and f.name.endswith(_MARKER)]
        starts = [
            i
            for i, (function, _) in enumerate(places)
            if coordinates(function) and _THREAD_START.fullmatch(function.name)
        ]
        # A forked child goes on beneath its parent's frames.
        places = places[max(marks[-1:] + starts[-1:] * (in_child or not marks), default=-1) + 1 :]
        if marks:
            places = [*dropwhile(lambda place: place[0].is_harness, places)]
        places = [place for place in places if not _CALLED_BY_SCRIPTS.match(place[0].file)]
        if any(function.is_harness for function, _ in places):
            return None
        if not (places := [*self._as_written(places)]):
            return None
        lane: Lane = "process" if in_child else "calling" if marks else "thread"
        native = tuple(function for (function, _), _ in frames[last + 1 :])
        return stack_of(lane, places)._replace(native=native)

    def _frame(self, text: str) -> tuple[Place, bool]:
        name, path, line = found.groups() if (found := _FRAME.fullmatch(text)) else (text, "", "")
        is_python = path.endswith((".py", ">")) or any(
            path == file for file, _ in self._profile.places.values() if file
        )
        function = self._profile.function(path, name) if is_python else Function(path, name)
        if name.endswith(_UNNAMED_COMPREHENSIONS):
            line = line and -int(line)
        self._frames[text] = (function, int(line or 0)), is_python
        return self._frames[text]

    def _as_written(self, places: Sequence[Place]) -> Iterator[Place]:
        """With one frame for an import, and none for a comprehension."""
        previous: Place | None = None
        for number, (function, line) in enumerate(places):
            if function.is_import_machinery:
                rest = (f for f, _ in places[number:] if not f.is_import_machinery)
                if previous and not next(rest, function).is_import:
                    yield from self._being_found(previous)
                previous = None
            elif line >= 0 or not number:
                yield (previous := (function, abs(line)))

    def _being_found(self, importer: Place) -> Iterator[Place]:
        """The module that is being looked for or loaded, and does not run yet."""
        path, _ = self._profile.places[importer[0]]
        if found := self._imported.get((path, importer[1])):
            yield self._profile.importing(found), 0
