"""A commit that runs as it is, with nothing built."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from stepwatch.config.packaging_files import METADATA_FILES, Metadata, parse_metadata, text_of
from stepwatch.errors import BuildError, UsageError
from stepwatch.sources.git.trees import Exporter
from stepwatch.sources.survey import Survey, survey

_USERS_OWN = re.compile(r"\..*|tests?|docs?|bench(es|marks?)|(setup|conftest)\.py")
_LAUNCHER = """\
#!python
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""


class CommitSources:
    def __init__(self, exporter: Exporter, commit: str, subdir: str, folder: Path) -> None:
        self._exporter = exporter
        self._commit = commit
        self._subdir = subdir
        self._folder = folder
        self.top = folder / subdir

    @cached_property
    def metadata(self) -> Metadata:
        files = self._exporter.read(self._commit, self._subdir, METADATA_FILES)
        texts = {name: text.decode("utf-8-sig", errors="replace") for name, text in files.items()}
        try:
            return parse_metadata(texts, self._commit[:10])
        except UsageError as error:
            raise BuildError(str(error)) from None

    def export(self, paths: Sequence[str]) -> None:
        within = [str(PurePosixPath(self._subdir, path)) for path in paths]
        self._exporter.export(self._commit, within, self._folder)

    def survey_and_export(self, project: str) -> Survey | None:
        """Export the project's code, as `init` would find it. None if it cannot be told."""
        files = self._exporter.names(self._commit, self._subdir)
        # Packages read a VERSION or README beside them.
        loose = [name for name in files if "/" not in name and not name.endswith(".py")]
        # A script finds all the code at the top of a clone, and must not get the work tree's.
        tops = {name.partition("/")[0] for name in files if name.endswith(".py")}
        others = sorted(each for each in tops if not _USERS_OWN.fullmatch(each))

        def code_in(paths: Sequence[str]) -> str:
            self.export([*paths, *loose, *others])
            own = (x for path in paths for x in (self.top / path, *(self.top / path).rglob("*.py")))
            return "\n".join(map(text_of, own))

        try:
            return survey(self.metadata, files, code_in, None, project)
        except UsageError:
            return None

    def scripts(self) -> dict[str, bytes]:
        """What installing it would put on the PATH."""
        scripts = {}
        with suppress(BuildError):  # Its sources may run all the same.
            files = self._exporter.read(self._commit, self._subdir, self.metadata.script_files)
            scripts = {PurePosixPath(name).name: text for name, text in files.items()}
            for name, target in self.metadata.scripts.items():
                module, _, function = target.partition("[")[0].replace(" ", "").partition(":")
                first = function.partition(".")[0]
                launcher = _LAUNCHER.format(module=module, first=first, function=function)
                scripts[PurePosixPath(name).name] = launcher.encode()
        return scripts
