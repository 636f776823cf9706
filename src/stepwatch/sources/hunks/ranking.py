"""In which order to try the hunks. The order only saves tries: measuring decides."""

import math
from collections.abc import Iterator, Sequence

from stepwatch.model.culprits import Frame, Suspect
from stepwatch.model.footprints import OUTSIDE_FUNCTIONS, Edit, Footprint, joined
from stepwatch.sources.edits.revisions import is_aside
from stepwatch.sources.hunks.diff import Piece
from stepwatch.sources.hunks.needs import Needs

_ON_A_COSTLY_LINE, _IN_A_COSTLY_FUNCTION, _CALLED_DIFFERENTLY = 6, 5, 4
_RUNS, _IS_LOADED, _MAY_BE_LOADED = 3, 2, 1


def ranked(
    pieces: Sequence[Piece],
    needs: Needs,
    footprints: tuple[Footprint, Footprint],
    suspects: Sequence[Suspect],
    costly_side: int,
) -> list[Piece]:
    """Return the pieces, the likeliest to hold the cost first."""
    used, path = joined(footprints), costly_path(suspects)

    def ratings(piece: Piece) -> Iterator[tuple[int, float]]:
        functions = needs.functions_of(piece)
        if used.reads(piece.file):
            yield _IS_LOADED, 0
        if not (piece.file.endswith(".py") or is_aside(piece.file)):
            yield _MAY_BE_LOADED, 0
        for distance, frame in enumerate(path):
            if functions and is_in(frame, piece):
                if frame.line - 1 in piece.spans[costly_side]:
                    yield _ON_A_COSTLY_LINE, -distance
                elif frame.function in functions:
                    yield _IN_A_COSTLY_FUNCTION, -distance
        for function in functions:
            before, after = (x.calls_of(Edit(piece.file, "function", function)) for x in footprints)
            if function == OUTSIDE_FUNCTIONS or (before, after) == (None, None):
                is_loaded = function == OUTSIDE_FUNCTIONS and used.imports(piece.file)
                yield _IS_LOADED if is_loaded else _MAY_BE_LOADED * used.partial, 0
            elif before != after:
                yield _CALLED_DIFFERENTLY, abs((after or 0) - (before or 0))
            else:
                yield _RUNS, after or 0

    def rank(piece: Piece) -> tuple[object, ...]:
        kind, detail = max(ratings(piece), default=(0, -math.inf))
        return kind, bool(piece.spans[costly_side]), detail

    return sorted(pieces, key=rank, reverse=True)


def costly_path(suspects: Sequence[Suspect]) -> list[Frame]:
    """Return each suspect's costliest line, followed by those of its callers."""
    return [
        frame
        for each in suspects
        for frame in (Frame(each.function, each.file, line=each.line), *each.callers)
    ]


def is_in(frame: Frame, piece: Piece) -> bool:
    """Whether they are of one file. A frame names it as it is imported."""
    return bool(frame.file) and f"/{piece.file}".endswith(f"/{frame.file}")
