"""What counts as an edit of a function, and which of its lines are shown."""

import textwrap

import pytest

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.stacks import stack_of
from stepwatch.analysis.profiles.suspects import describe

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
    hunk = source.hunk(SAVE, 5)
    assert (hunk.line, hunk.lines) == (5, ("-    flush()", "+        flush()"))


@pytest.mark.parametrize(
    "after",
    [
        LOOP.replace("    ", "  "),
        LOOP.replace("    ", "\t"),
        LOOP.replace("   end", "end"),
        "if True:\n" + textwrap.indent(LOOP, "    "),
    ],
)
def test_indentation_that_means_nothing_is_no_edit(diff_of, after):
    source = diff_of(LOOP, after)
    assert (source.edit(SAVE), source.hunk(SAVE, 5).lines) == ("", ())


def test_a_new_loop_is_shown_with_its_short_body(diff_of):
    source = diff_of(LOOP, LOOP.replace("    flush", "    for _ in rows:\n        flush"))
    assert source.hunk(SAVE, 6).lines == ("-    flush()", "+    for _ in rows:", "+        flush()")


def test_a_long_body_does_not_crowd_out_what_was_put_round_it(diff_of):
    body = "".join(f"    step_{i}()\n" for i in range(30))
    wrapped = "    with detect_anomaly():\n" + textwrap.indent(body, "    ")
    source = diff_of("def save():\n" + body, "def save():\n" + wrapped)
    assert source.hunk(SAVE, 20).lines == ("+    with detect_anomaly():",)


READS = """\
from json import dumps
CHUNK = 4096
UNREAD = 1

class Writer:
    every = 50

    def save(self, rows):
        send(dumps(rows), CHUNK, self.every)

class Other:
    every = 7
"""


def shown(source):
    stack = stack_of("calling", [(method := Function("toy.py", "Writer.save"), 9)])
    suspect = describe(method, {stack: 1.0}, source)
    return suspect.edit, [(hunk.line, *hunk.lines) for hunk in suspect.diff]


@pytest.mark.parametrize(
    ("old", "new", "hunks"),
    [
        ("4096", "16", [(2, "-CHUNK = 4096", "+CHUNK = 16")]),
        ("json", "slow", [(1, "-from json import dumps", "+from slow import dumps")]),
        ("= 50", "= 1", [(6, "-    every = 50", "+    every = 1")]),
        ("UNREAD = 1", "UNREAD = 2", []),
        ("every = 7", "every = 8", []),
        ("import dumps", "import dumps, loads", []),
        ("CHUNK = 4096", "CHUNK: int = 4096  # One page.", []),
    ],
)
def test_a_function_that_was_not_edited_is_shown_with_the_settings_it_reads(
    diff_of, old, new, hunks
):
    assert shown(diff_of(READS, READS.replace(old, new))) == ("", hunks)
