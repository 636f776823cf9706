"""What the store still lacks of what was asked for."""

import hashlib
import os
from collections.abc import Iterable, Mapping

from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.measure.options import Options
from stepwatch.measure.usable_card import UNUSABLE
from stepwatch.model.records import Attempt, Benchmark, Failure, Row, digest, own_rounds
from stepwatch.store.history import Setting
from stepwatch.store.store import Store

_BESIDE_THE_SUITE = {"downloads", "memory", "nightly", "notify", "results_branch"}


def suite_inputs(project: Project) -> str:
    """While this stays the same, a revision offers the benchmarks that it offered before."""
    suite = SuiteSources.of(project)
    in_folders = (path for folder in suite.folders for path in folder.rglob("*"))
    files = {
        os.path.relpath(path, project.benchmark_dir): (
            hashlib.sha256(path.read_bytes()).hexdigest()
            if path.suffix == ".py" or path in suite.scripts.values()
            else path.stat().st_size
        )
        for path in (*in_folders, *suite.other_files)
        if path.is_file() and path.suffix != ".pyc"
    }
    ours = project.settings.stepwatch
    inputs = files, ours.model_dump_json(exclude_defaults=True, exclude=_BESIDE_THE_SUITE)
    variables = {name: os.environ[name] for name in ours.suite_variables if name in os.environ}
    return digest((inputs, variables) if variables else inputs)


class Backlog:
    def __init__(self, store: Store, setting: Setting, options: Options, inputs: str) -> None:
        self._store, self._history = store, store.history
        self._setting = setting
        self._options = options
        self._inputs = inputs
        self._interrupted = {revision for s, revision in store.history.unsettled if s == setting}

    def is_done(self, revision: str) -> bool:
        """Answered from the store alone, so that a finished revision is not even imported."""
        if self._options.follow_lock:
            return False
        attempts = self._history.attempts.get(self._setting, {}).get(revision, [])
        attempt = next((a for a in reversed(attempts) if not a.anchor), None)
        if attempt is None or attempt.inputs != self._inputs or revision in self._interrupted:
            return False
        suite = self._history.suites.get(attempt.suite or "", ())
        offers_rows = bool(self._options.rows_of(suite))
        return offers_rows and not (self.owed(attempt, suite) or self.failures(attempt, suite))

    def owed(self, attempt: Attempt, suite: Iterable[Benchmark]) -> dict[Row, int]:
        """How many rounds each row lacks. Zero: none, but its verdict may still be in doubt."""
        owed, revision = {}, attempt.revision
        for benchmark in suite:
            planned = self._options.rounds(benchmark)
            for row in self._options.rows_of([benchmark]):
                if self._options.owns and not self._options.owns(self._setting.env, benchmark, row):
                    continue
                if row.label not in self._options.only_at.get(revision, [row.label]):
                    continue
                stored = self._store.rounds_of(self._setting, row, revision)
                ours = [round for round in stored if round.launch != "asv" and not round.anchor]
                last = ours[-1] if ours else None
                lacking = max(0, planned - len(own_rounds(stored)))
                outdated = self._options.follow_lock and last and last.lock != attempt.lock
                lacked_its_card = last and (last.skipped or "").startswith(UNUSABLE)
                if self._options.again or outdated or lacked_its_card:
                    owed[row] = planned
                elif last and (
                    last.skipped is not None or (last.failure and last.failure.expected)
                ):
                    continue
                elif lacking or revision in self._interrupted:
                    owed[row] = lacking
        return owed

    def failures(self, attempt: Attempt, suite: Iterable[Benchmark]) -> Mapping[str, Failure]:
        """The modules that did not import, but for those that `--bench` is known to leave out."""
        if not self._options.patterns or not self._options.rows_of(suite):
            return attempt.failures
        known = self._store.index(self._setting).rows(self._setting)
        hit = [attempt.failure_of(row.benchmark) for row in known if self._options.selects(row)]
        return {module: each for module, each in attempt.failures.items() if each in hit}
