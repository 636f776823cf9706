"""The bisection search, as a pure function of what has been observed. See docs/deciding.md.

It compares the ends, follows the largest jump in calls, and then measures the pair whose answer is
least predictable for its cost. The likeliest revision is held against its parent in new pairs,
which confirm it or move the probability elsewhere. Both sides of a culprit are searched again.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stepwatch.model.culprits import Outcome, Purpose
from stepwatch.stats.bisection.broken_revisions import BrokenRevisions
from stepwatch.stats.bisection.locating import (
    LARGE_COUNT_JUMP,
    count_bump,
    count_jumps,
    even_cuts,
    largest_count_jump,
    most_informative_pair,
    step_chances,
    uncounted,
)
from stepwatch.stats.bisection.observations import Link, Observation, Observations
from stepwatch.stats.pairs import Assumption, Difference, Verdict
from stepwatch.stats.robust import Values
from stepwatch.stats.stopping import PairLimits, Renewal, renewal_for

_FEWEST_PAIRS = 3
_ENDS_FACTOR = 10
_CULPRIT_FACTOR = 150
_REST_FACTOR = 10
_SURELY_LEVEL = 0.98
_WORTH_CONFIRMING = 0.35
_WORTH_SEEKING = 1.5  # Times the threshold: ruling out any smaller second step costs too much.
_DWARFING = math.log(5)
_MOST_SCREENING_PAIRS = 12
_MOST_COUNTED_PAIRS = 8
_MOST_CONFIRMING_PAIRS = 40
_PATIENCE = 4
_TURNS_FOR_THE_REST = 100
_FEW_ENOUGH_TO_RETRY = 4
_ENDS_AGAIN_EVERY = 20
_MOST_FAILURES_OF_AN_END = 3


@dataclass(frozen=True)
class NextTurn:
    """What to measure next, in one turn."""

    purpose: Purpose
    positions: tuple[int, ...]
    beside: tuple[int, ...] = ()
    """More positions to count at the same time, each in a turn of its own."""


@dataclass
class Progress:
    """Where the search stands. It is over when there is no `next_turn`."""

    next_turn: NextTurn | None = None
    ends: Difference | None = None
    steps: dict[Link, Difference] = field(default_factory=dict)
    """The confirmed steps that reach the threshold, largest first."""
    small_steps: dict[Link, Difference] = field(default_factory=dict)
    """The other confirmed steps."""
    candidates: list[int] = field(default_factory=list)
    """Where the step that is being sought may lie."""
    likeliest: list[int] = field(default_factory=list)
    """The fewest candidates that hold the step with a chance of 80 %."""
    unexplained: dict[Link, Difference] = field(default_factory=dict)
    """Stretches that seem to differ, with no step confirmed in them."""
    settled: bool = False
    favourite: tuple[int, float] | None = None
    """The likeliest candidate, and its chance."""
    count_jump: tuple[int, float, float] | None = None
    """The revision at which the counter moves most, with its count before and after."""
    renewal: Renewal = Renewal.NO
    at_limit: bool = False
    """Whether the next turn's link already has the most pairs that the limits allow."""

    @property
    def outcome(self) -> Outcome:
        if self.steps:
            before, after = next(iter(self.steps))
            return "found" if after == before + 1 else "range"
        return "none" if self.settled and not self.unexplained else "inconclusive"


@dataclass(frozen=True)
class Search:
    last: int
    """The position of the bad end."""
    threshold: float
    assumption: Assumption
    limits: PairLimits = field(default_factory=PairLimits)
    lanes: int = 1
    """How many revisions can be counted in the time of one."""
    weights: Callable[[Link], Values] = lambda link: np.ones(link[1] - link[0])
    """For each position of a stretch after its first: how likely it is to bring a step."""
    leeway: float | None = None
    """It ends once the steps add up to the ends, but for noise or this share of their size.

    With None it goes on to look for more, such as steps that cancel each other.
    """

    def advance(
        self, turns: Sequence[Observation], ready: Collection[int] = (), opening_cost: float = 0.0
    ) -> Progress:
        """Plan the next turn. A revision that is not `ready` costs `opening_cost` more rounds."""
        return _Planner(self, turns, ready, opening_cost).progress


