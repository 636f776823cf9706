"""The result of `compare`, and its words, which every view of it shares."""

import math
from collections import Counter
from dataclasses import dataclass, field

from stepwatch.measure.growth_comparison import GrowthDuel
from stepwatch.measure.row_comparison import Duel, Judgement, Suspicion
from stepwatch.model.culprits import Explanation
from stepwatch.model.records import VALUE, Failure, Revision
from stepwatch.report import wording

ALL_SHOWN = 12
_LEADS_SHOWN = 4
_WORST_FIRST: tuple[Judgement, ...] = ("slower", "inconclusive", "faster", "same")


@dataclass
class Comparison:
    before: Revision
    after: Revision
    notes: list[str] = field(default_factory=list)
    duels: list[Duel] = field(default_factory=list)
    explanations: dict[Duel, Explanation] = field(default_factory=dict)
    unimportable: dict[str, Failure] = field(default_factory=dict)
    """The suite's modules that import at neither revision."""
    unloaded: list[str] = field(default_factory=list)
    """The environments in which time ran out before the suite was imported."""
    measurements: int = 0

    @property
    def metric(self) -> str:
        return self.duels[0].metric if self.duels else VALUE

    def worst_first(self) -> list[Duel]:
        """Without the rows that were skipped."""

        def badness(duel: Duel) -> tuple[int, bool, float]:
            size = (
                math.inf if any(duel.failures) else duel.difference.size if duel.difference else 0
            )
            return _WORST_FIRST.index(duel.verdict), not isinstance(duel, GrowthDuel), -abs(size)

        return sorted((duel for duel in self.duels if duel.skipped is None), key=badness)

    @property
    def skipped(self) -> list[Duel]:
        return [duel for duel in self.duels if duel.skipped is not None]

    @property
    def verdict(self) -> Judgement:
        verdicts = {duel.verdict for duel in self.worst_first()}
        if self.unimportable or self.unloaded:
            verdicts.add("inconclusive")
        return min(verdicts, key=_WORST_FIRST.index)

    def label(self, duel: Duel) -> str:
        several = any(each.env != duel.env for each in self.duels)
        return duel.row.label + (f" in {duel.env}" if several else "")

    def tally(self) -> str:
        verdicts = [duel.verdict for duel in self.worst_first()]
        counts = {name: verdicts.count(name) for name in _WORST_FIRST}
        named = {"the same" if k == "same" else k: n for k, n in counts.items()}
        named["skipped"] = len(self.skipped)
        return ", ".join(f"{n} {k}" for k, n in named.items() if n) or "nothing was measured"

    def brief(self) -> tuple[list[Duel], list[str]]:
        """The rows that fit on a screen, changes first, and the counts of those left out."""
        duels = self.worst_first()
        if len(duels) <= ALL_SHOWN:
            return duels, []
        changed = [duel for duel in duels if duel.verdict in ("slower", "faster")]
        leads = [d for d in duels if d.verdict == "inconclusive" and _is_a_lead(d)]
        shown = [*changed[:ALL_SHOWN], *leads[:_LEADS_SHOWN]]
        shown += (duel for duel in self.explanations if duel not in shown)
        rest = Counter(_group_of(duel) for duel in duels if duel not in shown)
        return shown, [f"{count} {group}" for group, count in rest.items()]

    def remarks(self) -> list[str]:
        remarks = [*self.notes]
        for module, failure in self.unimportable.items():
            remarks.append(f"{module} imports at neither revision: {failure.message}")
        trusting = (duel for duel in self.duels if duel.trusts_one_import and duel.difference)
        if any(duel.verdict in ("slower", "faster") for duel in trusting):
            remarks.append(
                "The suite is slow to import, so rows that run changed code were judged from one "
                "import. That is safe if their input is not drawn at random."
            )
        if self.unloaded:
            remarks.append("Time ran out while the suite was imported. It needs a larger --budget.")
        for duel in self.duels:
            for revision, rounds in zip((self.before, self.after), duel.rounds, strict=True):
                failures = [round.failure for round in rounds if round.failure]
                if 0 < len(failures) < len(rounds):
                    remarks.append(
                        f"{duel.row.label} failed {len(failures)} of {len(rounds)} times at "
                        f"{revision.label}: {failures[-1].message}"
                    )
        if any(duel.verdict == "inconclusive" and duel.need for duel in self.worst_first()):
            remarks.append("Time ran out. A larger --budget, or --bench, may settle the rest.")
        return remarks


def _is_a_lead(duel: Duel) -> bool:
    apart = duel.difference and duel.difference.reaches(duel.threshold)
    return bool(apart or duel.moved_calls or any(duel.failures))


def _group_of(duel: Duel) -> str:
    if duel.verdict != "inconclusive":
        return "the same" if duel.verdict == "same" else f"more {duel.verdict}"
    if duel.turns:
        return "undecided"
    touched = duel.suspicion >= Suspicion.FUNCTION
    return "not timed, though they run changed code" if touched else "not timed"


VERDICT_IN_WORDS = {
    "slower": "is slower than",
    "faster": "is faster than",
    "same": "is level with",
    "inconclusive": "cannot be told from",
}


def result_in_words(duel: Duel) -> str:
    before, after = duel.failures
    if failure := after or before:
        verb = (
            "fails at both" if before and after else "fails" if after else "works again; it failed"
        )
        return wording.failure_in_words(verb, failure)
    if duel.difference is None:
        return "not measured"
    if isinstance(duel, GrowthDuel):
        return wording.growth_in_words(*duel.exponents)
    timed = duel.metric == VALUE and duel.benchmark.unit == "seconds"
    size = wording.size_in_words(duel.difference, timed)
    if duel.verdict == "same":
        return wording.sameness(duel.difference.ratio)
    return f"cannot tell: {size}" if duel.verdict == "inconclusive" else size


def levels_in_words(duel: Duel) -> str:
    if isinstance(duel, GrowthDuel) and duel.difference:
        return wording.exponent_change(duel.difference)
    before, after = duel.levels
    if before is None or after is None:
        return ""
    if duel.metric != VALUE:
        return wording.counter_moved(duel.metric, before, after)
    return wording.from_to(before, after, duel.benchmark.unit)


def counters_in_words(duel: Duel) -> str:
    moved = {name: each.levels for name, each in duel.moved_counters()}
    moved = moved or {"calls": duel.moved_calls if duel.metric == VALUE else None}
    return "; ".join(wording.counter_moved(name, *pair) for name, pair in moved.items() if pair)
