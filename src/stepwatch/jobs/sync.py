"""`stepwatch sync`: exchange results with the results branch."""

import itertools
import logging
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError
from stepwatch.fleet.branch import ResultsBranch, Tip, results_branch
from stepwatch.fleet.layout import belongs_in_store, project_folder
from stepwatch.fleet.merging import Incoming, Merged, merge_into
from stepwatch.report.wording import counted
from stepwatch.sources.git.repository import GitError

log = logging.getLogger(__name__)

_MOST_TRIES = 40
_MOST_FAULTS = 3
"""Tries in a row that fail although no other writer came first."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 20.0


@dataclass
class Synced:
    pulled: dict[str, int] = field(default_factory=dict)
    """Logs, by project."""
    pushed: dict[str, int] = field(default_factory=dict)
    """Files, by project."""


def pull(root: Project, projects: Mapping[str, Project]) -> None:
    sync(root, projects, pull_only=True)


def push(root: Project, projects: Mapping[str, Project]) -> None:
    sync(root, projects, pull_only=False)


def sync(root: Project, projects: Mapping[str, Project], pull_only: bool) -> Synced | None:
    """None if there is no results branch. A push begins with a pull, so it only ever adds."""
    branch = results_branch(root)
    if branch is None:
        return None
    synced = Synced(dict.fromkeys(projects, 0), dict.fromkeys(projects, 0))
    tip, faults = Tip(), 0
    for tries in itertools.count(1):
        try:
            with branch.held():
                before, tip = tip, branch.fetch()
                faults = faults if tip.commit == before.commit else 0
                stores = {name: _pull(branch, tip, name, each) for name, each in projects.items()}
                for name, store in stores.items():
                    synced.pulled[name] += store.logs
                if not pull_only:
                    synced.pushed = _push(branch, tip, stores)
            break
        except GitError as error:
            faults += 1
            if faults == _MOST_FAULTS or tries == _MOST_TRIES:
                raise CannotMeasureError(
                    f"Cannot {'pull' if pull_only else 'push to'} {branch.label}: {error}\n"
                    "Nothing here is lost. Check the network and this runner's rights to the "
                    "repository, and then run `stepwatch sync`."
                ) from None
        log.info("Trying %s again", branch.label)
        time.sleep(random.uniform(0.5, 1) * min(_FIRST_PAUSE * 2**tries, _LONGEST_PAUSE))
    return synced


def _pull(branch: ResultsBranch, tip: Tip, name: str, project: Project) -> Merged:
    results_dir, theirs = project.results_dir, tip.inside(project_folder(name))
    lacking = {}
    for file in filter(belongs_in_store, theirs.blobs):
        ours = results_dir / file
        if not (ours.is_file() and theirs.has(file, ours.read_bytes())):
            lacking[file] = theirs.blobs[file]
    contents = dict(zip(lacking, branch.read(lacking.values()), strict=True))
    return merge_into(
        results_dir, [Incoming(file, partial(contents.pop, file)) for file in lacking]
    )


def _push(branch: ResultsBranch, tip: Tip, stores: Mapping[str, Merged]) -> dict[str, int]:
    files: dict[str, bytes] = {}
    counts = {}
    for name, store in stores.items():
        folder = project_folder(name)
        new = dict(store.files(tip.inside(folder).has))
        files |= {f"{folder}/{file}": content for file, content in new.items()}
        counts[name] = len(new)
    if files:
        branch.push(tip, files, f"Add {counted(len(files), 'file')} of results")
    return counts
