"""Follow a step down to its smallest cause: into a release, into a merge, or to one package."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from stepwatch.errors import CannotMeasureError
from stepwatch.jobs.explain import Change, Explainer
from stepwatch.measure.bisector import Bisector, SearchResult
from stepwatch.measure.opening import Subject
from stepwatch.model.culprits import Culprit
from stepwatch.model.package_diff import package_changes
from stepwatch.model.records import Kind, Lock, Revision, Round
from stepwatch.report.wording import growth_in_words
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import commits_between
from stepwatch.stats.bisection.observations import Link
from stepwatch.stats.growth.growth_change import is_new_shape
from stepwatch.stats.pairs import Difference
from stepwatch.verdicts.pairing import kind_of

log = logging.getLogger(__name__)


@dataclass
class Tracer:
    bisector: Bisector
    repository: Repository | None
    explainer: Explainer
    notes: list[str]
    inner: list[SearchResult] = field(default_factory=list)
    """All searches within a release, a merge or a change of packages."""
    unfinished: dict[str, SearchResult] = field(default_factory=dict)
    """Searches that were cut short with nothing found, by the revision that they were within."""
    proof: dict[Revision, list[Round]] = field(default_factory=dict)
    """The rounds that belong in the series: of the ends, and of each culprit and its parent."""

    def _commits(self, good: str, bad: str) -> list[Subject]:
        assert self.repository
        return [Subject(x) for x in commits_between(self.repository, good, bad, notes=self.notes)]

    def culprits(self, searched: SearchResult) -> list[Culprit]:
        self._keep_proof(searched, (0, len(searched.line) - 1))
        found = []
        for link, difference in searched.progress.steps.items():
            if not self._is_real_change(searched, link, difference):
                continue
            self._keep_proof(searched, link)
            culprit = self._culprit(searched, link, difference)
            sides = searched.line[link[0]], searched.line[link[1]]
            within, is_left = self._culprits_within(culprit, sides)
            found += within
            if is_left:
                found.append(self._explained(culprit, sides, difference))
        return sorted(found, key=lambda culprit: -abs(culprit.size))

    def packages(self, revision: Revision, old: Lock, new: Lock) -> SearchResult | None:
        """Search one revision's packages, moving from the old lock to the new one at a time."""
        changed = [each.name for each in package_changes(old.packages, new.packages)]
        if not changed:
            return None
        log.info("Trying %s with the old and the new %s", revision.label, ", ".join(changed))
        line, packages = [Subject(revision, old.packages)], old.packages
        # Add packages first and remove them last, since others may need them.
        for name in sorted(changed, key=lambda n: (n in old.packages, n not in new.packages)):
            packages = {
                k: v for k, v in (packages | {name: new.packages.get(name, "")}).items() if v
            }
            line.append(Subject(revision, packages))
        return self.bisector.search(line)

    def _is_real_change(self, searched: SearchResult, link: Link, difference: Difference) -> bool:
        """False for a step in growth that a fixed overhead explains. Notes the exponents."""
        sweep = self.bisector.sweep
        sides = sweep.sides(searched.trials_of(link), link) if sweep else None
        if sides is None or searched.failure:
            return True
        real = is_new_shape(sides, difference.margin, self.bisector.benchmark.higher_is_better)
        words = f"{searched.line[link[1]].revision.label}: {growth_in_words(*sides.exponents)}"
        self.notes.append(f"{words}." if real else f"{words}, but a fixed overhead explains that.")
        return real

    def _culprits_within(
        self, culprit: Culprit, sides: tuple[Subject, Subject]
    ) -> tuple[list[Culprit], bool]:
        """The culprits within this one, and whether they leave much of it unexplained."""
        if len(culprit.candidates) > 1 or culprit.packages:
            return [], True
        matters = math.log1p(self.bisector.threshold)
        found: list[Culprit] = []
        left, doubt = abs(culprit.size), culprit.margin
        try:
            for searched in self._searches_within(sides):
                self.inner.append(searched)
                steps = searched.progress.steps.values()
                if not (steps or searched.progress.settled):
                    self.unfinished.setdefault(culprit.after.id, searched)
                net = sum(step.size for step in steps)
                if not steps or net * culprit.size <= 0 or abs(net) < matters / 2:
                    continue
                if bool(searched.failure) != bool(culprit.failure):
                    continue
                inner = self.culprits(searched)
                if searched.line[0].packages is None:
                    inner = [replace(each, within=(culprit.after, *each.within)) for each in inner]
                else:
                    inner = [replace(each, before=culprit.before) for each in inner]
                # Commits that move the pins lead to the same packages again.
                known = {each.packages or each.after.id for each in found}
                new = [each for each in inner if (each.packages or each.after.id) not in known]
                found += new
                left -= abs(net) * _share_of_size(new, inner)
                doubt = math.hypot(doubt, *(step.margin for step in steps))
                if left <= max(matters, doubt):
                    return found, False
        except CannotMeasureError as error:
            self.notes.append(f"The search could not go on within {culprit.after.label}. {error}")
        return found, True

    def _searches_within(self, sides: tuple[Subject, Subject]) -> Iterator[SearchResult]:
        before, after = (side.revision for side in sides)
        # A release's commits go first, since each step among packages builds an environment.
        if after.package:
            yield from self._searches_in_commits(before, after)
        runnables = [each.runnable for each in self.bisector.sampler.open(*sides)]
        old, new = (runnable.python.lock if runnable else None for runnable in runnables)
        if old and new and (searched := self.packages(after, old, new)):
            yield searched
        if not after.package:
            yield from self._searches_in_commits(before, after)

    def _searches_in_commits(self, before: Revision, after: Revision) -> Iterator[SearchResult]:
        if not self.repository:
            return
        if after.package:
            first, last = (
                self.repository.tag_of(each.package or "", each.name) for each in (before, after)
            )
            if first and last and len(line := self._commits(first, last)) > 1:
                log.info("Going on into the %d commits of %s", len(line) - 1, after.label)
                yield self.bisector.search(line)
            else:
                self.notes.append(
                    f"The repository has no tags for {before.label} and {after.label}."
                )
        elif len(parents := self.repository.parents(after.id)) > 1:
            for parent in parents:
                base = self.repository.merge_base(before.id, parent)
                if base and base != parent:
                    log.info("Going down into the merge %s", after.label)
                    yield self.bisector.search(self._commits(base, parent))

    def _culprit(self, searched: SearchResult, link: Link, difference: Difference) -> Culprit:
        line = searched.line
        before, after = line[link[0]], line[link[1]]
        packages = package_changes(before.packages or {}, after.packages or {})
        return Culprit(
            before=before.revision,
            after=after.revision,
            candidates=()
            if packages
            else tuple(x.revision.name for x in line[link[0] + 1 : link[1] + 1]),
            kind=self._kind(searched, difference),
            size=difference.size,
            margin=difference.margin,
            pairs=difference.pairs,
            ratio=None if searched.failure else difference.ratio,
            interval=None if searched.failure else difference.interval,
            failure=searched.failure
            and next(r.failure for r in searched.rounds(link) if r.failure),
            packages=packages,
        )

    def _kind(self, searched: SearchResult, difference: Difference) -> Kind:
        if searched.failure:
            return "broke" if difference.size > 0 else "repaired"
        return kind_of(self.bisector.benchmark, self.bisector.metric, difference.size)

    def _explained(
        self, culprit: Culprit, sides: tuple[Subject, Subject], difference: Difference
    ) -> Culprit:
        if culprit.failure:
            return culprit
        bisector = self.bisector
        change = Change(
            bisector.row, bisector.metric, culprit.kind == "regression", difference.levels
        )
        return replace(culprit, explanation=self.explainer.explain(bisector.sampler, sides, change))

    def _keep_proof(self, searched: SearchResult, link: Link) -> None:
        sides: Sequence[Subject] = [searched.line[position] for position in link]
        for side in (each for each in sides if each.packages is None):
            rounds = self.proof.setdefault(side.revision, [])
            rounds += (
                r
                for r in searched.rounds(link)
                if r.revision == side.revision.id and r not in rounds
            )


def _share_of_size(some: Sequence[Culprit], whole: Sequence[Culprit]) -> float:
    total = sum(abs(each.size) for each in whole)
    return sum(abs(each.size) for each in some) / total if total else 0.0
