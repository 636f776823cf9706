"""Decide how a row's revisions may share the machine, from what each was seen to do alone.

A stopped round's sleeps, I/O, children and clock go on. So a row that waits takes whole turns, and
one that reads the clock or has a background thread shares with few, to keep its pauses short.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from stepwatch.measure.processes import Message
from stepwatch.model.records import VALUE, counter_unit

REVISIONS_AT_ONCE = 12
"""The limit on open revisions, since each holds a process."""

BESIDE_A_PARTNER = "failed beside a partner"
OWN_LENGTH = "it sets its own length"
"""How the reason for a skip begins where a row's time would not tell what it got done."""

_MOST_PARTNERS_WITH_TIMERS = (
    3  # Timers go on in the pauses, so with more partners they would fire far too often.
)
_MOSTLY_BUSY = 0.1
_WAITING_FOR_THREADS = 0.25
_ONE_THREAD = 0.1
_NEGLIGIBLE_SECONDS = 2e-4
_STEADY_CALLS = 0.03
_SAME_COUNT = 0.005
_MUCH_LESS_DONE = 0.6
_SHARE_OF_FREE_MEMORY = 0.6
_COST_OF_A_READING = 3e-7
_FALL_OF_A_RATE, _RISE_OF_A_TIME = 100, 30
"""The least that clocks which are a thousand times too fast must bring about."""


class Behaviour(msgspec.Struct, frozen=True):
    seconds: float
    blocked: float
    """The part of `seconds` in which the calling thread waited."""
    helpers: float
    """The seconds that other threads and children ran for."""

    @property
    def waits(self) -> bool:
        # Threads that share one operation wait for each other a little.
        excused = min(self.helpers, _WAITING_FOR_THREADS * self.seconds)
        return self.blocked - excused > _MOSTLY_BUSY * self.seconds + _NEGLIGIBLE_SECONDS

    @property
    def uses_threads(self) -> bool:
        return self.helpers > _ONE_THREAD * self.seconds + _NEGLIGIBLE_SECONDS


class FamilyActivity(msgspec.Struct, frozen=True):
    """What all of a round's threads and children did, as shares of a call's time."""

    waiting: float
    parallel: float


class Look(msgspec.Struct, frozen=True):
    """What one or two calls did, in a process of their own."""

    duration: float
    again: Behaviour
    counters: dict[str, float]
    memory: int
    claims: frozenset[str]
    """Files, ports and devices, other than the round's own folder."""
    own_clock: bool
    gpu: bool
    clock_reads: int
    first: Behaviour | None = None
    first_calls: int | None = None
    """How many calls the first of the two made, if that was counted."""
    family: FamilyActivity | None = None
    """None if the call was too brief to tell."""
    reported: dict[str, float] = {}
    """The metrics that the benchmark works out itself."""
    sped_up: dict[str, float] | None = None
    """The same with Python's clocks a thousand times too fast, if that was tried."""
    stalled_calls: int | None = None
    """How many calls it made with pauses in between, if that was tried."""
    share_done: float = 1
    """How much of its main work a script still did when it was paused for most of the time."""

    @property
    def call_seconds(self) -> float:
        return min(each.seconds for each in (self.first, self.again) if each)

    @property
    def delegates(self) -> bool:
        """Whether the calling thread waits only for threads or children that are at work."""
        return self.again.waits and bool(self.family and self.family.waiting <= _MOSTLY_BUSY)

    @property
    def needs_several_cores(self) -> bool:
        if self.delegates and self.family:
            return self.family.parallel > _ONE_THREAD
        return self.again.uses_threads

    @property
    def follows_the_clock(self) -> bool:
        if self.stalled_calls is None:
            return False
        calls = self.counters["calls"]
        return abs(self.stalled_calls - calls) > _STEADY_CALLS * calls + 5

    @property
    def counts_repeat(self) -> bool | None:
        """Whether a process's first call counts as a later one does. None if that was not tried."""
        if self.first_calls is None:
            return None
        calls = self.counters["calls"]
        return abs(self.first_calls - calls) <= _SAME_COUNT * calls

    @property
    def may_time_itself(self) -> bool:
        return bool(self.reported and self.clock_reads)

    @property
    def has_unstoppable_clock(self) -> bool:
        """Whether it reports a time that would still hold the pauses if Python's clocks stopped."""
        times = {
            x: n for x, n in self.reported.items() if x == VALUE or counter_unit(x) == "seconds"
        }
        if not self.clock_reads:
            return any(times.values())
        if self.reported and self.clock_reads * _COST_OF_A_READING > self.call_seconds / 100:
            return True
        return self.sped_up is not None and any(
            seen / _FALL_OF_A_RATE <= self.sped_up.get(name, seen) <= seen * _RISE_OF_A_TIME
            for name, seen in times.items()
            if seen > 0
        )

    @property
    def passed_a_trial_of_its_clock(self) -> bool:
        if self.sped_up is not None:
            return not self.has_unstoppable_clock
        return self.stalled_calls is not None and not self.follows_the_clock

    @property
    def sets_its_length(self) -> bool:
        # One that waits for something merely asks less often whether it is ready.
        return self.share_done < _MUCH_LESS_DONE and not self.again.waits

    @property
    def may_have_timers(self) -> bool:
        return bool(self.clock_reads) or self.again.helpers > _NEGLIGIBLE_SECONDS or self.delegates


