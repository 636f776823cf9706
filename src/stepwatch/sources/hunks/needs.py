"""Which hunks must go together for the code to run, by their names and by what has failed."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from stepwatch.model.footprints import OUTSIDE_FUNCTIONS, Edit, Footprint
from stepwatch.model.records import Failure
from stepwatch.sources.edits.revisions import is_aside
from stepwatch.sources.hunks.diff import CommitDiff, Part, Piece
from stepwatch.sources.hunks.names import (
    MEMBER,
    MODULE,
    Mention,
    Names,
    Symbol,
    module_of,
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

    def functions_of(self, piece: Piece) -> list[str]:
        """Return the functions whose code it changes. Comments and docstrings are no code."""
        found = (
            names.functions.get(line, OUTSIDE_FUNCTIONS)
            for side in (1, 0)
            for names in [self._names(piece.file, side)]
            for line in piece.spans[side]
            if line in names.code
        )
        return [*dict.fromkeys(found)]

    def docstring_lines(self, file: str, side: int) -> set[int]:
        return self._names(file, side).docstrings

    def unit_of(self, piece: Piece) -> object:
        """Return what is the same for all pieces of one function, with those of its inner ones."""
        outermost = {name.partition(".<locals>.")[0] for name in self.functions_of(piece)}
        named = sorted(outermost - {OUTSIDE_FUNCTIONS})
        return (piece.file, named[0]) if named else piece

    def is_in_the_call(self, piece: Piece) -> bool:
        """Whether the measured call runs its lines, and not only the imports or the setup."""
        edits = (Edit(piece.file, "function", each) for each in self.functions_of(piece))
        return any(map(self._used.calls_of, edits))

    def runnable(self, pieces: Iterable[Piece]) -> Part:
        """Return these with all that they need."""
        return self._made_valid(pieces, self._to_run, lambda part: part)

    def learn_from(self, part: Part, failure: Failure) -> bool:
        """Note what a part that failed may have lacked. False if the failure gives no hint."""
        for involved in self._involved_in(failure):
            if involved - part:
                for piece in involved & part or part:
                    self._to_run[piece] |= involved - part
                return True
        return False

    def _involved_in(self, failure: Failure) -> Iterator[set[Piece]]:
        """Yield sets of pieces that may have to go together, the most certain first."""
        loaded = [each for each in self._code if self._is_loaded(each.file)]
        named = {*re.findall(r"(\w+)(?:['\"]|\(\))", failure.message)}

        def binds_a_name(piece: Piece) -> bool:
            bound = self._names(piece.file, 1).bound
            return any(x.name in named for line in piece.spans[1] for x in bound.get(line, ()))

        yield {*filter(binds_a_name, loaded)}
        # A line of the traceback that the change replaces may no longer fit the rest.
        failed = {line.strip().encode() for line in failure.output.splitlines()} - {b""}
        yield {x for x in loaded if any(y.strip() in failed for y in self._diff.text(x, 0))}
        yield {x for x in loaded if named & self._words(x) and self._may_run(x)}
        for frame in reversed(re.findall(r"(?m)\", line \d+, in (\w+)$", failure.output)):
            yield {x for x in loaded if any(frame in y.split(".") for y in self.functions_of(x))}

    def to_undo(self, part: Part) -> Part:
        """Return what undoing a part takes. What the rest of the change needs of it stays."""
        used = (x for x in part if self._matters(x.file) or self._used.reads(x.file))
        part = frozenset(used) or part
        needs = {piece: closure([piece], self._to_run) for piece in part}
        acting = [x for x in part if all(y in needs[x] for y in part if x in needs[y])]
        undone = closure(acting, self._needed_by)
        undone |= {x for x in part if closure([x], self._needed_by) <= undone | part}
        return self._made_valid(undone, self._needed_by, frozenset(self._diff.pieces).difference)

    def _made_valid(
        self, pieces: Iterable[Piece], needs: _Graph, applied: Callable[[Part], Part]
    ) -> Part:
        """Add to these pieces until each file is valid Python once they are applied, or undone."""
        part = closure(pieces, needs)
        while lacking := {
            piece
            for file in {each.file for each in part}
            for piece in [x for x in self._near_an_error(file, applied(part)) if x not in part][:1]
        }:
            part = closure(part | lacking, needs)
        return part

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
        return {*_WORD.findall(b"".join(lines).decode(errors="replace")), module_of(piece.file)}

    def _read_names(self, file: str, side: int) -> Names:
        """Parsing takes long, so the words of a file that is not imported stand for its names."""
        source = self._diff.content(file, side)
        is_code = file.endswith(".py") and self._matters(file)
        if not (
            names := names_in(source, self._diff.path(file, side))
            if is_code and self._is_loaded(file)
            else None
        ):
            names = Names()
            for piece in self._diff.by_file[file] if is_code else ():
                for at, line in zip(piece.spans[side], self._diff.text(piece, side), strict=True):
                    words = _WORD.findall(line.decode(errors="replace"))
                    names.used[at] = {Mention(Symbol(MEMBER, x), OUTSIDE_FUNCTIONS) for x in words}
                    names.code.add(at)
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
            return "" if symbol.is_shared else piece.file, symbol

        binders: dict[tuple[str, Symbol], set[Piece]] = defaultdict(set)
        for piece in self._code:
            bound = self._names(piece.file, side).bound
            for symbol in (each for line in piece.spans[side] for each in bound.get(line, ())):
                if symbol not in on_the_other_side(piece.file)[0]:
                    binders[key(piece, symbol)].add(piece)
            if piece.moves_from or not self._diff.content(piece.file, 1 - side):
                module = Symbol(MODULE, module_of(self._diff.path(piece.file, side)))
                binders[key(piece, module)].add(piece)
        for user in self._code:
            used = self._names(user.file, side).used
            for symbol, function in {x for line in user.spans[side] for x in used.get(line, ())}:
                # An attribute that the file has on both sides is probably another object's.
                is_exact = not symbol.is_shared or symbol.scope == MODULE
                if is_exact or symbol not in on_the_other_side(user.file)[1]:
                    runs = self._runs(user.file, function)
                    for binder in binders.get(key(user, symbol), ()):
                        yield (user, binder, runs) if side else (binder, user, runs)
                        if binder.moves_from:  # Its old importers and its new ones go with it.
                            yield (binder, user, runs) if side else (user, binder, runs)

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

    def _near_an_error(self, file: str, part: Collection[Piece]) -> list[Piece]:
        """Return the pieces of a file that this part leaves invalid, the nearest first."""
        pieces = self._diff.by_file[file]
        if not (pieces[1:] and file.endswith(".py")):
            return []
        if not isinstance(error := parsed(self._diff.mixed(file, part)), SyntaxError):
            return []
        if isinstance(parsed(self._diff.content(file, 1)), SyntaxError):
            return []  # It is for a later Python than this one.
        distances, shift = {}, 1 - (error.lineno or 0)
        for piece in pieces:
            old, new = piece.spans
            distances[piece] = max(old.start + shift, -old.stop - shift, 0)
            shift += (len(new) - len(old)) * (piece in part)
        return sorted(pieces, key=distances.__getitem__)
