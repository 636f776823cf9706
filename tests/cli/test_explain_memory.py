"""Memory is explained in bytes at the peak, by function and line."""

import pytest
from support.explaining import commit_both, explained, names, stacks_in

MB = 1_000_000
COPY = """
def read():
    return bytearray(b"x") * 20_000_000

def convert(weights):
    converted = weights
    return len(converted)

def work():
    weights = read()
    convert(weights)
"""
PEAK = "import toy\ndef peakmem_work():\n    toy.work()"
TRACKED = """
import toy
def track_work():
    toy.work()
    return toy.COST * 20_000_000
track_work.unit = "bytes"
"""
TIMED = "import toy\ndef time_work():\n    toy.work()"


@pytest.mark.parametrize(
    ("suite", "flags"), [(PEAK, ()), (TRACKED, ()), (TIMED, ("--metric", "peak_memory"))]
)
def test_an_extra_copy_is_named_with_its_line(toy, suite, flags):
    row = explained(toy, COPY, "= weights", "= bytes(weights)", *flags, suite=suite)
    (only,) = row["explanation"]
    place = only["function"], only["line"], only["code"], only["seconds"], only["kept"]
    assert place == ("convert", 6, "converted = bytes(weights)", 0, False)
    assert only["bytes_before"] < 1000
    assert only["bytes_after"] == pytest.approx(20 * MB, rel=0.01)
    assert row["explained"]["unit"] == "bytes"
    assert abs(row["explained"]["unexplained"]) < 3 * MB
    held = {
        stack[-1]: round(size / MB) for _, stack, size in stacks_in(row["stacks"][1]) if size > MB
    }
    assert held == {"read": 20, "convert": 20}


def test_more_memory_is_not_called_slower(toy):
    toy.suite(TRACKED)
    commits = commit_both(toy, COPY, COPY)
    assert ": 1 worse." in toy.stepwatch("compare", *commits, status=1).stdout
    assert " is better than " in toy.stepwatch("compare", *commits[::-1]).stdout


KEEPING = """
def forward():
    return bytearray(b"x") * 2_000_000

history = []
def note(output):
    history.append(len(output))

def work():
    for _ in range(20):
        note(forward())
"""


def test_results_that_are_kept_are_told_from_a_copy_and_the_edit_is_named(toy):
    toy.suite(PEAK)
    commits = commit_both(toy, KEEPING, KEEPING.replace("len(output)", "output"))
    done = toy.stepwatch("bisect", "..".join(commits))
    assert "forward (toy/__init__.py:3): the same 20 calls" in done.stdout
    assert "2 MB → 40 MB at the peak" in done.stdout
    assert "no longer freed" in done.stdout
    assert "This 1 of 2 hunks causes" in done.stdout
    assert "src/toy/__init__.py:7, in note" in done.stdout
    assert "+ history.append(output)" in done.stdout
    assert " ms" not in done.stdout
    toy.stepwatch("publish")
    (page,) = (toy.folder / "stepwatch-site").glob("incidents/*/*.html")
    assert "forward (toy/__init__.py): 2 MB → 40 MB" in page.read_text()


def test_an_allocation_that_only_moved_to_a_new_function_is_not_named(toy):
    after = COPY.replace("read()", "load()").replace("= weights", "= bytes(weights)")
    after = after.replace("    weights = load()", "    weights = fetch()")
    before = COPY.replace("    weights = read()", "    weights = fetch()")
    toy.suite(PEAK)
    sources = (
        f"{x}def fetch():\n    return {f}()\n" for x, f in ((before, "read"), (after, "load"))
    )
    commits = commit_both(toy, *sources)
    assert names(toy.json("compare", *commits, "--explain", status=1)["rows"][0]) == ["convert"]


def test_bytes_that_are_no_memory_are_explained_by_the_calls(toy):
    source = "def save():\n    sum(range(90_000))\ndef work():\n    for _ in range(2): save()\n"
    row = explained(toy, source, "range(2)", "range(20)", suite=TRACKED)
    assert (names(row)[0], row["explained"]["unit"]) == ("save", "seconds")
    assert row["unseen"] == ["The peaks of memory hardly differ, so this is about time."]
