"""What people read in a terminal. Everything is `Text`, so that users' brackets are not markup."""

from collections.abc import Sequence

from rich.text import Text

from stepwatch.report import wording


def line(text: str, style: str = "") -> Text:
    return Text(wording.plain_text(text), style)


def columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        (indent + "  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True))).rstrip()
        for row in rows
    ]
