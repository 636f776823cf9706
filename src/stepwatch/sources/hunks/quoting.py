"""A hunk as it is shown and stored: short, and without secrets."""

from collections.abc import Sequence

from stepwatch.masking import masked
from stepwatch.model.culprits import Frame, Hunk
from stepwatch.model.footprints import OUTSIDE_FUNCTIONS
from stepwatch.sources.hunks.diff import CommitDiff, Piece
from stepwatch.sources.hunks.needs import Needs
from stepwatch.sources.hunks.ranking import is_in

_MOST_LINES = 16
_LONGEST_LINE = 200


def quoted(diff: CommitDiff, needs: Needs, piece: Piece, path: Sequence[Frame]) -> Hunk:
    """Of a long hunk, the lines round the first of `path` that lies in it are kept."""
    if piece.moves_from:
        return Hunk(piece.file, "", 1, (f" moved from {piece.moves_from}",))
    old, new = (_numbered(diff, needs, piece, side) for side in (0, 1))
    hot = next((x for x in path if is_in(x, piece) and x.line - 1 in piece.spans[1]), None)
    removed = [*old.values()][: max(_MOST_LINES // 4, _MOST_LINES - len(new))]
    room = _MOST_LINES - len(removed)
    before_hot = sum(number < hot.line for number in new) if hot else 0
    skipped = max(min(before_hot - room // 2, len(new) - room), 0)
    added = [*new.items()][skipped:][:room]
    lines = [f"-{text}" for text in removed]
    lines += ["..."] * bool(skipped or len(removed) < len(old))
    lines += [f"+{text}" for _, text in added]
    lines += ["..."] * (skipped + room < len(new))
    functions = needs.functions_of(piece)
    named = [hot.function] if hot and hot.function in functions else functions
    function = next((each for each in named if each != OUTSIDE_FUNCTIONS), "")
    first = added[0][0] if added else max(piece.spans[1].start, 1)
    return Hunk(piece.file, function, first, tuple(lines))


def _numbered(diff: CommitDiff, needs: Needs, piece: Piece, side: int) -> dict[int, str]:
    """Return the lines by number, without blank ones and docstrings. A binary file has none."""
    if b"\0" in diff.content(piece.file, side):
        return {}
    docstrings = needs.docstring_lines(piece.file, side) if needs.functions_of(piece) else ()
    lines = enumerate(diff.text(piece, side), piece.spans[side].start + 1)
    return {
        number: masked(text.decode(errors="replace").rstrip())[:_LONGEST_LINE]
        for number, text in lines
        if text.strip() and number - 1 not in docstrings
    }
