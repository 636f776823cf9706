"""Explain why a row differs between two sides: profile it, and then search for the lines."""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from stepwatch.analysis.profiles.call_tree import call_tree
from stepwatch.analysis.profiles.memory_diff import MemoryDiff, Peak
from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.seconds import Side
from stepwatch.analysis.profiles.setbacks import with_setbacks
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.stacks import Stacks
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.jobs.explain.lines import LineSearch
from stepwatch.jobs.explain.parts import versions_of
from stepwatch.jobs.explain.patches import Patch
from stepwatch.jobs.explain.timing import plain_calls, time_diff
from stepwatch.jobs.explain.views import NotSeen, Views
from stepwatch.measure.executor import has_cuda_param
from stepwatch.measure.opening import Subject
from stepwatch.measure.replies import clean
from stepwatch.measure.sampler import Sampler
from stepwatch.model.culprits import Explanation
from stepwatch.model.records import VALUE, Row, counter_unit, digest
from stepwatch.report.formats.speedscope import speedscope
from stepwatch.sources.environments.profilers import memray_for
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git.repository import Repository
from stepwatch.stats.growth.exponents import GROWTH

log = logging.getLogger(__name__)

_BYTES_THAT_ARE_NO_MEMORY = ("bytes_read", "bytes_written")
_TELLING_PEAK = 0.25
_SECONDS_FOR_LINES, _LOADS_FOR_LINES = 35, 10
"""Tries go on for so many seconds, or for so many times what it takes to load one side."""


class Change(NamedTuple):
    """What is to be explained."""

    row: Row
    metric: str
    costlier_after: bool
    levels: tuple[float, float] | None = None
    """Of the metric, if the two sides were measured to differ."""


class _Result(NamedTuple):
    explanation: Explanation
    stacks: Sequence[Stacks] | None
    profiles: Sequence[Profile]


class Explained(NamedTuple):
    explanation: Explanation
    patch: Patch | None = None


