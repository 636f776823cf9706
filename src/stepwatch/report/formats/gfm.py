"""Pieces of GitHub's Markdown.

Users' text goes in code spans and blocks, where nothing is markup, a mention or a reference.
"""

import math
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from stepwatch.report import wording

_LONGEST_LINE = 400
_LONGEST_BLOCK = 120
_CUT = "The rest is left out for lack of room."


def one_line(text: str, longest: int = _LONGEST_LINE) -> str:
    return _shortened(" ".join(wording.plain_text(text).split()), longest)


def code(text: str) -> str:
    text = one_line(text)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`" if text else ""


def block(lines: Iterable[str], language: str = "") -> str:
    whole = wording.plain_text("\n".join(lines)).split("\n")
    shown = [_shortened(line, _LONGEST_LINE) for line in whole[:_LONGEST_BLOCK]]
    text = "\n".join(shown + ["…"] * (len(shown) < len(whole)))
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def link(markdown: str, url: str) -> str:
    """A Markdown link, or the text alone if `url` is no web address."""
    return f"[{markdown}]({safe_url(url)})" if is_web(url) else markdown


def is_web(url: str) -> bool:
    return url.startswith(("https://", "http://"))


def safe_url(url: str) -> str:
    return quote(url, safe="%/:?#=&+,;@~", errors="replace")


def table(heading: Sequence[str], rows: Sequence[Sequence[str]], limit: float = math.inf) -> str:
    """A table of Markdown cells, without empty columns or rows beyond `limit` bytes."""
    used = [i for i in range(len(heading)) if any(row[i] for row in rows)]
    lines: list[str] = []
    for row in (heading, ["---"] * len(heading), *rows):
        line = "| " + " | ".join(row[i].replace("|", "\\|") for i in used) + " |"
        if (limit := limit - len(line.encode(errors="replace")) - 1) < 0:
            return "\n".join([*lines, "", f"And {len(rows) + 2 - len(lines):,} more."])
        lines.append(line)
    return "\n".join(lines) if rows else ""


def folded(summary: str, markdown: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{markdown}\n\n</details>"


def fitted(parts: Iterable[str], limit: int) -> str:
    """The parts that fit in `limit` bytes, each whole, so that no block is left open."""
    kept, room, cut = [], limit - len(_CUT) - 1, False
    for part in filter(None, parts):
        encoded = part.encode(errors="replace")
        if len(encoded) + 2 > room:
            cut = True
            break
        kept.append(encoded.decode())
        room -= len(encoded) + 2
    return "\n\n".join(kept + [_CUT] * cut) + "\n"


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall(r"`+", text))])
