"""Text in a CSV cell, marked so that no spreadsheet runs it as a formula."""

import re

# Text that only looks marked gets a mark too, so that taking one off is always right.
_FORMULA = re.compile(r"'* *[=+\-@\t\r\n]")


def marked(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unmarked(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
