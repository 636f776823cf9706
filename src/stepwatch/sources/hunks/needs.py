"""Which hunks must go together for the code to run, by their names and by what has failed."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath

from stepwatch.model.footprints import OUTSIDE_FUNCTIONS, Edit, Footprint
from stepwatch.model.records import Failure
from stepwatch.sources.edits.revisions import is_aside
from stepwatch.sources.hunks.diff import CommitDiff, Part, Piece
from stepwatch.sources.hunks.names import (
    MEMBER,
    PARAMETER,
    Mention,
    Names,
    Symbol,
    names_in,
    parsed,
)
from stepwatch.stats.bisection.subsets import closure

_WORD = re.compile(r"[^\W\d]\w*")
_SHORTEST_MOVED_LINE = 12

_Graph = dict[Piece, set[Piece]]


class Needs:
    """`used` is what the row ran at both ends. A part need not keep any other code working."""

    def __init__(self, diff: CommitDiff, used: Footprint) -> None:
        self._diff, self._used = diff, used
        self._names = cache(self._read_names)
        self._to_run: _Graph = defaultdict(set)
        self._needed_by: _Graph = defaultdict(set)
        """The other way round, and for all code, since a patch is meant to be kept."""
        self._code = [x for x in diff.pieces if x.file.endswith(".py") and self._matters(x.file)]
        for piece, needed, runs in (*self._by_names(0), *self._by_names(1), *self._by_moves()):
            self._needed_by[needed].add(piece)
            if runs:
                self._to_run[piece].add(needed)

    def functions_of(self, piece: Piece) -> set[str]:
        """Return the functions whose code it changes. Comments and docstrings are no code."""
        return {
            names.functions.get(line, OUTSIDE_FUNCTIONS)
            for side, span in enumerate(piece.spans)
            for names in [self._names(piece.file, side)]
            for line in span
            if line in names.code
        }

    def runnable(self, pieces: Iterable[Piece]) -> Part:
        """Return these with all that they need."""
        part = closure(pieces, self._to_run)
        while lacking := {x for file in {y.file for y in part} for x in self._to_parse(file, part)}:
            part = closure(part | lacking, self._to_run)
        return part

    def learn_from(self, part: Part, failure: Failure) -> bool:
        """Note what a part that failed may have lacked. False if the failure gives no hint."""
        named = {*re.findall(r"(\w+)(?:['\"]|\(\))", failure.message)}
        frames = {*re.findall(r"(?m)\", line \d+, in (\w+)$", failure.output)}
        by_word = {x for x in self._code if named & self._words(x) and self._may_run(x)}
        by_frame = {
            piece
            for piece in self._code
            if any(name.rpartition(".")[2] in frames for name in self.functions_of(piece))
        }
        for involved in (by_word, by_frame):
            if involved - part:
                for piece in involved & part or part:
                    self._to_run[piece] |= involved - part
                return True
        return False

    def dependents(self, piece: Piece, part: Part) -> Part:
        """Return the pieces of a part that cannot run without this one, and itself."""
        return frozenset(each for each in part if piece in closure([each], self._to_run))

    def to_undo(self, part: Part) -> Part:
        """Return what undoing a part takes. What the rest of the change needs of it stays."""
        needs = {piece: closure([piece], self._to_run) for piece in part}
        acting = [x for x in part if all(y in needs[x] for y in part if x in needs[y])]
        undone = closure(acting, self._needed_by)
        return undone | {x for x in part if closure([x], self._needed_by) <= undone | part}

    def _matters(self, file: str) -> bool:
        return self._used.imports(file) or not is_aside(file)

    def _is_loaded(self, file: str) -> bool:
        return self._used.partial or self._used.imports(file)

    def _runs(self, file: str, function: str) -> bool:
        if function == OUTSIDE_FUNCTIONS or self._used.partial:
            return self._is_loaded(file)
        return self._used.calls_of(Edit(file, "function", function)) is not None

    def _may_run(self, piece: Piece) -> bool:
        return any(self._runs(piece.file, each) for each in self.functions_of(piece))

    def _words(self, piece: Piece) -> set[str]:
        lines = *self._diff.text(piece, 0), *self._diff.text(piece, 1)
        return {*_WORD.findall(b"".join(lines).decode(errors="replace")), _module(piece.file)}

    def _read_names(self, file: str, side: int) -> Names:
        """Parsing takes long, so the words of a file that is not imported stand for its names."""
        source = self._diff.content(file, side)
        is_code = file.endswith(".py") and self._matters(file)
        if not (names := names_in(source) if is_code and self._is_loaded(file) else None):
            names = Names()
            for piece in self._diff.by_file[file] if is_code else ():
                for at, line in zip(piece.spans[side], self._diff.text(piece, side), strict=True):
                    words = _WORD.findall(line.decode(errors="replace"))
                    names.used[at] = {Mention(Symbol(MEMBER, x), OUTSIDE_FUNCTIONS) for x in words}
                    names.code.add(at)
        if source:
            names.bound[0].add(Symbol(MEMBER, _module(file)))
        return names

    def _by_names(self, side: int) -> Iterator[tuple[Piece, Piece, bool]]:
        """Yield a piece, one that it needs, and whether the row depends on that.

        The use of a new name needs its definition. Removing a name needs its uses removed.
        """

        @cache
        def on_the_other_side(file: str) -> tuple[set[Symbol], set[Symbol]]:
            names = self._names(file, 1 - side)
            used = {each.symbol for mentions in names.used.values() for each in mentions}
            return set[Symbol]().union(*names.bound.values()), used

        def key(piece: Piece, symbol: Symbol) -> tuple[str, Symbol]:
            return "" if symbol.scope in (MEMBER, PARAMETER) else piece.file, symbol

        binders: dict[tuple[str, Symbol], set[Piece]] = defaultdict(set)
        for piece in self._code:
            bound = self._names(piece.file, side).bound
            for symbol in (each for line in piece.spans[side] for each in bound.get(line, ())):
                if symbol not in on_the_other_side(piece.file)[0]:
                    binders[key(piece, symbol)].add(piece)
        for user in self._code:
            used = self._names(user.file, side).used
            for symbol, function in {x for line in user.spans[side] for x in used.get(line, ())}:
                # An attribute that the file has on both sides is probably another object's.
                if key(user, symbol)[0] or symbol not in on_the_other_side(user.file)[1]:
                    runs = self._runs(user.file, function)
                    for binder in binders.get(key(user, symbol), ()):
                        yield (user, binder, runs) if side else (binder, user, runs)

    def _by_moves(self) -> Iterator[tuple[Piece, Piece, bool]]:
        """Half of a move would do the work twice, or not at all."""
        holders: dict[tuple[str, bytes], tuple[list[Piece], list[Piece]]]
        holders = defaultdict(lambda: ([], []))
        for piece in filter(self._may_run, self._code):
            for side in (0, 1):
                code = self._names(piece.file, side).code
                for at, line in zip(piece.spans[side], self._diff.text(piece, side), strict=True):
                    if at in code and len(line.strip()) >= _SHORTEST_MOVED_LINE:
                        holders[piece.file, line.strip()][side].append(piece)
        for removing, adding in holders.values():
            if len(removing) == len(adding) == 1:
                yield from ((removing[0], adding[0], True), (adding[0], removing[0], True))

    def _to_parse(self, file: str, part: Collection[Piece]) -> list[Piece]:
        """Return the next piece to try adding, if the file is no valid Python with just these."""
        pieces = self._diff.by_file[file]
        others = [each for each in pieces if each not in part]
        if not (others and file.endswith(".py")):
            return []
        error = parsed(self._diff.mixed(file, part))
        if not isinstance(error, SyntaxError):
            return []
        if isinstance(parsed(self._diff.content(file, 1)), SyntaxError):
            return []  # It is for a later Python than this one.
        distances, shift = {}, 1 - (error.lineno or 0)
        for piece in pieces:
            old, new = piece.spans
            distances[piece] = max(old.start + shift, -old.stop - shift, 0)
            shift += (len(new) - len(old)) * (piece in part)
        return [min(others, key=distances.__getitem__)]


def _module(file: str) -> str:
    path = PurePosixPath(file)
    return path.parent.name if path.stem == "__init__" else path.stem