@dataclass
class Explainer:
    uv: Uv
    cache_dir: Path
    folder: Path
    """Where the profiles go."""
    scratch: Path
    seconds: float
    """The most that all searches for lines may take."""
    latest: float
    """A `time.monotonic` value at which all work is cut off."""
    _spent: float = 0.0

    def explain(
        self,
        sampler: Sampler,
        repository: Repository | None,
        sides: tuple[Subject, Subject],
        change: Change,
        end: Subject | None,
    ) -> Iterator[Explained]:
        """Yield ever more of the answer. The lines are undone at `end`, if there is one.

        `repository` is the sampler's, and a scratch copy.
        """
        explanation = self._profiled(sampler, sides, change)
        yield Explained(explanation)
        start = time.monotonic()
        # Growth is a cost of the largest size, whose row this is.
        metric, levels = (
            (VALUE, None) if change.metric == GROWTH else (change.metric, change.levels)
        )
        try:
            if not (versions := versions_of(sampler, sides, repository, self.scratch)):
                return
            suspects = explanation.suspects
            search = LineSearch(sampler, versions, change.row, metric, sides, levels, suspects)
            if not (lines := search.run(start + self._seconds_for_lines(sampler, sides[1]))):
                return
            yield Explained(explanation := replace(explanation, lines=lines))
            if end:
                undoing, patch = search.undo(end, measures=lines.outcome == "proven")
                yield Explained(replace(explanation, lines=replace(lines, undoing=undoing)), patch)
        except CannotMeasureError as error:
            unseen = *explanation.unseen, f"The lines could not be searched: {clean(str(error))}"
            yield Explained(replace(explanation, unseen=unseen))
        finally:
            self._spent += time.monotonic() - start

    def _seconds_for_lines(self, sampler: Sampler, subject: Subject) -> float:
        usual = max(_SECONDS_FOR_LINES, _LOADS_FOR_LINES * sampler.open(subject)[0].duration)
        return min(min(usual, self.seconds) - self._spent, (self.latest - time.monotonic()) / 3)

    def _profiled(
        self, sampler: Sampler, subjects: tuple[Subject, Subject], change: Change
    ) -> Explanation:
        """If the row cannot be profiled, this warns, and the explanation only says why."""
        log.info("Profiling %s and %s", *(side.label for side in subjects))
        self.folder.mkdir(parents=True, exist_ok=True)
        name = re.sub(r"[^\w.]+", "_", change.row.label)[:80].strip("_.")
        name += "-" + digest((change.row, sampler.env, [side.key for side in subjects]))[:8]
        stems = [f"{self.folder.resolve() / name}-{side}" for side in ("before", "after")]
        views = Views(sampler, subjects, change.row)
        try:
            views.choose_a_rank(change.costlier_after)
            found = self._of_memory(views, change, stems) if _is_memory(views, change) else None
            explanation, stacks, profiles = found or _of_time(views, change, stems)
        except NotSeen as reason:
            log.warning("%s cannot be profiled: %s", change.row.label, reason)
            return Explanation(unseen=(f"It could not be profiled: {reason}.",))
        if stacks:
            files = [f"{stem}.speedscope.json" for stem in stems]
            for file, each, subject in zip(files, stacks, subjects, strict=True):
                title = f"{change.row.label} at {subject.revision.label}"
                content = speedscope(each, explanation.unit, title)
                Path(file).write_bytes(msgspec.json.encode(content))
            named = {Function(each.file, each.function) for each in explanation.suspects}
            tree = call_tree(stacks, profiles, named, explanation.unit)
            explanation = replace(explanation, tree=tree, stacks=tuple(files))
        files = [f"{stem}.prof" for stem in stems]
        return replace(explanation, profiles=tuple(files), unseen=tuple(views.unseen))

    def _of_memory(self, views: Views, change: Change, stems: Sequence[str]) -> _Result | None:
        """None if the peaks cannot be seen, or have little to do with the row's bytes."""
        benchmark, is_value = views.benchmark, change.metric == VALUE
        views.cold = benchmark.type != "time" or benchmark.timeraw or benchmark.once
        profiles, _ = views.counted([f"{stem}.prof" for stem in stems])
        gain = _gain(change) if not benchmark.higher_is_better else None
        on_cuda = [change.metric.startswith("gpu_")]
        on_cuda[:0] = [True] * (
            is_value and benchmark.type == "track" and has_cuda_param(change.row)
        )
        for each in on_cuda:
            try:
                peaks = [self._peak(views, i, profiles[i], each, is_value) for i in (0, 1)]
            except (NotSeen, BuildError, CannotMeasureError) as reason:
                views.unseen.append(f"Memory was not seen ({clean(str(reason))}).")
                continue
            diff = MemoryDiff(peaks[0], peaks[1], change.costlier_after)
            is_about_the_peak = benchmark.type == "peakmemory" or not is_value
            suspects = diff.suspects()
            if is_about_the_peak or (suspects and diff.gain > _TELLING_PEAK * (gain or 0)):
                whole = _signed(change, gain or diff.gain)
                suspects = with_setbacks(suspects, SourceDiff(*profiles, change.costlier_after))
                explanation = Explanation(tuple(suspects), unit="bytes", whole=whole)
                return _Result(explanation, [peak.stacks for peak in peaks], profiles)
        if not views.unseen:
            views.unseen.append("The peaks of memory hardly differ, so this is about time.")
        return None

    def _peak(
        self, views: Views, side: int, profile: Profile, on_cuda: bool, is_value: bool
    ) -> Peak:
        runnable = views.sampler.open(views.subjects[side])[0].runnable
        assert runnable
        tools = "" if on_cuda else str(memray_for(runnable.python, self.uv, self.cache_dir))
        with_setup = on_cuda or (is_value and views.benchmark.type == "peakmemory")
        reply = views.one(side, "memory", on_cuda=on_cuda, tools=tools, with_setup=with_setup)
        return Peak(reply, profile)


def _is_memory(views: Views, change: Change) -> bool:
    if views.benchmark.is_stepwise:  # Allocations are tracked only in the round's own process.
        return False
    if change.metric == VALUE:
        return views.benchmark.unit == "bytes"
    return counter_unit(change.metric) == "bytes" and change.metric not in _BYTES_THAT_ARE_NO_MEMORY


def _of_time(views: Views, change: Change, stems: Sequence[str]) -> _Result:
    plain = plain_calls(views)
    profiles, uses_torch = views.counted([f"{stem}.prof" for stem in stems])
    before, after = (Side(profile, [call]) for profile, call in zip(profiles, plain, strict=True))
    steps = views.sampler.steps_to_profile(views.row).steps if views.benchmark.is_stepwise else 0
    is_timing = change.metric == VALUE and views.benchmark.type == "time" and not views.own_clock
    if is_timing and change.levels and min(change.levels) > 0 and _gain(change):
        before.level, after.level = (level * (steps or 1) for level in change.levels)
    diff = time_diff(views, (before, after), change.costlier_after, uses_torch)
    explanation = Explanation(tuple(diff.suspects()), whole=_signed(change, diff.whole))
    explanation = replace(explanation, steps=steps, ranks=views.ranks)
    return _Result(explanation, diff.shown_stacks(), profiles)


def _gain(change: Change) -> float | None:
    before, after = change.levels or (0, 0)
    gain = after - before if change.costlier_after else before - after
    return gain if gain > 0 else None


def _signed(change: Change, gain: float | None) -> float | None:
    return gain if gain is None or change.costlier_after else -gain
