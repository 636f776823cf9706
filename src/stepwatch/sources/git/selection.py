"""Which commits the arguments of a command name."""

import functools
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.model.records import Revision
from stepwatch.sources.git.repository import UNSHALLOW, Repository

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    specs: tuple[str, ...] = ()
    new: bool = False
    last: int | None = None
    steps: int | None = None

    def thin(self, line: list[str], measured: Collection[str]) -> list[str]:
        """Narrow one range or branch, which is given oldest first."""
        if self.new:
            known = [i for i, revision in enumerate(line) if revision in measured]
            # With nothing measured, "new" starts from today, not from the beginning of time.
            whole = self.specs or self.last or self.steps
            line = line[known[-1] + 1 :] if known else line if whole else line[-1:]
        if self.last:
            line = line[-self.last :]
        if self.steps and self.steps < len(line):
            stride = (len(line) - 1) / max(1, self.steps - 1)
            line = [line[-1 - round(step * stride)] for step in reversed(range(self.steps))]
        return line

    @property
    def tips_only(self) -> bool:
        return not (self.specs or self.new or self.last or self.steps)


def select_commits(
    repository: Repository, branches: Sequence[str], selection: Selection, measured: Collection[str]
) -> list[Revision]:
    commits: list[str] = []
    for spec in selection.specs:
        commits += _commits_of(repository, spec, selection, measured)
    for branch in () if selection.specs else branches:
        tip = repository.tip_with_own_commits(branch) or branch_tip(repository, branch)
        line = [tip] if selection.tips_only else repository.first_parent_line(tip)
        commits += selection.thin(line, measured)
    if repository.cut_off:
        stranded = measured and repository.first_parents(measured).keys().isdisjoint(measured)
        if stranded or not repository.cut_off.isdisjoint(commits):
            _warn_of_shallow(repository.clone.path)
    return repository.describe(list(dict.fromkeys(commits)))


@functools.cache
def _warn_of_shallow(clone: Path) -> None:
    log.warning(
        "%s is a shallow clone, so earlier commits cannot be measured or serve as anchors. %s",
        clone,
        UNSHALLOW,
    )


def branch_tip(repository: Repository, branch: str) -> str:
    if tip := repository.tip(branch):
        return tip
    raise UsageError(
        f"The config's branch {branch!r} is not in {repository.clone.path}. Correct `branches`."
    )


def commits_between(
    repository: Repository, good: str, bad: str, *, notes: list[str]
) -> list[Revision]:
    """The line that leads to `bad`, starting with `good` or else with their merge base."""
    base = repository.merge_base(good, bad)
    if base is None:
        cure = f"The clone is shallow. {UNSHALLOW}" if repository.cut_off else "Name two that do."
        raise CannotMeasureError(f"{good[:10]} and {bad[:10]} share no history. {cure}")
    if base != good:
        first, last = (each.label for each in repository.describe([good, bad]))
        notes.append(
            f"{first} is no ancestor of {last}, so their merge base {base[:10]} stands in."
        )
    return repository.describe(repository.path_between(base, bad))


def _commits_of(
    repository: Repository, spec: str, selection: Selection, measured: Collection[str]
) -> list[str]:
    if "..." in spec:
        raise UsageError(f"{spec!r} is no line of history. Write A..B, with two dots.")
    if ".." in spec:
        start, end = (repository.resolve(name or "HEAD") for name in spec.split("..", 1))
        line = repository.first_parent_line(end, [start])
        if not line and not selection.new:
            raise UsageError(f"The range {spec} holds no commit. Write it as OLDER..NEWER.")
        return selection.thin(line, measured)
    commit = repository.resolve(spec.removesuffix("^!"))
    if spec.endswith("^!") or not (selection.new or selection.last):
        return [commit]
    line = repository.first_parent_line(commit)
    if selection.new and not selection.last and not any(each in measured for each in line):
        return [commit]
    return selection.thin(line, measured)
