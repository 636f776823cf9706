"""Taking a commit apart, held against git itself."""

import pytest

from stepwatch.model.footprints import UNSEEN
from stepwatch.sources.git.objects import scratch_copy
from stepwatch.sources.git.repository import Repository, git
from stepwatch.sources.hunks.diff import CommitDiff
from stepwatch.sources.hunks.needs import Needs

LONG = "".join(f"LINE_{i} = {i}\n" for i in range(30)).encode()


@pytest.fixture
def diff_of(toy):
    def diff(*versions):
        commits = []
        for files in versions:
            toy.git("rm", "-rfq", "--ignore-unmatch", ".")
            for name, content in files.items():
                (toy.repo / name).parent.mkdir(exist_ok=True)
                (toy.repo / name).write_bytes(content)
            toy.git("add", "-A")
            toy.git("commit", "-qm", "Change")
            commits.append(toy.git("rev-parse", "HEAD"))
        return CommitDiff(scratch_copy(Repository(toy.repo), toy.root / "scratch"), *commits)

    return diff


def test_all_hunks_give_the_commit_and_none_its_parent_whatever_the_files(toy, diff_of):
    odd = 'a "b"\n*ü\\.py'
    before = {odd: b"a\r\nb\rc\r\nd\r\ne", "gone.py": b"x", "bin": b"\0a", "old/moved.py": LONG}
    after = {odd: b"A\r\nb\rc\r\nd\r\ne\n", "new.py": b"", "bin": b"\0b"}
    after |= {"new/moved.py": LONG.replace(b"= 7", b"= 70"), "gone.py/inner": b"diff --git a b"}
    diff = diff_of(before, after)
    assert len(diff.pieces) == 8

    def tree(commit):
        return git(toy.root / "scratch", "rev-parse", f"{commit}^{{tree}}").decode().strip()

    assert tree(diff.commit(diff.pieces)) == toy.git("rev-parse", "HEAD^{tree}")
    assert tree(diff.commit([])) == toy.git("rev-parse", "HEAD~^{tree}")
    edit = diff.commit(diff.by_file["new/moved.py"][1:])
    assert git(toy.root / "scratch", "show", f"{edit}:old/moved.py") == after["new/moved.py"]


@pytest.mark.parametrize(
    ("before", "after", "sizes"),
    [
        ("def old():\n 1\n#\ndef f():\n old()", "def new():\n 1\n#\ndef f():\n new()", [2, 2]),
        ("#\ndef f():\n a = 1", "import copy\n#\ndef f():\n a = copy", [1, 2]),
        ("def f():\n #\n #\n g(1)", "def f():\n x = 1\n #\n #\n g(x)", [1, 2]),
        ("def f():\n g(\n 1,\n )", "def f():\n g([\n 1,\n ])", [2, 2]),
        ("def f():\n flush_it_all()\n a\n b\n c", "def f():\n a\n b\n c\n flush_it_all()", [2, 2]),
        ("A = 1\n#\nB = 1", "A = 2\n#\nB = 2", [1, 1]),
    ],
    ids=["rename", "import", "variable", "brackets", "move", "unrelated"],
)
def test_what_each_hunk_needs(diff_of, before, after, sizes):
    diff = diff_of({"a.py": before.encode()}, {"a.py": after.encode()})
    needs = Needs(diff, UNSEEN)
    assert [len(needs.runnable([piece])) for piece in diff.pieces] == sizes
    for piece in diff.pieces:
        rest = {*diff.pieces} - needs.to_undo(needs.runnable([piece]))
        compile(diff.mixed("a.py", rest), "a.py", "exec")
