"""Compile an environment's bytecode, taking over what others have: torch's takes half a minute."""

import csv
import os
from contextlib import suppress
from pathlib import Path

from stepwatch.sources.cache import is_made
from stepwatch.sources.commands import run_tool


def compile_bytecode(environment: Path) -> None:
    others = [each for each in environment.parent.iterdir() if is_made(each)]
    for record in environment.glob("lib/*/site-packages/*.dist-info/RECORD"):
        twins = (each / record.relative_to(environment) for each in others)
        if twin := next(filter(Path.is_file, twins), None):
            _link_bytecode(record, twin.parent.parent)
    for folder in environment.glob("lib/*/site-packages"):
        # It checks what was linked against the source. Packages may hold files that do not compile.
        command = [environment / "bin" / "python", "-m", "compileall", "-qq", "-j0", folder]
        run_tool([*map(str, command)], folder=environment, variables={})


def _link_bytecode(record: Path, theirs: Path) -> None:
    files = (row[0] for row in csv.reader(record.read_text("utf-8").splitlines()) if row)
    for parent in {os.path.dirname(file) for file in files if file.endswith(".py")}:
        cache = Path(parent, "__pycache__")
        # The top folder is shared with other packages, which may differ.
        with suppress(OSError):  # It only saves time.
            names = os.listdir(theirs / cache) if parent and ".." not in cache.parts else []
            for name in names:
                (record.parent.parent / cache).mkdir(exist_ok=True)
                os.link(theirs / cache / name, record.parent.parent / cache / name)
