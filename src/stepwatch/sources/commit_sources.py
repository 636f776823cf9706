"""A commit's files, and the Python projects among them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from stepwatch.config.packaging_files import (
    METADATA_FILES,
    PACKAGING_FILES,
    Metadata,
    parse_metadata,
)
from stepwatch.errors import BuildError, UsageError
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.trees import Exporter

USERS_OWN = re.compile(r"\..*|tests?|docs?|bench(es|marks?)|(setup|conftest)\.py")
_HOLDS_SPECIMENS = re.compile(
    r"\..*|tests?|testing|test[-_]?data|fixtures|docs?|examples?|_?vendor(ed)?|third[-_]?party"
)


def inside(path: str, folder: str) -> bool:
    """Whether a path of the repository is `folder` or lies in it."""
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def joined(*parts: str) -> str:
    return str(PurePosixPath(*parts))


class CommitSources:
    def __init__(self, repository: Repository, exporter: Exporter, commit: str) -> None:
        self.repository = repository
        self.id = commit
        self._exporter = exporter
        self.blobs, self._submodules = exporter.blobs(commit)
        self._metadata: dict[str, Metadata] = {}

    def has(self, path: str) -> bool:
        return path in self.blobs or any(inside(each, path) for each in self.blobs)

    def files_in(self, folder: str) -> list[str]:
        """Relative to that folder."""
        return [x.removeprefix(f"{folder}/") for x in self.blobs if inside(x, folder)]

    def read(self, folder: str, names: Sequence[str]) -> dict[str, bytes]:
        return self._exporter.read(self.id, folder, names)

    def export(self, paths: Iterable[str], folder: Path) -> None:
        self._exporter.export(self.id, sorted(set(paths)), folder)

    def metadata(self, folder: str) -> Metadata:
        if folder not in self._metadata:
            self._read_metadata([folder])
        if folder not in self._metadata:
            self._metadata[folder] = self._parse(self.read(folder, METADATA_FILES), folder)
        return self._metadata[folder]

    def surroundings(self, folder: str) -> set[str]:
        """What a project's code may read beside itself. Submodules would have to be fetched."""
        files = self.files_in(folder)
        tops = {file.partition("/")[0] for file in files}
        with_code = {file.partition("/")[0] for file in files if file.endswith(".py")}
        costly = {x for x in tops if any(inside(y, joined(folder, x)) for y in self._submodules)}
        wanted = {top for top in (tops - costly) | with_code if not USERS_OWN.fullmatch(top)}
        hidden_files = {file for file in files if file[0] == "." and "/" not in file}
        return {joined(folder, each) for each in wanted | hidden_files}

    @cached_property
    def projects(self) -> dict[str, str]:
        """Each project's folder by its name, or by the folder's where the name is computed."""
        paths = (PurePosixPath(x) for x in self.blobs if x.endswith(PACKAGING_FILES))
        folders = {path.parent for path in paths if path.name in PACKAGING_FILES}
        self._read_metadata(["."])
        named = self._metadata["."].text if "." in self._metadata else ""
        real = (
            folder
            for folder in folders
            if not any(map(_HOLDS_SPECIMENS.fullmatch, folder.parts))
            or re.search(rf"'path': '(\./)?{re.escape(str(folder))}/?'", named)
        )
        deepest_first = sorted(real, key=lambda folder: (-len(folder.parts), folder))
        self._read_metadata([*map(str, deepest_first)])
        return {
            canonicalize_name(metadata.name or folder.name): str(folder)
            for folder in deepest_first
            if (metadata := self._metadata.get(str(folder))) and metadata.text
        }

    def project_dir(self, name: str, usual: str) -> str:
        """Where the project lies at this commit. `usual` is where it lies in the work tree."""
        wanted, here = canonicalize_name(name), self.metadata(usual)
        if here.text and canonicalize_name(here.name or name) == wanted:
            return usual
        if wanted in self.projects:
            return self.projects[wanted]
        if here.text or not self.projects:
            return usual if self.has(usual) else "."
        if not self.has(usual):
            return "." if "." in self.projects.values() else usual
        return self.projects.get(self._former_name(usual), usual)

    def _former_name(self, folder: str) -> str:
        """The name of a project that has since left this folder."""
        paths = [joined(folder, name) for name in PACKAGING_FILES]
        if earlier := self.repository.before_removal(self.id, paths):
            with suppress(BuildError):
                files = self._exporter.read(earlier, folder, PACKAGING_FILES)
                return canonicalize_name(self._parse(files, folder).name or "")
        return ""

    def _read_metadata(self, folders: Sequence[str]) -> None:
        """In one go, as a repository may hold hundreds. Those that are not valid are left out."""
        lacking = [folder for folder in folders if folder not in self._metadata]
        paths = [joined(folder, name) for folder in lacking for name in METADATA_FILES]
        contents = self.read(".", [path for path in paths if path in self.blobs])
        for folder in lacking:
            files = {name: contents.get(joined(folder, name), b"") for name in METADATA_FILES}
            with suppress(BuildError, AttributeError, TypeError):
                self._metadata[folder] = self._parse(files, folder)

    def _parse(self, files: dict[str, bytes], folder: str) -> Metadata:
        try:
            return _parsed(tuple(files.items()))
        except UsageError as error:
            raise BuildError(joined(self.id[:10], folder) + str(error)) from None


@cache
def _parsed(files: tuple[tuple[str, bytes], ...]) -> Metadata:
    return parse_metadata({name: text.decode("utf-8-sig", "replace") for name, text in files}, "")
