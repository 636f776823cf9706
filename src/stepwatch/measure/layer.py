"""A revision's own Python and programs, for every process that its benchmarks start.

It is a venv of links over the shared environment. A child finds the revision and the suite through
it, whatever variables it was started with.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config.packaging_files import text_of
from stepwatch.measure.processes import PROBE
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.runnable import Runnable, modules_in

# The second is what installers write where the path is too long for the first.
_STARTS_PYTHON = re.compile(rb"#![^\n]*python[\d.]*( -\w+)?\r?\n|#!/bin/sh\n'''exec'.*\n' '''\n")
_LONGEST_SHEBANG = 127
_JOINING_A_TRAINING = (
    "import os; 'STEPWATCH_STEPS' in os.environ and "
    f"__import__('{PROBE}.training.joining', fromlist=['join']).join()\n"
)

WorkTree = tuple[str, str, list[str]]
"""The user's clone, the root of its twin, and the folders in it that hold other code."""


@dataclass(frozen=True)
class Layer:
    folder: Path
    pinning: tuple[dict[str, list[str]], list[str], WorkTree | None]
    """The arguments of the probe's `pin`."""

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"


def make_layer(
    folder: Path,
    runnable: Runnable,
    suite_packages: Mapping[str, Path],
    suite_folders: Sequence[Path],
    probe_folder: Path,
    work_tree: WorkTree | None,
) -> Layer:
    python = runnable.python
    places = (place for each in reversed(runnable.with_host) for place in _places(each))
    pinned = {name: [str(x)] for name, x in (*places, *suite_packages.items())}
    pinning = pinned, [*map(str, suite_folders)], work_tree
    layer = Layer(folder, pinning)

    site = folder / "lib" / _library_name(python) / "site-packages"
    site.mkdir(parents=True)
    (folder / "bin").mkdir()
    home = re.search(r"(?m)^home *=.*", text_of(python.prefix / "pyvenv.cfg"))
    (folder / "pyvenv.cfg").write_text(
        f"{home[0] if home else f'home = {python.program.parent}'}\n"
        "include-system-site-packages = false\n",
        "utf-8",
    )
    for name in ("python", "python3", f"python{python.minor_version}"):
        (folder / "bin" / name).symlink_to(python.program)
    own = (path for each in runnable.with_host for path in each.paths)
    shared = map(str, (*own, *python.site_folders, probe_folder))
    (site / "revision.pth").write_text(
        "".join(f"import site; site.addsitedir({each!a})\n" for each in shared)
        + f"import {PROBE}.pinning; {PROBE}.pinning.pin(*{pinning!a})\n"
        + _JOINING_A_TRAINING
    )
    _add_programs(layer, python, {k: v for x in runnable.with_host for k, v in x.scripts.items()})
    for entry in python.prefix.iterdir():
        if entry.name not in ("bin", "lib", "lib64", "pyvenv.cfg", "project"):
            (folder / entry.name).symlink_to(entry)
    if runnable.checkout:
        (folder / "project").symlink_to(runnable.checkout)
    return layer


def _library_name(python: Interpreter) -> str:
    """Such as python3.13t or pypy3.10: the name of the standard library's folder."""
    names = (each.name for each in python.path if re.fullmatch(r"py\w+\.\d+t?", each.name))
    return next(names, f"python{python.minor_version}")


def _places(runnable: Runnable) -> Iterator[tuple[str, Path]]:
    own = (each for each in runnable.python.path if each.is_relative_to(runnable.root))
    for folder in reversed(runnable.paths or [*filter(Path.is_dir, own)]):
        for name in runnable.modules.intersection(modules_in([folder])):
            yield name, folder.joinpath(*name.split(".")[:-1])


def _add_programs(layer: Layer, python: Interpreter, own: Mapping[str, bytes]) -> None:
    """The revision's scripts, and the environment's, all started by the layer's Python."""
    programs = layer.python.parent
    for name, text in own.items():
        _write_program(programs / name, text, layer.python)
    if not (python.prefix / "pyvenv.cfg").exists():
        return  # Its programs are the whole system's, and stay on the PATH.
    for file in (python.prefix / "bin").iterdir():
        if (programs / file.name).exists() or not file.is_file():
            continue
        with file.open("rb") as opened:
            is_script = _STARTS_PYTHON.match(opened.read(2048))
        if is_script:
            _write_program(programs / file.name, file.read_bytes(), layer.python)
        else:
            (programs / file.name).symlink_to(file)


def _write_program(path: Path, text: bytes, python: Path) -> None:
    if old := _STARTS_PYTHON.match(text):
        first = f"#!{python}\n"
        if " " in first or len(os.fsencode(first)) > _LONGEST_SHEBANG:
            first = f"#!/bin/sh\n'''exec' {shlex.quote(str(python))} \"$0\" \"$@\"\n' '''\n"
        text = os.fsencode(first) + text[old.end() :]
    if not path.is_symlink():  # Never write through the links to the interpreter.
        path.write_bytes(text)
        path.chmod(0o755)
