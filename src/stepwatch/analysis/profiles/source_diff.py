"""Whether a function was edited between two revisions, whose files must still be in place."""

from pathlib import Path
from typing import NamedTuple

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.source_text import Source, functions_in, line_of, module_in
from stepwatch.model.culprits import Edit


class SourceDiff(NamedTuple):
    before: Profile
    after: Profile
    costlier_after: bool
    """Line numbers that are passed in are the costlier side's."""

    def edit(self, function: Function) -> Edit:
        before, after = self._sources(function)
        if before and after:
            return "changed" if before.differs_from(after) else ""
        return "added" if after else "removed" if before else ""

    def code(self, function: Function, line: int) -> str:
        return line_of(_path_of(function, self.after if self.costlier_after else self.before), line)

    def _sources(self, function: Function) -> tuple[Source | None, Source | None]:
        # Before Python 3.11 a profile has only the last part of a name. The line tells the rest.
        names = (_name_at_its_line(function, each) for each in (self.after, self.before))
        name = next(filter(None, names), function.name)
        return _source(function, name, self.before), _source(function, name, self.after)


def _path_of(function: Function, profile: Profile) -> str:
    """Even if that revision never called it."""
    path, _ = profile.places.get(function, ("", 0))
    paths = [path] if path else [folder + function.file for folder in profile.search_path]
    return next((each for each in paths if Path(each).is_file()), "")


def _name_at_its_line(function: Function, profile: Profile) -> str:
    path, line = profile.places.get(function, ("", 0))
    defined = functions_in(path) if line else ()
    names = (name for name, source in defined if source.first_line == line)
    return next((name for name in names if f".{name}".endswith(f".{function.name}")), "")


def _source(function: Function, name: str, profile: Profile) -> Source | None:
    if function.is_import:
        return module_in(_path_of(function, profile))
    if not function.is_python or function.name.endswith(">"):
        return None
    _, line = profile.places.get(function, ("", 0))
    defined = functions_in(_path_of(function, profile))
    found = [source for each, source in defined if each == name]
    found = found or [x for each, x in defined if line and each.endswith(f".{function.name}")]
    return min(found, key=lambda source: abs(source.first_line - line), default=None)
