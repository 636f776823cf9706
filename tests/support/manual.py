"""The commands that the manual shows."""

import re
import shlex
from pathlib import Path

TOP = Path(__file__).parents[2]


def commands_in(text):
    """Those in blocks of code and in spans, as lists of arguments."""
    text = text.replace("\\\n", " ")
    blocks = "\n".join(re.findall(r"```(?:sh)?\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^(?:\$ )?stepwatch ([a-z].*)", blocks, re.MULTILINE)
    spans = re.findall(r"`stepwatch ([a-z][^`]*)`", text)
    return [shlex.split(line, comments=True) for line in lines], [*map(shlex.split, spans)]
