"""The edits between two commits, or between two unpacked releases."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from stepwatch.model.footprints import Edit, Footprint
from stepwatch.sources.edits.python_files import edits_in
from stepwatch.sources.git.repository import Repository, git
from stepwatch.sources.git.trees import Exporter, TrackedFile
from stepwatch.sources.runnable import Runnable

_BESIDE_THE_CODE = r"\.[^/]*|tests?(_\w+)?|docs?|examples?|bench(es|marks?)|asv_\w+|notebooks"
_ASIDE = re.compile(
    rf"(?i)({_BESIDE_THE_CODE})(/.*)?|(.*/)?(tests/.*|.*\.(md|rst|pyi|ipynb)|py\.typed"
    r"|(readme|licen[cs]e|notice|authors|change(s|log)|news)(\.txt)?|.*\.dist-info/.*)"
)
_A_TEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test\.py|conftest\.py)")
_BUILDS = ("setup.py", "hatch_build.py", "pdm_build.py")


class Edits:
    """Parsing takes long, so a file is parsed only when it is asked about."""

    def __init__(self, files: Sequence[str], read: Callable[[str], tuple[bytes, bytes]]) -> None:
        self.files = files
        self._read = read
        self._known: dict[str, list[Edit]] = {}

    def of(self, file: str) -> list[Edit]:
        if not _is_code(file):
            return [Edit(file, "aside" if _ASIDE.fullmatch(file) else "input")]
        if file not in self._known:
            self._known[file] = [*edits_in(file, *self._read(file))]
        return self._known[file]

    def files_near(self, footprint: Footprint) -> Iterator[str]:
        """Yield the files whose edits may touch a row, without parsing any."""
        for file in self.files:
            is_anywhere = not _ASIDE.fullmatch(file) and (footprint.partial or not _is_code(file))
            if is_anywhere or footprint.imports(file) or footprint.reads(file):
                yield file

    def touching(self, footprint: Footprint) -> Iterator[Edit]:
        edits = (edit for file in self.files_near(footprint) for edit in self.of(file))
        return filter(footprint.is_touched_by, edits)

    def of_project(self, modules: Collection[str], used: Footprint) -> list[Edit]:
        """Return the edits of these modules' code, and of other Python files that are in use."""
        folders = "|".join(re.escape(each.replace(".", "/")) for each in modules)
        shipped = re.compile(rf"(.*/)?({folders})(/.*|\.py)")
        files = (
            file
            for file in self.files
            if used.imports(file) or (shipped.fullmatch(file) and not _ASIDE.fullmatch(file))
            if _is_code(file) and not _A_TEST.fullmatch(file)
        )
        return [edit for file in files for edit in self.of(file)]

    def functions_to_time(self, modules: Collection[str]) -> list[Edit]:
        """Return the edited functions, or with none, those of files whose constants changed."""
        edits = self.of_project(modules, Footprint())
        changed = (each.file for each in edits if each.kind == "state")
        beside = (x for file in changed for x in edits_in(file, b"", self._read(file)[1]))
        return _functions(edits) or _functions(beside)


def changed_files(
    repository: Repository, commits: Sequence[str]
) -> list[dict[str, tuple[TrackedFile, TrackedFile]]]:
    """Return the files that differ from each commit to the next, as they are before and after."""
    steps = "".join(f"{after} {before}\n" for before, after in pairwise(commits))
    query = "diff-tree", "-r", "-z", "--always", "--no-renames", "--no-abbrev", "--stdin"
    fields = iter(git(repository.path, *query, stdin=steps.encode()).split(b"\0")[:-1])
    changes: list[dict[str, tuple[TrackedFile, TrackedFile]]] = []
    for field in fields:
        if field.startswith(b":"):
            old_mode, new_mode, old, new, _ = field[1:].split()
            path = os.fsdecode(next(fields))
            changes[-1][path] = TrackedFile(path, old_mode, old), TrackedFile(path, new_mode, new)
        else:
            changes.append({})
    return changes


def edits_along(repository: Repository, commits: Sequence[str]) -> list[Edits]:
    """Return the edits from each commit to the next."""
    changes = changed_files(repository, commits)

    @cache
    def contents(step: int, side: int) -> dict[str, bytes]:
        files = (both[side] for path, both in changes[step].items() if _is_code(path))
        present = [each for each in files if each.mode.startswith(b"100")]
        found = Exporter(repository).contents(commits[step + side], present)
        return {file.path: content for file, content in found}

    def read(step: int, file: str) -> tuple[bytes, bytes]:
        return contents(step, 0).get(file, b""), contents(step, 1).get(file, b"")

    return [Edits([*files], partial(read, step)) for step, files in enumerate(changes)]


def edits_of_releases(before: Runnable, after: Runnable) -> Edits:
    old, new = installed_files(before), installed_files(after)

    def read(name: str) -> tuple[bytes, bytes]:
        return _content(old.get(name)), _content(new.get(name))

    return Edits([name for name in sorted(old | new) if len({*read(name)}) > 1], read)


def is_aside(file: str) -> bool:
    """Whether it is a document, a test or the like, which a row seldom uses."""
    return bool(_ASIDE.fullmatch(file))


def _functions(edits: Iterable[Edit]) -> list[Edit]:
    return [each for each in edits if each.kind == "function"]


def _is_code(file: str) -> bool:
    return file.endswith(".py") and file.rpartition("/")[2] not in _BUILDS


def installed_files(runnable: Runnable) -> dict[str, Path]:
    return {
        str(path.relative_to(folder)): path
        for folder in runnable.paths
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }


def _content(path: Path | None) -> bytes:
    return path.read_bytes() if path else b""