class _Planner:
    def __init__(
        self,
        search: Search,
        turns: Sequence[Observation],
        ready: Collection[int],
        opening_cost: float,
    ) -> None:
        self._seen = seen = Observations(turns, search.threshold, search.assumption)
        self._turns, self._leeway = turns, search.leeway
        self._lanes, self._weights = search.lanes, search.weights
        self._fewest_pairs = max(min(_FEWEST_PAIRS, search.limits.most), search.limits.fewest)
        self._costs = ready, opening_cost
        self._broken = BrokenRevisions({0, search.last, *seen.working}, seen.broken)
        self._whole = (0, search.last)
        self._steps = self._confirmed()
        like_those_found = self._size_of_parts() / 2
        self._sought = min(seen.matters, like_those_found)
        """The least that another step must be. A loss in small steps may have more such."""
        self._telling_jump = min(LARGE_COUNT_JUMP * seen.matters, like_those_found)
        """A count that moves so far deserves a long look at the time."""
        self.progress = progress = Progress(candidates=list(range(1, search.last + 1)))
        if ends := seen.about(self._whole):
            self._plan(ends)
        elif max(seen.failures[end] for end in self._whole) < _MOST_FAILURES_OF_AN_END:
            progress.next_turn = NextTurn("ends", self._whole)
        progress.count_jump = largest_count_jump(seen, self._whole)
        if next_turn := progress.next_turn:
            link = min(next_turn.positions), max(next_turn.positions)
            judged = {"ends": seen.about, "confirm": seen.confirming}.get(next_turn.purpose)
            if judged and (evidence := judged(link)):
                progress.renewal = renewal_for(evidence, search.threshold)
                progress.at_limit = evidence.pairs >= search.limits.most

    def _plan(self, ends: Difference) -> None:
        progress, whole = self.progress, self._whole
        level = self._is_level(ends, _SURELY_LEVEL)
        differ = self._differs(ends, _ENDS_FACTOR)
        progress.ends = _with_verdict(ends, "same" if level else None, differ)
        if self._steps:
            self._search_between_steps(ends)
        elif differ and not level:
            self._search_in(whole, ends)
        else:
            if not level and ends.pairs >= _FEWEST_PAIRS:
                # Time may never decide, and counts can say where to look in any case.
                progress.next_turn = self._count(whole)
            if level or ends.pairs >= _MOST_COUNTED_PAIRS:
                self._search_for_a_bump(whole)
            if not (level or progress.next_turn):
                progress.next_turn = NextTurn("ends", whole)
        progress.settled = progress.next_turn is None

    def _confirmed(self) -> dict[Link, Difference]:
        confirmed: dict[Link, Difference] = {}
        for link in self._seen.fresh:
            evidence = self._seen.confirming(link)
            if evidence and evidence.loads > 1 and self._differs(evidence, _CULPRIT_FACTOR):
                small = self._is_level(evidence, 0.9)
                # Whether one step among several reaches the threshold is not worth more pairs.
                decided = (
                    small or self._is_a_part(evidence) or evidence.pairs >= _MOST_CONFIRMING_PAIRS
                )
                if decided or abs(evidence.size) >= self._seen.matters:
                    confirmed[link] = evidence
        return confirmed

    def _is_a_part(self, step: Difference) -> bool:
        ends = self._seen.about(self._whole)
        return bool(ends and abs(step.size) < abs(ends.size) / 2)

    def _size_of_parts(self) -> float:
        """Return the largest step, if all are mere parts of the whole. Else infinity."""
        steps = self._steps.values()
        are_parts = steps and all(map(self._is_a_part, steps))
        return max(abs(step.size) for step in steps) if are_parts else math.inf

    def _search_between_steps(self, ends: Difference) -> None:
        cuts, progress, matters = self._steps, self.progress, self._seen.matters
        for link, step in sorted(cuts.items(), key=lambda cut: -abs(cut[1].size)):
            listed = progress.steps if abs(step.size) >= matters else progress.small_steps
            listed[link] = _with_verdict(step)
        rest = ends.size - sum(step.size for step in cuts.values())
        error = math.hypot(ends.error, *(step.error for step in cuts.values()))
        # Beside so large a step, a few per cent that do not show at once are not worth its rounds.
        found = abs(ends.size - rest)
        is_dwarfed = found > _DWARFING and abs(rest) < found / 10
        if progress.steps and self._leeway is not None:
            noise = self._sought if self._sought < matters else max(matters, 2 * error)
            if is_dwarfed or abs(rest) < max(noise, self._leeway * found):
                return
        accounted = is_dwarfed or abs(rest) + 1.3 * error < _WORTH_SEEKING * self._sought
        edges = [0, *(position for link in sorted(cuts) for position in link), self._whole[1]]
        stretches = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
        for stretch in self._examine(stretches, accounted):
            self._search_for_a_bump(stretch)

    def _examine(self, stretches: Sequence[Link], accounted: bool) -> list[Link]:
        """Compare each stretch's ends and search the largest difference. Returns the level ones."""
        level, differing = [], []
        for stretch in stretches:
            evidence = self._seen.about(stretch)
            differs = self._screen(stretch, evidence, accounted)
            if differs is None:
                self.progress.next_turn = self.progress.next_turn or NextTurn("ends", stretch)
            elif differs and evidence:
                differing.append((stretch, evidence))
            else:
                level.append(stretch)
        for stretch, evidence in sorted(differing, key=lambda each: -abs(each[1].size)):
            self._search_in(stretch, evidence)
        return level

    def _search_in(self, stretch: Link, evidence: Difference) -> None:
        seen = self._seen
        if (
            seen.counts_are_values
            and max(count_jumps(seen, stretch).values(), default=0) < seen.matters
        ):
            return  # A gradual change: no step is left that could reach the threshold.
        self.progress.unexplained[stretch] = _with_verdict(evidence)
        if not self.progress.next_turn:
            next_turn = self._locate(stretch, evidence)
            self.progress.next_turn = None if self._tried_enough(stretch, evidence) else next_turn

    def _search_for_a_bump(self, stretch: Link) -> None:
        """Look between level ends for a change that was undone, which counts show cheaply."""
        if self.progress.next_turn:
            return
        if peak := count_bump(self._seen, stretch):
            self._examine([(stretch[0], peak)], accounted=False)
        elif gaps := uncounted(self._seen, stretch, self._whole[1], self._broken):
            self.progress.next_turn = NextTurn("count", gaps[:1], gaps[1 : self._lanes])

    def _screen(self, stretch: Link, evidence: Difference | None, accounted: bool) -> bool | None:
        """Whether what the culprits leave may hold another step. None if that takes more pairs.

        `accounted` says that the culprits add up to the difference between the ends.
        """
        seen = self._seen
        if evidence is None or evidence.pairs < 2:
            return None
        if self._differs(evidence, _REST_FACTOR) and abs(evidence.size) >= self._sought:
            return True
        if evidence.chance_within(self._sought * (1 if evidence.exact else _WORTH_SEEKING)) > 0.95:
            return False
        low, high = (seen.counts.get(end, math.nan) for end in stretch)
        if abs(high - low) > self._telling_jump and evidence.pairs < _MOST_CONFIRMING_PAIRS:
            return None
        if accounted and abs(evidence.size) < max(self._sought, 1.5 * evidence.error):
            return False
        if evidence.pairs < (
            _MOST_SCREENING_PAIRS if math.isnan(high - low) else _MOST_COUNTED_PAIRS
        ):
            return None
        return abs(evidence.size) > max(self._sought, 2 * evidence.error)

    def _tried_enough(self, stretch: Link, whole: Difference) -> bool:
        """Whether the search has spent what one step would need. There may be only small ones."""
        seen = self._seen
        since = max((seen.last_confirming[link] for link in self._steps), default=0)
        spent = sum(
            turn.purpose in ("locate", "confirm") and stretch[0] <= min(turn.values) < stretch[1]
            for turn in self._turns[since + 1 :]
        )
        bits = math.log2(stretch[1] - stretch[0]) + 6
        needed = bits * (2 + 20 * min((seen.scale or 0) / abs(whole.size), 1) ** 2)
        if not self._steps:
            return spent >= _PATIENCE * needed
        if whole.differs(_CULPRIT_FACTOR) and abs(whole.size) >= _WORTH_SEEKING * self._sought:
            return spent >= _PATIENCE / 2 * needed
        jumps = count_jumps(seen, stretch).values()
        if sum(jumps) > abs(whole.size) / 2:
            # The counts have said where to look, and a large jump deserves a longer look.
            large = max(jumps) > self._telling_jump
            return spent >= (_MOST_CONFIRMING_PAIRS if large else 2 * _MOST_COUNTED_PAIRS)
        return spent >= min(needed, max(_TURNS_FOR_THE_REST, since))

    def _locate(self, stretch: Link, whole: Difference) -> NextTurn:
        low = stretch[0]
        chances = step_chances(self._seen, stretch, whole, self._weights(stretch))
        self.progress.candidates = _plausible(chances, low, 0.99)
        self.progress.likeliest = _plausible(chances, low, 0.8)
        self.progress.favourite = low + int(chances.argmax()), float(chances.max())
        if next_turn := self._count(stretch):
            return next_turn
        link = self._broken.link_to(low + int(chances.argmax()))
        if chances[link[0] + 1 - low : link[1] + 1 - low].sum() >= _WORTH_CONFIRMING:
            substitutes = [x for end in link if (x := self._broken.instead_of(end)) != end and x]
            hidden = range(link[0] + 1, link[1])
            if len(hidden) <= _FEW_ENOUGH_TO_RETRY:  # One failure may have been a fluke.
                substitutes += [at for at in hidden if self._seen.failures[at] < 2]
            return (
                NextTurn("count", (substitutes[0],)) if substitutes else NextTurn("confirm", link)
            )
        if len(self._turns) % _ENDS_AGAIN_EVERY == 0:
            return NextTurn("ends", stretch)  # They may have seemed to differ by chance.
        pair = most_informative_pair(chances, low, self._seen, self._broken, *self._costs)
        return NextTurn("locate", pair)

    def _count(self, stretch: Link) -> NextTurn | None:
        """Divide the part with the largest jump of the counter, until that is one revision."""
        jumps = count_jumps(self._seen, stretch)
        counted = sum(stretch[0] <= position <= stretch[1] for position in self._seen.counts)
        costly = (
            counted > 3 * math.log2(stretch[1] - stretch[0] + 1)
            and not self._seen.counts_are_values
        )
        if not jumps or costly:
            return None
        before, after = max(jumps, key=jumps.__getitem__)
        cuts = even_cuts(self._weights((before, after)), before, self._lanes + 1)
        untried = tuple(
            at
            for at in dict.fromkeys(self._broken.instead_of(cut) for cut in cuts)
            if at is not None and before < at < after and at not in self._seen.working
        )
        return NextTurn("count", untried[:1], untried[1:]) if untried else None

    def _differs(self, evidence: Difference, factor: float) -> bool:
        return evidence.pairs >= self._fewest_pairs and evidence.differs(factor)

    def _is_level(self, evidence: Difference, chance: float) -> bool:
        enough = evidence.pairs >= self._fewest_pairs
        return enough and evidence.chance_within(self._seen.matters) >= chance


def _with_verdict(
    evidence: Difference, verdict: Verdict | None = None, differs: bool = True
) -> Difference:
    """Set the verdict by the search's rule, which is laxer than an alarm's as it confirms later."""
    direction: Verdict = "higher" if evidence.size > 0 else "lower"
    return replace(evidence, verdict=verdict or (direction if differs else "inconclusive"))


def _plausible(chances: Values, low: int, share: float) -> list[int]:
    order = np.argsort(-chances, kind="stable")
    count = int(np.cumsum(chances[order]).searchsorted(share)) + 1
    return sorted((low + order[:count]).tolist())
