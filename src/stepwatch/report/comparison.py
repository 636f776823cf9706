"""The result of `compare`, and its words, which every view of it shares."""

import math
from dataclasses import dataclass, field

from stepwatch.culprits import Explanation
from stepwatch.measure.comparing import Duel, Judgement
from stepwatch.measure.growing import GrowthDuel
from stepwatch.model import Failure, Revision
from stepwatch.report import wording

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
    measurements: int = 0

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
        if self.unimportable:
            verdicts.add("inconclusive")
        return min(verdicts, key=_WORST_FIRST.index)

    def label(self, duel: Duel) -> str:
        several = any(each.env != duel.env for each in self.duels)
        return duel.row.label + (f" in {duel.env}" if several else "")

    def tally(self) -> str:
        verdicts = [duel.verdict for duel in self.worst_first()]
        counts = {name: verdicts.count(name) for name in _WORST_FIRST}
        named = {"the same" if k == "same" else k: n for k, n in counts.items()}
        return ", ".join(
            f"{n} {k}" for k, n in (named | {"skipped": len(self.skipped)}).items() if n
        )

    def remarks(self) -> list[str]:
        remarks = [*self.notes]
        for module, failure in self.unimportable.items():
            remarks.append(f"{module} imports at neither revision: {failure.message}")
        for duel in self.duels:
            for revision, rounds in zip((self.before, self.after), duel.rounds, strict=True):
                failures = [round.failure for round in rounds if round.failure]
                if 0 < len(failures) < len(rounds):
                    remarks.append(
                        f"{duel.row.label} failed {len(failures)} of {len(rounds)} times at "
                        f"{revision.label}: {failures[-1].message}"
                    )
        if any(duel.verdict == "inconclusive" and not duel.is_over for duel in self.worst_first()):
            remarks.append("Time ran out. A larger --budget, or --bench, may settle the rest.")
        return remarks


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
    size = wording.size_in_words(duel.difference, duel.benchmark.unit == "seconds")
    if duel.verdict == "same":
        return f"the same: {size}" if abs(duel.difference.size) > 1e-4 else "the same"
    return f"cannot tell: {size}" if duel.verdict == "inconclusive" else size


def levels_in_words(duel: Duel) -> str:
    if isinstance(duel, GrowthDuel) and duel.difference:
        return wording.exponent_change(duel.difference)
    before, after = duel.levels
    return (
        ""
        if before is None or after is None
        else wording.from_to(before, after, duel.benchmark.unit)
    )


def counters_in_words(duel: Duel) -> str:
    return "; ".join(
        wording.counter_moved(name, *levels) for name, _, levels in duel.moved_counters()
    )
