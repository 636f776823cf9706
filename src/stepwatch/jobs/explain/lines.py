"""Find the smallest part of a change that holds its cost, and measure what undoing it gives."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Literal

from stepwatch.jobs.explain.parts import Versions, with_packages_of
from stepwatch.jobs.explain.patches import Patch
from stepwatch.measure.comparing import Sides
from stepwatch.measure.opening import TRANSIENT, Subject
from stepwatch.measure.pair_meter import PairMeter, is_real
from stepwatch.measure.part_judge import MOST, PartJudge
from stepwatch.measure.sampler import Sampler
from stepwatch.model.culprits import Lines, LinesOutcome, Suspect, Undoing
from stepwatch.model.footprints import UNSEEN, Footprint, joined
from stepwatch.model.records import VALUE, Failure, Row
from stepwatch.report import wording
from stepwatch.sources.hunks.diff import (
    CommitDiff,
    Part,
    Piece,
    commit_with_patch,
    patch_between,
)
from stepwatch.sources.hunks.needs import Needs
from stepwatch.sources.hunks.quoting import quoted
from stepwatch.sources.hunks.ranking import costly_path, ranked
from stepwatch.stats.bisection.subsets import necessary_changes
from stepwatch.stats.pairs import Difference

log = logging.getLogger(__name__)


_MOST_ACTING = 4
"""The search ends once it takes more functions or hunks than this, beside those that they need."""
_LARGEST_SMALL_PART, _WORTH_OF_OTHERS = 8, 0.25
"""In hunks that the call runs. Imports and other definitions count for less."""
_MOST_QUOTED, _MOST_GUESSED = 8, 2
_MOST_REPAIRS = 3
_TELLING_CALLS = 0.02
_EXCESS = 1.25
"""A part with so much more cost than the whole may have one that the rest takes away."""
_LEVEL, _SURELY, _MOST_PAIRS = 0.03, 0.9, 10


class _NoTimeLeft(Exception):
    pass


@dataclass
class LineSearch:
    sampler: Sampler
    versions: Versions
    row: Row
    metric: str
    sides: Sides
    levels: tuple[float, float] | None
    suspects: Sequence[Suspect]
    """They order the tries."""

    def __post_init__(self) -> None:
        repository, commit_of = self.versions.repository, self.versions.commit_of
        self._diff = CommitDiff(repository, *map(commit_of, self.sides))
        self._meter = PairMeter(self.sampler, self.row, self.metric)
        self._whole = self._part = frozenset(self._diff.pieces)
        self._holding = [self._whole]
        self._subjects: dict[Part, Subject] = {}
        self._deadline = math.inf
        self._acting: list[Piece] = []
        self._is_spread = self._ran = False

    def run(self, deadline: float) -> Lines | None:
        """Return None if no file differs. No try begins after `deadline`, though a proof may."""
        if not self._whole:
            return None
        share, has_time = 1.0, True
        for follows_calls in (True, False) if len(self._whole) > 1 and self._judge else ():
            self._deadline, self._holding = deadline, [self._whole]
            try:
                self._shrink(follows_calls)
            except _NoTimeLeft:
                has_time = False
            smallest = min(self._holding, key=len)
            if proven := self._proven_share(smallest):
                self._part, share = smallest, proven
                break
        outcome = self._outcome(has_time)
        shown = [each for each in self._ranked if each in self._part]
        if outcome == "proven":  # Those that the cost was traced to go before what they need.
            shown.sort(key=lambda each: self._needs.runnable([each]).isdisjoint(self._acting))
        path = costly_path(self.suspects)
        hunks = tuple(
            quoted(self._diff, self._needs, each, path)
            for each in shown[: _MOST_QUOTED if outcome == "proven" else _MOST_GUESSED]
        )
        return Lines(outcome, hunks, len(self._part), len(self._whole), round(share, 3))

    def undo(self, end: Subject, *, measures: bool) -> tuple[Undoing, Patch]:
        """Undo the part that was found at `end`. Where that conflicts, the patch is for its own."""
        repository, after = self.versions.repository, self.sides[1]
        rest = self._whole - self._needs.to_undo(self._part)
        patch = patch_between(repository, self._diff.commit(self._whole), self._diff.commit(rest))
        timed = (
            self.metric == VALUE and self.sampler.benchmarks[self.row.benchmark].unit == "seconds"
        )
        culprit = after.revision.label
        label, last = end.revision.label, self.versions.commit_of(end)
        if not (undone := commit_with_patch(repository, last, patch)):
            return Undoing(label, "conflict"), Patch(patch, culprit, culprit)
        found = Patch(patch_between(repository, last, undone), culprit, label)
        if end.key == after.key and not rest and self.levels and min(self.levels) > 0:
            return Undoing(label, "changed", self.levels[0] / self.levels[1], timed), found
        if not measures:
            return Undoing(label, "unmeasured"), found
        base = with_packages_of(end, self.sampler, self.sides[0], end)
        subject = self.versions.variant(base, undone, f"{label} without those lines")
        result = self._difference(end, subject)
        if isinstance(result, Failure):
            return Undoing(label, "fails", failure=wording.gist_of(result)), found
        outcome: Literal["changed", "level"] = "changed" if is_real(result) else "level"
        return Undoing(label, outcome, result.ratio, timed), found

    def _shrink(self, follows_calls: bool) -> None:
        """Note ever smaller parts that hold the cost: whole functions first, and then hunks.

        Half of a function's edits seldom run, so that saves many failed tries.
        """

        def necessary(units: Sequence[list[Piece]]) -> list[Piece] | None:
            def suffices(some: Sequence[list[Piece]]) -> bool:
                return self._holds([*chain(*some)], follows_calls)

            found: list[list[Piece]] = []
            for unit in islice(necessary_changes(units, suffices), _MOST_ACTING + 1):
                found.append(unit)
                self._acting = [*chain(*found)]
            self._is_spread = len(found) > _MOST_ACTING
            return None if self._is_spread or not suffices(found) else self._acting

        functions: dict[object, list[Piece]] = defaultdict(list)
        for piece in self._ranked:
            functions[self._needs.unit_of(piece)].append(piece)
        acting = necessary([*functions.values()]) or ()
        part = min(self._holding, key=len)
        # What a hunk needs may have the cost by itself, so that is tried before the hunk.
        left = [
            x for x in self._ranked if x in acting or (x in part and self._needs.is_in_the_call(x))
        ]
        if acting and left[1:]:
            necessary(
                [[each] for each in sorted(left, key=lambda x: len(self._needs.runnable([x])))]
            )

    def _outcome(self, has_time: bool) -> LinesOutcome:
        is_whole = self._part == self._whole
        if is_whole and self._subjects and not self._ran:
            return "inseparable"
        sizes = (1 if self._needs.is_in_the_call(each) else _WORTH_OF_OTHERS for each in self._part)
        is_small = not self._is_spread and sum(sizes) <= _LARGEST_SMALL_PART
        if is_small and (not is_whole or (has_time and len(self._whole) <= _MOST_ACTING)):
            return "proven"
        return "spread" if has_time else "out of time"

    def _holds(self, pieces: Sequence[Piece], follows_calls: bool) -> bool:
        """A part that does not run is no evidence, so it gets what it seems to lack."""
        judge = self._judge
        assert judge
        for _ in range(_MOST_REPAIRS + 1):
            if (part := self._needs.runnable(pieces)) in self._holding:
                return True
            if time.monotonic() > self._deadline:
                raise _NoTimeLeft
            subject = self._subject_of(part)
            log.info("Trying %s", subject.label, extra=TRANSIENT)
            self._meter.compare((subject, self.sides[1]), bool, 1)  # This counts its calls.
            verdict = judge.holds(subject, self._share_of_calls(subject) if follows_calls else None)
            log.debug("%s: %s", subject.label, verdict)
            if not isinstance(verdict, Failure):
                self._holding += [part] * verdict
                self._ran = True
                return verdict
            if verdict.cause == "build" or not self._needs.learn_from(part, verdict):
                break
        return False

    def _proven_share(self, part: Part) -> float | None:
        if part == self._whole:
            return 1.0
        judge = self._judge
        assert judge
        share = judge.proven_share(self._subject_of(part))
        if share and share > _EXCESS:
            rest = self._subject_of(self._whole - self._needs.to_undo(part))
            without = self._difference(rest, self.sides[1])
            if not isinstance(without, Failure) and judge.share(without).value > MOST:
                return None
        return share

    def _difference(self, one: Subject, other: Subject) -> Difference | Failure:
        def is_enough(found: Difference) -> bool:
            return is_real(found) or found.chance_within(_LEVEL) > _SURELY

        return self._meter.compare((one, other), is_enough, _MOST_PAIRS, renews=True)

    def _subject_of(self, part: Part) -> Subject:
        if part not in self._subjects:
            title = f"{len(part):,} of the {len(self._whole):,} hunks of {self.sides[1].label}"
            base = with_packages_of(self.sides[0], self.sampler, *self.sides)
            self._subjects[part] = self.versions.variant(base, self._diff.commit(part), title)
        return self._subjects[part]

    def _share_of_calls(self, subject: Subject) -> float | None:
        before, after, own = (
            self.sampler.counters(self.row, x.key).get("calls") for x in (*self.sides, subject)
        )
        if not (before and after and own) or self.metric != VALUE or not self._judge:
            return None
        rises = self._judge.levels[1] > self._judge.levels[0]
        moves_alike = (after / before - 1) * (1 if rises else -1) > _TELLING_CALLS
        return (own - before) / (after - before) if moves_alike else None

    @cached_property
    def _judge(self) -> PartJudge | None:
        """None if the sides no longer show a difference to share out."""
        first = self._meter.compare(self.sides, bool, 1)
        found = first if self.levels else self._difference(*self.sides)
        levels = self.levels or (None if isinstance(found, Failure) else found.levels)
        if isinstance(first, Failure) or not levels or levels[0] == levels[1]:
            return None
        return PartJudge(self._meter, *self.sides, levels)

    @cached_property
    def _footprints(self) -> tuple[Footprint, Footprint]:
        if len(self._whole) > 1:
            self._judge  # noqa: B018  # Its first turn takes them, if nothing has before.
        before, after = (self.sampler.footprint(self.row, x.key) or UNSEEN for x in self.sides)
        return before, after

    @cached_property
    def _needs(self) -> Needs:
        return Needs(self._diff, joined(self._footprints))

    @cached_property
    def _ranked(self) -> list[Piece]:
        costly_side = int(not self.suspects or self.suspects[0].part >= 0)
        return ranked(self._diff.pieces, self._needs, self._footprints, self.suspects, costly_side)
