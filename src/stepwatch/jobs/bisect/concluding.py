"""Put what a bisection knows into its record, and store that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from stepwatch.jobs.bisect.tracing import Tracer
from stepwatch.jobs.explain.patches import write_patch
from stepwatch.measure.bisector import Bisector, SearchResult, unmeasured
from stepwatch.model.culprits import Bisection, Culprit, Outcome
from stepwatch.model.records import Environment, Revision, digest
from stepwatch.report.wording import counter_moved
from stepwatch.store.log import Entry, Suite, now
from stepwatch.verdicts.memory import confirmed_rise

_FLAKY_NAMED = 3


@dataclass(frozen=True)
class Conclusion:
    tracer: Tracer
    environment: Environment
    ends: tuple[Revision, Revision]
    of_environments: bool

    def stored(self, patch_file: Path | None, *, is_interrupted: bool = False) -> Bisection:
        self._store(bisection := self._bisection(is_interrupted))
        if not patch_file:
            return bisection
        first = next(iter(self.tracer.findings), None)
        package = (
            next((x.sides[1].revision.package for x in first.upstream.values()), None)
            if first
            else None
        )
        note = write_patch(first.patch if first else None, patch_file, package)
        return replace(bisection, notes=(*bisection.notes, note))

    def _bisection(self, is_interrupted: bool) -> Bisection:
        tracer, (good, bad) = self.tracer, self.ends
        searched, bisector = tracer.searched, tracer.bisector
        assert searched
        culprits = tuple(each.as_culprit() for each in tracer.findings)
        searches = searched, *tracer.inner
        stopped = [each.progress for each in searches if not each.progress.settled]
        notes = [*tracer.notes, *_remarks(searched, bisector, culprits)]
        notes += ["max_rounds allows too few pairs to go on."] * any(x.at_limit for x in stopped)
        # What is left to do within the first step, or else in the whole range.
        left = tracer.unfinished.get(culprits[0].after.id, searched) if culprits else searched
        of_packages, ends = searched.line[0].packages is not None, searched.ends
        return Bisection(
            id=bisector.bisection,
            env=self.environment.name,
            row=bisector.row,
            benchmark=bisector.benchmark,
            metric=bisector.metric,
            good=good,
            bad=bad,
            verdict=_verdict(searched, culprits) if left is searched else "inconclusive",
            finished=now(),
            complete=not (stopped or is_interrupted),
            out_of_time=not (is_interrupted or all(each.at_limit for each in stopped)),
            measurements=bisector.sampler.rounds + tracer.other_rounds,
            ends=replace(ends, before=good, after=bad) if ends and self.of_environments else ends,
            culprits=culprits,
            candidates=() if self.of_environments else left.candidates,
            unexplained=() if is_interrupted or of_packages else searched.unexplained,
            notes=tuple(dict.fromkeys(notes)),
            of_packages=of_packages,
            favourite=left.favourite,
            calls_jump=left.calls_jump,
            threshold=bisector.threshold,
            small_steps=() if of_packages else searched.small_steps,
            unmeasured=unmeasured([*searches, *tracer.given_up]),
            of_environments=self.of_environments,
        )

    def _store(self, bisection: Bisection) -> None:
        recorder, sampler = self.tracer.bisector.recorder, self.tracer.bisector.sampler
        recorder.declare(Entry(environment=self.environment))
        recorder.declare(Entry(suite=Suite(digest(bisection.benchmark), (bisection.benchmark,))))
        setting = recorder.setting(self.environment.name)
        for revision, rounds in self.tracer.proof.items():
            recorder.declare(Entry(revision=revision))
            for round in rounds:
                if round in recorder.store.rounds_of(setting, round.row, revision.id):
                    continue
                if lock := sampler.locks.get(round.lock or ""):
                    recorder.declare(Entry(lock=lock))
                recorder.record(Entry(round=round))
        recorder.record(Entry(bisection=bisection))


def _verdict(searched: SearchResult, culprits: Sequence[Culprit]) -> Outcome:
    if culprits:
        return "found" if culprits[0].is_single else "range"
    if searched.progress.steps:  # They were all steps of an overhead.
        return "none" if searched.progress.settled else "inconclusive"
    return searched.progress.outcome


def _remarks(
    searched: SearchResult, bisector: Bisector, culprits: Sequence[Culprit]
) -> Iterator[str]:
    yield from list(searched.flaky())[:_FLAKY_NAMED]
    used = (bisector.sampler.footprint(bisector.row, searched.line[at].key) for at in (0, -1))
    if any(not each.packages for each in culprits) and all(x and x.foreign for x in used):
        yield (
            f"{bisector.row.label} runs none of the project's code. Look for a setting of the "
            "whole process, such as its number of threads."
        )
    if (peak := confirmed_rise(searched.peaks)) and (levels := searched.peaks[peak].levels):
        yield (
            f"Between the ends, {counter_moved(peak, *levels)} too. "
            f"Add --metric {peak} to follow that."
        )
