"""Follow a step down to its smallest cause: into a release, a merge or a package."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from stepwatch.errors import CannotMeasureError
from stepwatch.jobs.bisect.findings import Finding, Found, in_order, mark_undone
from stepwatch.jobs.bisect.packages import PackageLine
from stepwatch.jobs.bisect.upstream import Upstreams
from stepwatch.measure.bisector import Bisector, SearchResult
from stepwatch.measure.opening import Subject
from stepwatch.model.culprits import Culprit
from stepwatch.model.package_diff import package_changes
from stepwatch.model.records import Kind, Revision, Round
from stepwatch.report.bisect import confirmation
from stepwatch.report.wording import growth_in_words
from stepwatch.sources.git.selection import commits_between
from stepwatch.stats.bisection.observations import Link
from stepwatch.stats.growth.growth_change import is_new_shape
from stepwatch.stats.pairs import Difference
from stepwatch.verdicts.pairing import kind_of

log = logging.getLogger(__name__)

Line = Sequence[Subject] | PackageLine


@dataclass
class Tracer:
    """It knows at every moment what has been confirmed, so an interruption loses nothing."""

    bisector: Bisector
    notes: list[str]
    upstreams: Upstreams | None
    found: Found = field(default_factory=dict)
    searched: SearchResult | None = None
    """The search of the whole line."""
    inner: list[SearchResult] = field(default_factory=list)
    """All searches within a release, a merge or a change of packages."""
    unfinished: dict[str, SearchResult] = field(default_factory=dict)
    """Searches that were cut short with nothing found, by the revision that they were within."""
    proof: dict[Revision, list[Round]] = field(default_factory=dict)
    """The rounds that belong in the series: of the ends, and of each culprit and its parent."""
    given_up: list[SearchResult] = field(default_factory=list)
    """Searches that were begun again, since an end of their line could not be measured."""
    other_rounds: int = 0
    """What is to be added to the sampler's rounds, to have those of all searches."""

    @property
    def findings(self) -> list[Finding]:
        ends = self.searched.progress.ends if self.searched else None
        return in_order(self.found.values(), ends.size if ends and ends.changed else 0)

    def trace(
        self, line: Line, *, judges_memory: bool = False, leeway: float = 0, thorough_for: float = 0
    ) -> None:
        """Search as `Bisector.search` does, and follow each step. A later call goes on."""

        def note(searched: SearchResult) -> None:
            self.searched = searched
            self._note_steps(self.found, None, searched)

        subjects = line.subjects if isinstance(line, PackageLine) else line
        searched = self.bisector.search(
            subjects,
            on_steps=note,
            judges_memory=judges_memory,
            leeway=leeway,
            thorough_for=thorough_for,
        )
        note(searched)
        self._go_on(line, searched, self.found, None)

    def _note_steps(self, found: Found, outer: Finding | None, searched: SearchResult) -> None:
        steps = searched.progress.steps
        for link in found.keys() - steps.keys():
            del found[link]
        for link, difference in steps.items():
            if link in found or not self._is_real_change(searched, link, difference):
                continue
            sides = searched.line[link[0]], searched.line[link[1]]
            if outer and sides == outer.sides:
                continue  # Nothing within it could be measured.
            self._keep_proof(searched, link)
            culprit = self._culprit(searched, link, difference, outer)
            end = self._end_for(sides[1], searched.line[-1])
            found[link] = Finding(culprit, sides, difference, self.bisector, end, difference.size)
            log.info("%s", confirmation(culprit, self.bisector.benchmark, self.bisector.metric))

    def _go_on(
        self, line: Line, searched: SearchResult, found: Found, outer: Finding | None
    ) -> None:
        """Trace the steps that last. Where none does, the others are all that there is to tell."""
        self._keep_proof(searched, (0, len(searched.line) - 1))
        if not isinstance(line, PackageLine):
            mark_undone(found, searched.line[-1], has_an_outer=outer is not None)
        lasting = {link: each for link, each in found.items() if each.culprit.lasts}
        for link, finding in (lasting or found).items():
            if finding.is_traced:
                continue
            try:
                if isinstance(line, PackageLine):
                    self._trace_package(finding, line, link, searched)
                elif len(finding.culprit.candidates) == 1:
                    self._trace_within(finding)
            except CannotMeasureError as error:
                label = finding.sides[1].label
                self.notes.append(f"The search could not go on within {label}. {error}")
            finding.is_traced = True

    def _trace_within(self, outer: Finding) -> None:
        culprit, matters = outer.culprit, math.log1p(self.bisector.threshold)
        doubt = culprit.margin
        for line in self._lines_within(outer):
            known = {_identity(each) for each in in_order(outer.within, 0)}
            found: Found = {}
            outer.inner.append(found)
            if not (searched := self._search_within(line, found, outer)):
                continue
            self.inner.append(searched)
            steps = searched.progress.steps.values()
            if not (steps or searched.progress.settled):
                self.unfinished.setdefault(culprit.after.id, searched)
            net = sum(each.culprit.size for each in found.values())
            is_alike = bool(searched.failure) == bool(culprit.failure)
            if not (is_alike and net * math.copysign(1, culprit.size) >= matters / 2):
                found.clear()
                continue
            self._go_on(line, searched, found, outer)
            # Commits that move the pins lead to the same packages again.
            for link in [x for x in found if {*map(_identity, in_order([found[x]], 0))} <= known]:
                del found[link]
            doubt = math.hypot(doubt, *(step.margin for step in steps))
            explained = sum(each.left for each in outer.within) * math.copysign(1, culprit.size)
            if abs(culprit.size) - explained <= max(matters, doubt) and outer.within:
                outer.is_replaced = True
                return

    def _search_within(self, line: Line, found: Found, outer: Finding) -> SearchResult | None:
        """Both sides of a change in value work, so the search within it is never for a failure."""
        note, ends_work = partial(self._note_steps, found, outer), not outer.culprit.failure
        subjects = [*(line.subjects if isinstance(line, PackageLine) else line)]
        searched = self.bisector.search(subjects, on_steps=note, ends_work=ends_work)
        if ends_work and any(failing := searched.failing_ends):
            if isinstance(line, PackageLine):
                return None  # The code and its packages can only move together.
            self.given_up.append(searched)
            subjects = [*outer.sides[:1] * failing[0], *subjects, *outer.sides[1:] * failing[1]]
            searched = self.bisector.search(subjects, on_steps=note, ends_work=True)
        note(searched)
        return searched

    def _lines_within(self, outer: Finding) -> Iterator[Line]:
        before, after = (side.revision for side in outer.sides)
        # A release's commits go first, since each step among packages builds an environment.
        if after.package:
            yield from self._lines_of_commits(before, after)
        sampler = self.bisector.sampler
        old, new = (each.runnable for each in sampler.open(*outer.sides))
        if old and new and old.python.lock.packages != new.python.lock.packages:
            log.info("Trying %s with the old and the new packages", after.label)
            yield PackageLine(sampler, outer.sides, after)
        if not after.package:
            yield from self._lines_of_commits(before, after)

    def _lines_of_commits(self, before: Revision, after: Revision) -> Iterator[list[Subject]]:
        if not (repository := self.bisector.repository) or before.package != after.package:
            return

        def commits(good: str, bad: str) -> list[Subject]:
            return [*map(Subject, commits_between(repository, good, bad, notes=self.notes))]

        if after.package:
            first, last = (repository.tag_of(after.package, each.name) for each in (before, after))
            if first and last and len(line := commits(first, last)) > 1:
                log.info("Going on into the %d commits of %s", len(line) - 1, after.label)
                yield line
            else:
                self.notes.append(
                    f"The repository has no tags for {before.label} and {after.label}."
                )
        elif len(parents := repository.parents(after.id)) > 1:
            for parent in parents:
                base = repository.merge_base(before.id, parent)
                if base and base != parent:
                    log.info("Going down into the merge %s", after.label)
                    yield commits(base, parent)

    def _trace_package(
        self, finding: Finding, line: PackageLine, link: Link, searched: SearchResult
    ) -> None:
        culprit, bisector = finding.culprit, self.bisector
        if link[1] > link[0] + 1:
            return
        if partners := line.partners_of(link, searched, bisector):
            finding.culprit = replace(culprit, packages=culprit.packages + partners, jointly="slow")
            log.info("%s", confirmation(finding.culprit, bisector.benchmark, bisector.metric))
        leader = line.moves.leader(line.moves.groups[link[0]])
        (change,) = (each for each in culprit.packages if each.name == leader)
        if not (
            upstream := self.upstreams and self.upstreams.open(change, finding.sides[1], bisector)
        ):
            return
        tracer, releases = (
            Tracer(upstream.bisector, self.notes, None, finding.upstream),
            upstream.releases,
        )
        log.info(
            "Going on into %s, from %s to %s",
            leader,
            *(releases[i].revision.label for i in (0, -1)),
        )
        try:
            if len(releases) == 2 and releases[1].revision.name == change.after:
                tracer.adopt(releases, finding)
            else:
                tracer.trace(releases)
        finally:
            self.inner += [*filter(None, [tracer.searched]), *tracer.inner]
            self.given_up += tracer.given_up
            self.other_rounds += upstream.bisector.sampler.rounds

    def adopt(self, releases: Sequence[Subject], step: Finding) -> None:
        """Trace the step between two neighbouring releases, which needs no confirming again."""
        before, after = releases
        named = {"before": before.revision, "after": after.revision, "within": (), "jointly": ""}
        culprit = replace(step.culprit, **named, candidates=(after.revision.name,), packages=())
        self.found[0, 1] = finding = Finding(
            culprit, (before, after), step.difference, self.bisector, after, culprit.size
        )
        self._trace_within(finding)

    def _end_for(self, step: Subject, end_of_its_line: Subject) -> Subject:
        """Return the bad end as a release for a release, and else as a commit."""
        releases = (each.end for each in self.found.values())
        last, repository = next(releases, end_of_its_line), self.bisector.repository
        if step.revision.package == last.revision.package:
            return last
        tag = repository and repository.tag_of(last.revision.package or "", last.revision.name)
        return Subject(repository.describe([tag])[0]) if repository and tag else end_of_its_line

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

    def _culprit(
        self, searched: SearchResult, link: Link, difference: Difference, outer: Finding | None
    ) -> Culprit:
        line = searched.line
        before, after = line[link[0]], line[link[1]]
        packages = package_changes(before.packages or {}, after.packages or {})
        around = outer.culprit if outer else None
        return Culprit(
            before=around.before if around and packages else before.revision,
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
            jointly="moved" if packages[1:] and link[1] == link[0] + 1 else "",
            within=(*around.within, *[around.after] * (not packages)) if around else (),
            lasts=around.lasts if around else True,
            undone_by=around.undone_by if around and not around.lasts else (),
        )

    def _kind(self, searched: SearchResult, difference: Difference) -> Kind:
        if searched.failure:
            return "broke" if difference.size > 0 else "repaired"
        return kind_of(self.bisector.benchmark, self.bisector.metric, difference.size)

    def _keep_proof(self, searched: SearchResult, link: Link) -> None:
        sides: Sequence[Subject] = [searched.line[position] for position in link]
        for side in (each for each in sides if each.packages is None):
            rounds = self.proof.setdefault(side.revision, [])
            rounds += (
                r
                for r in searched.rounds(link)
                if r.revision == side.revision.id and r not in rounds
            )


def _identity(finding: Finding) -> object:
    return finding.culprit.packages or finding.culprit.after.id
