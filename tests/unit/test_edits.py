"""Which functions and other parts of a Python file an edit changes, and which rows that touches."""

import textwrap

import pytest

from stepwatch.model.footprints import Edit, Footprint, joined
from stepwatch.sources.edits.python_files import edits_in
from stepwatch.sources.edits.revisions import Edits

SOURCE = '''
"""A module."""
import os
from fast import tool

LIMIT = 10

def plain(x, y=1):
    """Adds."""
    total = x + y  # The sum.
    return total

def decorator(function):
    def wrapper(*args):
        return function(*args)
    return wrapper

class Model(Base):
    width = 4

    def forward(self, x):
        return [each * 2 for each in x]

    @property
    def size(self):
        return 1

    @size.setter
    def size(self, value):
        self.kept = value

if os.name == "posix":
    def native():
        return "posix"
'''


def edits(old, new, source=SOURCE):
    assert old in source
    found = edits_in("m.py", source.encode(), source.replace(old, new).encode())
    return [each.function if each.kind == "function" else each.kind for each in found]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"""Adds."""', '"""Adds two numbers.\n\n    At length."""'),
        ('"""A module."""', ""),
        ("# The sum.", "# Their sum.\n"),
        ("(x, y=1):", "(\n    x: int,\n    y: 'int' = 1,\n) -> int:"),
        ("total = x", "total: int = x"),
        ("LIMIT = 10", "LIMIT: Final[int] = 10"),
        ("import os", "import os\nfrom typing import Final\nif TYPE_CHECKING:\n    import torch"),
        ("    width = 4", "    width = 4\n    depth: int"),
        ("def plain", "@overload\ndef plain(x: int) -> int: ...\ndef plain"),
        ('"posix"', "'posix'"),
        ("\n", "\r\n"),
        ('\n"""A module', '\ufeff"""A módule'),
    ],
)
def test_what_does_not_run_is_no_edit(old, new):
    assert edits(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x + y", "x - y", ["plain"]),
        ("y=1", "y=2", ["plain"]),
        ("def plain", "@cache\ndef plain", ["plain"]),
        ("return function(*args)", "return function(*args[:])", ["decorator.<locals>.wrapper"]),
        ("each * 2", "each * 3", ["Model.forward"]),
        ("self.kept = value", "self.kept = [value]", ["Model.size"]),
        ('return "posix"', 'return "unix"', ["native"]),
        ('== "posix"', '!= "nt"', ["native"]),
        ("def forward", "def backward", ["Model.backward", "override", "removed function"]),
        ("LIMIT = 10", "LIMIT = 1000", ["state"]),
        ("LIMIT = 10", "LIMIT = 10\nos.nice(5)", ["state"]),
        ("from fast", "from slow", ["state"]),
        ("width = 4", "width = 4\n    cached = False", ["state"]),
        ("Model(Base)", "Model(Other)", ["state"]),
        ("LIMIT = 10", "LIMIT = 10\nNEW = 1", ["import"]),
        ("import os", "import os\nimport torch.distributed", ["import"]),
        ("LIMIT = 10", "LIMIT = 10\nclass New:\n  a = 1\n  def f(s): 1", ["New.f", "import"]),
        ("LIMIT = 10", "LIMIT = ten percent", ["state"]),
    ],
)
def test_an_edit_is_of_the_innermost_function_or_else_of_the_module(old, new, expected):
    assert edits(old, new) == expected


def test_a_new_field_of_a_dataclass_is_an_edit():
    source = textwrap.dedent("""
        @dataclass
        class Point:
            x: int
    """)
    assert edits("x: int", "x: float", source) == []
    assert edits("x: int", "x: int\n    y: int", source) == ["state"]


USED = Footprint(
    {"lib/core.py": {"hot": 5, "prepare": 0}, "lib/lazy.py": {"<module>": 1}},
    imported=("lib/core.py", "lib/lazy.py", "lib/limits.py"),
    read=("docs/table.md",),
)


@pytest.mark.parametrize(
    ("edit", "touches"),
    [
        (Edit("src/lib/core.py", "function", "hot"), True),
        (Edit("src/lib/core.py", "function", "prepare"), True),
        (Edit("src/lib/core.py", "function", "cold"), False),
        (Edit("src/otherlib/core.py", "function", "hot"), False),
        (Edit("src/lib/core.py", "import"), False),
        (Edit("src/lib/lazy.py", "import"), True),
        (Edit("src/lib/limits.py", "state"), True),
        (Edit("src/lib/unused.py", "state"), False),
    ],
)
def test_an_edit_of_code_touches_the_rows_that_may_depend_on_it(edit, touches):
    assert USED.is_touched_by(edit) == touches
    assert joined([USED, Footprint(partial=True)]).is_touched_by(edit)


def test_data_native_code_and_packaging_touch_every_row_and_documents_only_their_readers():
    inputs = ["src/lib/words.txt", "csrc/kernel.cu", "pyproject.toml", "setup.py", "docs/table.md"]
    aside = ["README.md", "docs/a.png", ".github/ci.yml", "tests/data.json", "lib/core.pyi"]
    touching = Edits([*inputs, *aside], read=None).touching(USED)
    assert [each.file for each in touching] == inputs


def test_a_new_method_touches_the_rows_that_may_come_to_run_it():
    source = SOURCE.replace("    width = 4", "    width = 4\n    def train(self): pass")
    new, override = edits_in("m.py", SOURCE.encode(), source.encode())
    rows = {"Base.train": True, "Model.forward": True, "Base.forward": False, "train": False}
    for function, is_touched in rows.items():
        footprint = Footprint({"m.py": {function: 1}}, imported=("m.py",))
        assert (footprint.is_touched_by(new), footprint.is_touched_by(override)) == (
            False,
            is_touched,
        )


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("TABLE = plain(1)", ["plain", "state"]),
        ("@plain(1)\ndef other(): pass", ["plain", "state"]),
        ("def other():\n    plain(1)", ["plain"]),
        ("if __name__ == '__main__':\n    plain(1)", ["plain"]),
    ],
)
def test_a_function_that_importing_calls_is_state_too(use, expected):
    assert edits("x + y", "x - y", SOURCE + use) == expected
