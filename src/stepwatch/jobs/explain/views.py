"""Ask the probe for one view of a row's call at two revisions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from stepwatch.analysis.profiles.profile import Profile, read_profiles
from stepwatch.measure.opening import Subject
from stepwatch.measure.processes import Message
from stepwatch.measure.replies import clean
from stepwatch.measure.sampler import Sampler
from stepwatch.model.culprits import RankWork
from stepwatch.model.records import Benchmark, Row


class NotSeen(Exception):
    """A view could not be taken. The message says why."""


@dataclass
class Views:
    sampler: Sampler
    subjects: tuple[Subject, Subject]
    row: Row
    cold: bool = True
    """Whether only the first call of a process stands for the row."""
    own_clock: bool = False
    """Whether the benchmark has a `timer`, whose seconds need not be those of a profile."""
    ranks: tuple[RankWork, ...] = ()
    unseen: list[str] = field(default_factory=list)

    @property
    def benchmark(self) -> Benchmark:
        return self.sampler.benchmarks[self.row.benchmark]

    def one(self, side: int, view: str, **settings: object) -> Message:
        asked: Message = {"view": view, "cold": self.cold, "timed": self.benchmark.type == "time"}
        asked |= {"rank": self.ranks[0].rank} if self.ranks else {}
        reply = self.sampler.profile(self.row, self.subjects[side], asked | settings)
        if "path" not in reply or "unseen" in reply:
            reason = reply.get("failure", {}).get("message") or reply.get("skipped")
            raise NotSeen(clean(reason or reply.get("unseen", "")).rstrip("."))
        self.own_clock |= reply.get("own_clock", False)
        return reply

    def counted(
        self, files: Sequence[str] = (os.devnull,) * 2
    ) -> tuple[tuple[Profile, Profile], bool]:
        """Return both sides' calls, which also go to `files`, and whether torch is loaded."""
        replies = [self.one(side, "counts", pstats_file=file) for side, file in enumerate(files)]
        return read_profiles(*replies), all(each["torch"] for each in replies)

    def choose_a_rank(self, costlier_after: bool) -> None:
        """Have all later views show the rank that holds the others up."""
        if self.benchmark.is_stepwise and self.sampler.steps_to_profile(self.row).ranks > 1:
            before, after = (dict(each["ranks"]) for each in self.both("ranks"))
            ranks = (RankWork(x, before[x], after[x]) for x in before.keys() & after.keys())
            by_gain = sorted(ranks, key=lambda x: x.after - x.before, reverse=costlier_after)
            self.ranks = tuple(by_gain)

    def both(self, view: str, **settings: object) -> tuple[Message, Message]:
        return self.one(0, view, **settings), self.one(1, view, **settings)
