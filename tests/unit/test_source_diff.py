"""What counts as an edit of a function."""

import textwrap

import pytest

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.source_diff import SourceDiff

SAVE = Function("toy.py", "save")
LOOP = """\
def save(rows):
    for row in rows:
        write(row,
              end="")
    flush()
"""


@pytest.fixture
def diff_of(tmp_path):
    def diff(*sources):
        profiles = []
        for side, source in zip(("before", "after"), sources, strict=True):
            (folder := tmp_path / side).mkdir()
            (folder / "toy.py").write_text(source)
            reply = {"path": [str(folder)], "root": str(folder), "imports": [], "tables": []}
            profiles.append(Profile(reply))
        return SourceDiff(*profiles, True)

    return diff


def test_a_line_that_moves_into_a_loop_is_an_edit(diff_of):
    source = diff_of(LOOP, LOOP.replace("    flush", "        flush"))
    assert source.edit(SAVE) == "changed"


@pytest.mark.parametrize(
    "after",
    [
        LOOP.replace("    ", "  "),
        LOOP.replace("    ", "\t"),
        LOOP.replace("   end", "end"),
        LOOP.replace("flush()", "flush()  # Once."),
        "if True:\n" + textwrap.indent(LOOP, "    "),
    ],
)
def test_layout_that_means_nothing_is_no_edit(diff_of, after):
    source = diff_of(LOOP, after)
    assert source.edit(SAVE) == ""