def look_from(reply: Message) -> Look | None:
    """Decode the reply to a look. None unless both calls worked."""
    return msgspec.convert(reply, Look) if "again" in reply else None


@dataclass(frozen=True)
class Sharing:
    reason: str = ""
    """Why the revisions take whole turns, if they do."""
    partners: int = 1
    """How many may share a core."""
    pinned: bool = False
    side_by_side: bool = False
    """Whether other cores may measure at the same time."""
    may_look_together: bool = False
    """Whether untimed calls may be made on several cores at once."""
    as_family: bool = False
    """Whether a round's time is that of all its threads and children together."""
    stops_clocks: bool = False
    """Whether Python's clocks stand still in the pauses."""


def sharing_for(looks: Sequence[Look], free_memory: int, lanes: int) -> Sharing:
    memory = max(1, *(look.memory for look in looks))
    fitting = math.floor(_SHARE_OF_FREE_MEMORY * free_memory / memory)
    if reason := _reason_for_whole_turns(looks) or "needs too much memory" * (fitting < 2):
        return Sharing(reason)
    timers = any(look.may_have_timers for look in looks)
    partners = min(fitting, _MOST_PARTNERS_WITH_TIMERS if timers else REVISIONS_AT_ONCE + 1)
    pinned = not any(look.needs_several_cores for look in looks)
    unclaimed = not any(look.claims for look in looks)
    side_by_side = pinned and unclaimed and fitting >= lanes * min(partners, max(2, len(looks)))
    together = unclaimed and fitting >= lanes
    as_family = any(look.delegates for look in looks)
    stops_clocks = any(look.may_time_itself for look in looks)
    return Sharing("", partners, pinned, side_by_side, together, as_family, stops_clocks)


def _reason_for_whole_turns(looks: Sequence[Look]) -> str:
    claims = Counter(claim for look in looks for claim in look.claims)
    if any(look.gpu for look in looks):
        return "uses a GPU"
    if any(look.own_clock or look.has_unstoppable_clock for look in looks):
        return "times itself"
    if any(look.again.waits and not look.delegates for look in looks):
        return "waits"
    if any(look.follows_the_clock for look in looks):
        return "follows the clock"
    return next((f"owns {claim}" for claim, count in sorted(claims.items()) if count > 1), "")


def is_isolated(glance: Message, free_memory: int) -> bool:
    """Whether a glance used no shared resource and little memory (the next row may be larger)."""
    return glance.get("claims") == [] and 10 * glance["memory"] < free_memory


def unexpected_behaviour(reply: Message, sharing: Sharing, look: Look) -> str:
    """Why sliced samples are invalid, if they did something that their look had not shown."""
    activity = msgspec.convert(reply["shared"], Behaviour)
    if sharing.as_family:
        # Helpers that work until a timer ends get less done, since it goes on in the pauses.
        calls = len(reply["samples"]) * (reply["number"] or 1)
        alone = min(each.helpers for each in (look.first, look.again) if each)
        is_short = look.delegates and activity.helpers < _MUCH_LESS_DONE * alone * calls
        return "follows the clock" if is_short and alone > look.call_seconds / 10 else ""
    if activity.waits:
        return "waits"
    return "starts threads" if sharing.pinned and activity.uses_threads else ""
