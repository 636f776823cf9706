"""Profile a row's time until the answer is settled, taking only the views that it needs."""

import time
from collections.abc import Sequence
from contextlib import suppress

from stepwatch.analysis.profiles.inside import native_shares
from stepwatch.analysis.profiles.seconds import Plain, Side
from stepwatch.analysis.profiles.time_diff import TimeDiff
from stepwatch.jobs.explain.views import NotSeen, Views
from stepwatch.measure.processes import Message
from stepwatch.sources.environments.profilers import py_spy

_SECONDS_OF_CALLS = (0.3, 0.6, 1.2, 2.0)
_MOST_COLD_CALLS = 8
_PATIENCE = 15
_FOR_WIDTHS = 125
_SHORTEST_SAMPLED = 2e-5
_FIRST_CALL_DIFFERS = 1.3
_RATE, _NATIVE_RATE = 500, 150
_LONG_CALL = 1.0


def plain_calls(views: Views) -> list[Plain]:
    """Also finds out whether later calls can stand for a first one that is measured."""
    views.cold = views.benchmark.timeraw or views.benchmark.once
    replies = views.both("plain")
    views.cold |= any(
        each["first_is_measured"]
        and each["first"][0] > _FIRST_CALL_DIFFERS * each["later"][0] + 2e-3
        for each in replies
        if not views.cold
    )
    return [_plain(views, each) for each in replies]


def _plain(views: Views, reply: Message) -> Plain:
    return Plain(*reply["first" if views.cold else "later"])


def time_diff(
    views: Views, sides: tuple[Side, Side], costlier_after: bool, uses_torch: bool
) -> TimeDiff:
    if max(side.quickest.seconds for side in sides) < _SHORTEST_SAMPLED:
        views.unseen.append("The call is too brief to sample, so its times are the call counter's.")
        return TimeDiff(*sides, costlier_after)
    try:
        _sample_until_settled(views, sides, costlier_after)
    except NotSeen as reason:
        views.unseen.append(
            f"py-spy could not sample ({reason}), so times are the call counter's, and whole "
            "stacks, native frames and waiting were not seen."
        )
    diff = TimeDiff(*sides, costlier_after)
    if not (diff.is_sampled or views.unseen):
        views.unseen.append("There were too few samples, so times are the call counter's.")
    if diff.is_sampled and diff.leaves:
        _sample_native_frames(views, sides, diff)
    if uses_torch:
        _profile_operators(views, sides)
    return diff


def _sample_until_settled(views: Views, sides: tuple[Side, Side], costlier_after: bool) -> None:
    start = time.monotonic()
    for repeat, seconds in enumerate([0.0] * _MOST_COLD_CALLS if views.cold else _SECONDS_OF_CALLS):
        for number, side in enumerate(sides):
            if repeat and not side.level:
                side.plain.append(_plain(views, views.one(number, "plain")))
            side.sampled.append(side.read(_stacks(views, number, seconds, _rate(side), "--idle")))
        if any(side.may_wait for side in sides) and len(sides[0].working) < 2:
            for number, side in enumerate(sides):
                asked = views, number, seconds, _rate(side), "--nonblocking"
                side.working.append(side.read(_stacks(*asked)))
                side.unpaused.append(side.read(_stacks(*asked, "--idle")))
        diff = TimeDiff(*sides, costlier_after)
        # A few samples name the function, but the flame graph's widths need more.
        has_widths = views.cold or not diff.costly.level or diff.independent_samples >= _FOR_WIDTHS
        if (has_widths and diff.is_settled) or time.monotonic() > start + _PATIENCE:
            return


def _rate(side: Side, usual: int = _RATE) -> str:
    """Each sample stops the process, and a long call needs no more of them than a short one."""
    return f"--rate={max(round(usual * min(_LONG_CALL / side.quickest.seconds, 1)), 20)}"


def _stacks(views: Views, side: int, seconds: float, *flags: str) -> Message:
    reply = views.one(side, "stacks", seconds=seconds, py_spy=str(py_spy()), flags=flags)
    note = "Only eight child processes were sampled at a time."
    views.unseen += [note] * (reply["missed"] and note not in views.unseen)
    return reply


def _sample_native_frames(views: Views, sides: Sequence[Side], diff: TimeDiff) -> None:
    try:
        for side in (diff.costly, diff.cheap):
            number = int(side is sides[1])
            side.native.append(
                side.read(_stacks(views, number, 0.4, _rate(side, _NATIVE_RATE), "--native"))
            )
            if not any(native_shares(leaf, side) for leaf in diff.leaves):
                return
    except NotSeen as reason:
        views.unseen.append(f"Native frames were not seen ({reason}).")


def _profile_operators(views: Views, sides: Sequence[Side]) -> None:
    # A benchmark that runs torch's profiler itself must not lose its explanation for it.
    with suppress(NotSeen):
        for _ in range(2 if sides[1].quickest.seconds < 1 else 1):
            for side, reply in zip(sides, views.both("operators"), strict=True):
                side.operators.append({name: (n, x) for name, n, x in reply["operators"]})
