"""How a function's source differs between two revisions, whose files must still be in place."""

import difflib
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.source_text import (
    Source,
    functions_in,
    lines_of,
    names_read,
    settings_in,
)
from stepwatch.masking import masked
from stepwatch.model.culprits import Edit, Hunk

_MOST_LINES = 8
_LONGEST_LINE = 200
_SHORT_BODY = 3
_NOTHING = Source(0, [])


class _Block(NamedTuple):
    distance: int
    line: int
    lines: list[str]


class SourceDiff(NamedTuple):
    before: Profile
    after: Profile
    costlier_after: bool
    """Line numbers that are passed in are the costlier side's."""

    def edit(self, function: Function) -> Edit:
        before, after = self._sources(function)
        if before and after:
            differs = before.stripped != after.stripped or _changes(before, after)
            return "changed" if differs else ""
        return "added" if after else "removed" if before else ""

    def hunk(self, function: Function, line: int) -> Hunk:
        """The changed lines that are nearest to `line`."""
        before, after = (each or _NOTHING for each in self._sources(function))
        return _hunk(function, self._blocks(before, after, line))

    def settings(self, function: Function) -> Hunk:
        """What changed of the constants and imports of its file that a function reads."""
        files = [lines_of(_path_of(function, each)) for each in (self.before, self.after)]
        if files[0] == files[1]:
            return _hunk(function, ())
        source = self._sources(function)[self.costlier_after] or _NOTHING
        old, new = map(settings_in, files)
        blocks: dict[int, list[_Block]] = {}
        for name in names_read(files[self.costlier_after], source) & old.keys() & new.keys():
            for was, now in zip(old[name], new[name], strict=False):
                if was.meaning != now.meaning:
                    blocks[now.source.first_line] = [*self._blocks(was.source, now.source, 0)]
        return _hunk(function, chain(*blocks.values()))

    def code(self, function: Function, line: int) -> str:
        lines = lines_of(_path_of(function, self.after if self.costlier_after else self.before))
        return masked(lines[line - 1].strip())[:_LONGEST_LINE] if 0 < line <= len(lines) else ""

    def _sources(self, function: Function) -> tuple[Source | None, Source | None]:
        # Before Python 3.11 a profile has only the last part of a name. The line tells the rest.
        names = (_name_at_its_line(function, each) for each in (self.after, self.before))
        name = next(filter(None, names), function.name)
        return _source(function, name, self.before), _source(function, name, self.after)

    def _blocks(self, before: Source, after: Source, line: int) -> Iterator[_Block]:
        for gone, come in _changes(before, after):
            own, at = (come, line - after.first_line)
            if not self.costlier_after:
                own, at = gone, line - before.first_line
            distance = max(own.start - at, at - own.stop + 1, 0) if line else 0
            size = len(gone) + len(come)
            offset = at - own.start
            gone = _near(gone, gone.start + offset, max(_MOST_LINES // 3, _MOST_LINES - len(come)))
            come = _near(come, come.start + offset, _MOST_LINES - len(gone))
            texts = [f"-{before.lines[i]}" for i in gone] + [f"+{after.lines[j]}" for j in come]
            first = after.first_line + come.start if after.lines else before.first_line + gone.start
            yield _Block(distance, first, texts + ["..."] * (size > len(texts)))


def _changes(before: Source, after: Source) -> list[tuple[range, range]]:
    """The lines that went and came. Indentation counts where it puts a line in another block."""
    if before.lines == after.lines:
        return []
    was, now = before.depths(), after.depths()
    found: list[tuple[range, range]] = []
    matcher = difflib.SequenceMatcher(None, before.stripped, after.stripped, False)
    for tag, i1, i2, j1, j2 in matcher.get_opcodes():
        if tag != "equal":
            found.append((range(i1, i2), range(j1, j2)))
            continue
        starts = [(i, j) for i, j in enumerate(range(j1, j2), i1) if i in was and j in now]
        for shift, run in groupby(starts, lambda pair: now[pair[1]] - was[pair[0]]):
            pairs = [*run]
            (i, j), (last_i, last_j) = pairs[0], pairs[-1]
            if shift and found and pairs[0] == starts[0]:
                # The edit above it explains the shift, and a long body would crowd that out.
                if last_j - j1 < _SHORT_BODY:
                    gone, come = found.pop()
                    found.append((range(gone.start, last_i + 1), range(come.start, last_j + 1)))
            elif shift:
                found.append((range(i, last_i + 1), range(j, last_j + 1)))
    return found


def _hunk(function: Function, found: Iterable[_Block]) -> Hunk:
    lines: list[str] = []
    blocks = sorted(found)
    for count, block in enumerate(blocks):
        if lines and len(lines) + len(block.lines) > _MOST_LINES:
            blocks, lines = blocks[:count], [*lines, "..."]
            break
        lines += block.lines
    blocks.sort(key=lambda each: each.line)
    shown = [masked(text)[:_LONGEST_LINE] for block in blocks for text in block.lines]
    shown += ["..."] * (len(lines) > len(shown) and shown[-1] != "...")
    return Hunk(function.file, function.name, blocks[0].line if blocks else 0, tuple(shown))


def _near(numbers: range, centre: int, most: int) -> range:
    start = max(numbers.start, min(centre - most // 2, numbers.stop - most))
    return range(start, min(start + most, numbers.stop))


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
        lines = lines_of(_path_of(function, profile))
        return Source(1, lines) if lines else None
    if not function.is_python or function.name.endswith(">"):
        return None
    _, line = profile.places.get(function, ("", 0))
    defined = functions_in(_path_of(function, profile))
    found = [source for each, source in defined if each == name]
    found = found or [x for each, x in defined if line and each.endswith(f".{function.name}")]
    return min(found, key=lambda source: abs(source.first_line - line), default=None)
