"""Try a project's tests until those are found that can show what an edit costs."""

import logging
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from stepwatch.measure.comparing import Sides
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.opening import Subject
from stepwatch.measure.ordinary_tests.choosing import TriedTest, best_tests
from stepwatch.measure.ordinary_tests.leads import leads_to
from stepwatch.measure.replies import clean
from stepwatch.measure.sampler import Sampler
from stepwatch.model.footprints import Edit

log = logging.getLogger(__name__)

_MOST_ROWS = 4
_SHARE_OF_THE_BUDGET, _SHARE_OF_A_SHORT_BUDGET = 0.07, 0.33
_USUAL_SECONDS = 30
_CALLS_TO_FIND, _CALLS_TO_CHECK = 2, 3
_MOST_CHECKS = 4
_TEST_FILE = re.compile(r"test.*\.py|.*_test\.py")


class _Report(msgspec.Struct):
    begun: list[str] = []
    tried: int = 0
    tests: list[TriedTest] = []
    unimportable: dict[str, str] = {}


@dataclass
class FoundTests:
    has_edits: bool
    nodes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each test, or file of tests, that might have served and cannot."""
    tried: int = 0
    untried_files: int = 0
    """How many files there was no time for, while some function still had no test."""


@dataclass
class TestSearch:
    __test__ = False

    sampler: Sampler
    sides: Sides
    functions: Sequence[Edit]
    paths: Sequence[str]
    """The user's folders, files and single tests."""

    def run(self) -> FoundTests:
        found, (after,) = FoundTests(bool(self.functions)), self.sampler.open(self.sides[1])
        if not self.functions:
            return found
        leads = leads_to(self.functions, _sources_of(after), self._files())
        left = self.sampler.budget.left
        seconds = max(
            left * _SHARE_OF_THE_BUDGET, min(left * _SHARE_OF_A_SHORT_BUDGET, _USUAL_SECONDS)
        )
        log.info("Looking for tests that run the edited code")
        report = self._try(self.sides[1], leads.files, seconds, words=leads.words)
        found.tried = report.tried
        found.left_out |= {
            Path(file).name: f"it does not import: {message}"
            for file, message in report.unimportable.items()
        }
        label = after.revision.label
        found.left_out |= {x.node: flaw for x in report.tests if (flaw := x.flaw(label))}
        found.nodes = self._checked(report.tests, found.left_out, seconds)
        if len({each for test in report.tests for each in test.shares}) < len(self.functions):
            found.untried_files = len(leads.files) - len(report.begun)
        found.left_out = {clean(name): clean(why) for name, why in found.left_out.items()}
        return found

    def _files(self) -> list[Path]:
        paths = [Path(each.partition("::")[0]) for each in self.paths]
        inside = (x for path in paths for x in sorted(path.rglob("*.py")) if _is_a_test(x, path))
        return [*dict.fromkeys((*filter(Path.is_file, paths), *inside))]

    def _checked(
        self, tests: list[TriedTest], left_out: dict[str, str], seconds: float
    ) -> list[str]:
        """Return the best of those that repeat at both revisions. Others join `left_out`."""
        good: set[str] = set()
        for _ in range(_MOST_CHECKS):
            best = best_tests((x for x in tests if x.node not in left_out), _MOST_ROWS)
            if not (new := [each.node for each in best if each.node not in good]):
                break
            for side in self.sides:
                if nodes := [each for each in new if each not in left_out]:
                    left_out |= self._flaws(side, nodes, seconds)
            good.update(each for each in new if each not in left_out)
        return [x.node for x in best_tests((x for x in tests if x.node in good), _MOST_ROWS)]

    def _flaws(self, side: Subject, nodes: list[str], seconds: float) -> dict[str, str]:
        top, label = self.sampler.open(side)[0].users_top, side.revision.label
        files = [*dict.fromkeys(top / node.partition("::")[0] for node in nodes)]
        report = self._try(side, files, 10 * seconds, nodes=nodes)
        flaws = {test.node: test.flaw(label) for test in report.tests}
        for node in (each for each in nodes if each not in flaws):
            file = f"/{node.partition('::')[0]}"
            why = next((x for name, x in report.unimportable.items() if name.endswith(file)), "")
            flaws[node] = f"it fails at {label}: {why or 'it was not collected, or ended Python'}"
        return {node: flaw for node, flaw in flaws.items() if flaw}

    def _try(
        self,
        side: Subject,
        files: Sequence[Path],
        seconds: float,
        words: dict[str, float] | None = None,
        nodes: Sequence[str] = (),
    ) -> _Report:
        """If a test ends the process, the search goes on with the next file."""
        whole, end = _Report(), time.monotonic() + seconds
        job = {
            "functions": [(each.file, each.function) for each in self.functions],
            "words": words or {},
            "nodes": nodes,
            "calls": _CALLS_TO_CHECK if nodes else _CALLS_TO_FIND,
        }
        while (waiting := files[len(whole.begun) :]) and (left := end - time.monotonic()) > 0:
            targets = [self._targets_in(file) for file in waiting]
            more = {"seconds": left, "depths": [*map(self._depth_of, waiting)]}
            reply = self.sampler.try_tests(side, targets, job | more)
            part = msgspec.convert(reply, _Report, str_keys=True)
            whole.begun += part.begun
            whole.tried += part.tried
            whole.tests += part.tests
            whole.unimportable |= part.unimportable
            if "failure" not in reply or not part.begun:
                break
        return whole

    def _depth_of(self, file: Path) -> int:
        """How far it lies below what the user has named, which pytest never ignores."""
        named = {Path(each.partition("::")[0]) for each in self.paths}
        return next((n for n, each in enumerate((file, *file.parents)) if each in named), 0)

    def _targets_in(self, file: Path) -> list[str]:
        named = [each for each in self.paths if each.startswith(f"{file}::")]
        return named or [str(file)]


def _is_a_test(file: Path, top: Path) -> bool:
    folders = file.relative_to(top).parts[:-1]
    is_hidden = any(x[0] == "." or x in ("site-packages", "node_modules", "build") for x in folders)
    return bool(_TEST_FILE.fullmatch(file.name)) and not is_hidden


def _sources_of(opened: OpenRevision) -> list[Path]:
    runnable = opened.runnable
    assert runnable
    places = [x / name.replace(".", "/") for x in runnable.paths for name in runnable.modules]
    files = (file for x in places for file in (x.with_suffix(".py"), *x.rglob("*.py")))
    return [each for each in files if each.is_file() and not _TEST_FILE.fullmatch(each.name)]
