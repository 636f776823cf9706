"""The commands that the manual shows."""

import re
import shlex
from pathlib import Path

TOP = Path(__file__).parents[2]


def commands_in(text):
    """Those in blocks of code and in spans, as lists of arguments."""
    text = text.replace("\\\n", " ")
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    blocks = "\n".join(block for language, block in fenced if language in ("", "sh"))
    lines = re.findall(r"^(?:\$ )?stepwatch ([a-z].*?)(?: > .*)?$", blocks, re.MULTILINE)
    spans = re.findall(r"`stepwatch ([a-z][^`]*)`", text)
    return [shlex.split(line, comments=True) for line in lines], [*map(shlex.split, spans)]
