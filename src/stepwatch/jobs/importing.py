"""`stepwatch import`: add other tools' history, or an export, to a store."""

import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from stepwatch.config.project import Project
from stepwatch.errors import UsageError
from stepwatch.fleet.layout import belongs_in_store
from stepwatch.fleet.merging import merge_into
from stepwatch.job_results.importing import Imported, ImportedFile
from stepwatch.jobs.detect import Results, warn_of_skipped_files
from stepwatch.model.records import Revision
from stepwatch.report.wording import some_of
from stepwatch.sources.releases.selection import release_id
from stepwatch.store.files import as_text, check_writable
from stepwatch.store.history import History, SkippedFile
from stepwatch.store.importers.additions import Addition, Additions
from stepwatch.store.importers.foreign import READ, ForeignFileError
from stepwatch.store.importers.reading import files_in, read_history
from stepwatch.store.importers.records import FileHistory
from stepwatch.store.masking import masked_history

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_UNNAMED = "Benchmarks"
_UNKNOWN_PACKAGE = "unknown"


def import_files(
    results: Results, paths: Sequence[Path], machine: str | None, commit: str | None
) -> Imported:
    """A bad file costs only itself, and nothing is written before every file has been read."""
    if machine is not None and not _can_name_a_machine(machine):
        raise UsageError(
            f"{machine!r} cannot name a folder of results. Give --machine a name such as ci-linux."
        )
    if commit is not None and not _HASH.fullmatch(commit):
        raise UsageError(f"--commit {commit!r} is no full hash. `git rev-parse` prints one.")
    store, project = results.store, results.project
    check_writable(store.folder)
    additions, imported = Additions(store), Imported(store.folder)
    files: dict[Path, FileHistory] = {}
    warn_of_skipped_files(additions.history)
    revision_named = partial(_revision, additions.history.copy(), project)

    def read(path: Path) -> FileHistory:
        return masked_history(_on_machine(read_history(path, commit, revision_named), machine))

    for path in dict.fromkeys(paths):
        with _skipping(path, imported):
            files |= _read_folder(path, read, imported) if path.is_dir() else {path: read(path)}
    for path, file in sorted(files.items(), key=lambda each: each[1].began):
        with _skipping(path, imported):
            name = project.settings.project if project else file.project
            addition = additions.add(file, name or _stored_project(additions.history))
            imported.files.append(_summary(path, file, addition))
    hosts = {x for file in imported.files if file.kind == "pytest-benchmark" for x in file.machines}
    if len(hosts) > 1:
        imported.notes.append(
            f"The results of {len(hosts)} hosts ({some_of(sorted(hosts))}) are never compared. "
            "If they are one pool of runners, import with --machine NAME."
        )
    if additions.logs:
        check_writable(*{(store.folder / name).parent for name in additions.logs})
        merge_into(store, additions.logs.items())
    return imported


def _read_folder(
    folder: Path, read: Callable[[Path], FileHistory], imported: Imported
) -> dict[Path, FileHistory]:
    """Files of other kinds lie beside results, and are an error only where there are no results."""
    files, foreign, paths = {}, {}, [*files_in(folder)]
    for path in paths:
        with _skipping(path, imported):
            try:
                files[path] = read(path)
            except ForeignFileError as error:
                foreign[as_text(path.relative_to(folder))] = str(error)
    if not paths:
        raise ValueError(f"it holds no JSON, data.js or CSV. `import` reads {READ}")
    if len(foreign) == len(paths):
        reason = statistics.mode(foreign.values())
        name = next(name for name in foreign if foreign[name] == reason)
        raise ValueError(f"none of its files can be read. As for {name}, {reason}")
    if foreign:
        imported.notes.append(
            f"Passed over in {as_text(folder)}, as of another kind: {some_of(foreign)}."
        )
    return files


@contextmanager
def _skipping(path: Path, imported: Imported) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        reason = error.strerror if isinstance(error, OSError) else None
        imported.skipped_files.append(SkippedFile(as_text(path), reason or str(error)))


def _can_name_a_machine(name: str) -> bool:
    return "/" not in name and belongs_in_store(f"{name}/batches/log.jsonl")


def _on_machine(file: FileHistory, machine: str | None) -> FileHistory:
    named = sorted({run.machine for run in file.runs})
    if machine and named[1:]:
        raise ValueError(f"it has several machines ({some_of(named)}), which --machine would mix")
    if machine:
        file.runs = [run._replace(machine=machine) for run in file.runs]
    elif unfit := [name for name in named if not _can_name_a_machine(name)]:
        raise ValueError(f"its machine {unfit[0][:60]!r} cannot name a folder. Use --machine NAME")
    return file


def _revision(
    history: History, project: Project | None, name: str, package: str | None, date: int
) -> Revision:
    """`package` is None in an export from before that column, where a version means a release."""
    if package == "" or (package is None and (_HASH.fullmatch(name) or name in history.revisions)):
        return Revision(name, date)
    try:
        version = Version(name)
    except InvalidVersion:
        if package:
            raise ValueError(f"{name[:60]!r} is no version of {package}") from None
        return Revision(name, date)
    package = package or _likely_package(history, project, name)
    return Revision(release_id(package, version), date, package=package, version=name)


def _likely_package(history: History, project: Project | None, version: str) -> str:
    releases = sorted(history.revisions.values(), key=lambda each: each.version != version)
    stored = next((each.package for each in releases if each.package), None)
    if stored or not project:
        return stored or _UNKNOWN_PACKAGE
    settings = project.settings
    return canonicalize_name(settings.stepwatch.releases.package or settings.project)


def _stored_project(history: History) -> str:
    return next((batch.project for batch in history.batches), _UNNAMED)


def _summary(path: Path, file: FileHistory, addition: Addition) -> ImportedFile:
    values = [value for run in addition.runs for value in run.values]
    notes = list(file.notes) if values else []
    if addition.guessed:
        notes.append(
            "It has no higher_is_better, so higher is taken as better only for a unit such as "
            "items/s."
        )
    if values and any(each.package == _UNKNOWN_PACKAGE for each in file.revisions.values()):
        notes.append(f"It names no package, so its releases are those of {_UNKNOWN_PACKAGE!r}.")
    return ImportedFile(
        as_text(path),
        file.format,
        sorted({run.machine for run in file.runs}),
        len(values),
        len({value.row.label for value in values}),
        len({value.revision for value in values}),
        addition.already_stored,
        addition.superseded,
        notes,
    )
