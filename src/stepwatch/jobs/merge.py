"""`stepwatch pack` and `stepwatch merge`: bring the results of several machines together."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.errors import StepwatchError, UsageError
from stepwatch.fleet.branch import Tip, results_branch
from stepwatch.fleet.layout import (
    MARKER,
    MARKER_TEXT,
    is_log,
    project_folder,
    store_files,
    subfolders,
)
from stepwatch.fleet.merging import merge_into, merging_order, missing_shards
from stepwatch.model.records import Shard
from stepwatch.store.asv.asv_files import MACHINE_FILE
from stepwatch.store.files import replace_file
from stepwatch.store.log import LOG_PATTERN, read_batch
from stepwatch.store.store import Store

log = logging.getLogger(__name__)

_DEEPEST_SEARCH = 4


def pack(root: Project, projects: Mapping[str, Project], folder: Path) -> dict[str, int]:
    """Copy the logs that the results branch lacked at the last pull. How many, by project."""
    if any(folder.resolve().is_relative_to(each.results_dir) for each in projects.values()):
        raise UsageError(f"{folder} is inside the results. Pack into another folder.")
    tip = last_pulled(root)
    # Also with nothing to pack, since CI drops an empty artifact.
    replace_file(folder / MARKER, MARKER_TEXT)
    counts = dict.fromkeys(projects, 0)
    for name, project in projects.items():
        store = Store(project.results_dir)
        for file, source in store_files(project.results_dir):
            path = f"{project_folder(name)}/{file}"
            if is_log(file) and not tip.has_file(path, source, store.cache):
                replace_file(folder / path, store.masker_of_logs.log(source.read_bytes()))
                counts[name] += 1
    return counts


def last_pulled(root: Project) -> Tip:
    try:
        branch = results_branch(root)
        return branch.last_fetched() if branch else Tip()
    except StepwatchError as error:
        log.warning("Nothing is known of the results branch. %s", error)
        return Tip()


@dataclass(frozen=True)
class Arrived:
    logs: int
    missing: list[Shard]


def merge(projects: Mapping[str, Project], folders: Sequence[Path]) -> dict[str, Arrived]:
    found = {folder: list(_sources(folder, _DEEPEST_SEARCH)) for folder in folders}
    empty = ", ".join(str(folder) for folder, sources in found.items() if not sources)
    if not any(found.values()):
        raise UsageError(
            f"There are no results in {empty}. Name a folder that `stepwatch pack` wrote, "
            "a results folder, or one that holds several of them."
        )
    if empty:
        log.warning("There are no results in %s.", empty)
    incoming: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for source in sorted({source for sources in found.values() for source in sources}):
        for name, theirs in _stores(source, projects):
            incoming[name] += store_files(theirs)
    arrived = {}
    for name in (name for name in projects if name in incoming):
        files = sorted(incoming[name], key=lambda each: merging_order(each[0]))
        store = Store(projects[name].results_dir)
        merged = merge_into(store, ((file, path.read_bytes()) for file, path in files))
        arrived[name] = Arrived(merged.logs, missing_shards(store.logs.history))
    return arrived


def _sources(folder: Path, depth: int) -> Iterator[Path]:
    """Packs and results folders."""
    inner = subfolders(folder)
    is_store = any((each / "batches").is_dir() or (each / MACHINE_FILE).is_file() for each in inner)
    if is_store or (folder / MARKER).is_file():
        yield folder
    elif depth:
        for each in inner:
            yield from _sources(each, depth - 1)


def _stores(source: Path, projects: Mapping[str, Project]) -> Iterator[tuple[str, Path]]:
    if not (source / MARKER).is_file():
        yield _owner(source, projects), source
        return
    names = {project_folder(name): name for name in projects}
    for store in subfolders(source):
        if store.name in names:
            yield names[store.name], store
        else:
            log.warning("%r is of another project, and is left out.", str(store))


def _owner(store: Path, projects: Mapping[str, Project]) -> str:
    """A results folder does not bear its project's name, but its logs do."""
    logs = (path for file, path in store_files(store) if Path(file).match(LOG_PATTERN))
    logged = {batch.project for batch in map(read_batch, logs) if batch}
    fitting = [name for name, p in projects.items() if not logged or p.settings.project in logged]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise UsageError(f"{store} could be of {' or '.join(fitting)}. Say which with --project.")
    raise UsageError(
        f"{store} holds results of {min(logged)!r}, not of {' or '.join(projects)}. "
        "Give that project's --config."
    )
