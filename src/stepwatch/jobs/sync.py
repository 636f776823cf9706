"""`stepwatch sync`: exchange results with the results branch."""

import itertools
import logging
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError
from stepwatch.fleet.branch import AT_ONCE, ResultsBranch, Tip, results_branch
from stepwatch.fleet.layout import belongs_in_store, project_folder
from stepwatch.fleet.merging import Merged, merge_into, merging_order
from stepwatch.report.wording import counted
from stepwatch.sources.git.repository import GitError
from stepwatch.store.store import Store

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


def stores_of(projects: Mapping[str, Project]) -> dict[str, Store]:
    return {name: Store(project.results_dir) for name, project in projects.items()}


def pull(root: Project, stores: Mapping[str, Store]) -> None:
    sync(root, stores, pull_only=True)


def push(root: Project, stores: Mapping[str, Store]) -> None:
    sync(root, stores, pull_only=False)


def sync(root: Project, stores: Mapping[str, Store], pull_only: bool) -> Synced | None:
    """None if there is no results branch. A push begins with a pull, so it only ever adds."""
    branch = results_branch(root)
    if branch is None:
        return None
    synced = Synced(dict.fromkeys(stores, 0), dict.fromkeys(stores, 0))
    tip, faults = Tip(), 0
    for tries in itertools.count(1):
        try:
            with branch.held():
                before, tip = tip, branch.fetch()
                faults = faults if tip.commit == before.commit else 0
                merged = {name: _pull(branch, tip, name, each) for name, each in stores.items()}
                for name, each in merged.items():
                    synced.pulled[name] += each.logs
                if not pull_only:
                    synced.pushed = _push(branch, tip, merged)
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


def _pull(branch: ResultsBranch, tip: Tip, name: str, store: Store) -> Merged:
    theirs = tip.inside(project_folder(name))
    files = sorted(filter(belongs_in_store, theirs.files), key=merging_order)
    lacking = [x for x in files if not theirs.has_file(x, store.folder / x, store.cache)]
    contents = branch.read([theirs.files[file] for file in lacking])
    return merge_into(store, zip(lacking, contents, strict=True))


def _push(branch: ResultsBranch, tip: Tip, stores: Mapping[str, Merged]) -> dict[str, int]:
    """Returns how many files each project added. Much goes in several commits, to save memory."""
    counts, head, size = dict.fromkeys(stores, 0), tip.commit, 0
    waiting: dict[str, bytes] = {}

    def commit() -> str:
        return branch.commit(head, waiting, f"Add {counted(len(waiting), 'file')} of results")

    for name, store in stores.items():
        for file, content in store.lacking_on(tip.inside(project_folder(name))):
            if size > AT_ONCE:
                head, waiting, size = commit(), {}, 0
            waiting[f"{project_folder(name)}/{file}"] = content
            size += len(content)
            counts[name] += 1
    if waiting:
        branch.push(commit())
    return counts
