"""The search among a culprit's hunks, on projects whose benchmarks have a simulated clock."""

import signal

import pytest
from support.processes import wait_until
from support.toy import SUITE

TIMED = ("--bench", "time_work")
CLOCK = "elapsed = 0.0\n\ndef spend(units):\n    global elapsed\n    elapsed += units / 1000\n\n"
INIT = "src/toy/__init__.py"


def stages(count, costs=None, order="x + {}"):
    """A `work` that calls so many functions, each with a line that an edit can reword."""
    functions = (
        f"def stage{i}(x):\n    spend({(costs or {}).get(i, 1)})\n    # {i}\n"
        f"    return {order.format(i)}\n\n"
        for i in range(count)
    )
    calls = "".join(f"    stage{i}(0)\n" for i in range(count))
    return f"{CLOCK}{''.join(functions)}def work():\n{calls}"


def commit(toy, source, **files):
    return toy.commit(files={INIT: source, **{f"src/toy/{x}.py": y for x, y in files.items()}})


def first_culprit(toy, good, bad="main", *flags):
    return toy.json("bisect", f"{good}..{bad}", *TIMED, *flags)["culprits"][0]


def quoted(lines):
    return [text for hunk in lines["hunks"] for text in hunk["lines"]]


def test_one_hunk_of_many_is_proven_and_its_patch_mends_the_bad_end(toy):
    good = commit(toy, stages(12))
    slow = stages(12, {7: 37}, "{} + x")
    culprit = commit(toy, slow)
    commit(toy, f"# Later, every line has moved.\n{slow}")
    toy.git("tag", "v2")
    arguments = "bisect", f"{good}..v2", *TIMED, "--patch", "undo.patch"
    done = toy.stepwatch(*arguments)
    assert done.stdout.splitlines()[0] == f"Found in {good[:10]} → v2: {culprit[:10]}."
    assert (
        "  This 1 of 13 hunks causes all of it.\n"
        "    src/toy/__init__.py:43, in stage7\n"
        "      - spend(1)\n"
        "      + spend(37)\n"
        "  Undoing it at v2 makes the benchmark 4.0× faster.\n"
    ) in done.stdout
    said = [done.stderr.index(each) for each in ("Confirmed", "Profiling", "This 1 of 13")]
    assert said == sorted(said)

    assert toy.git("status", "--porcelain") == ""
    assert toy.git("for-each-ref", "--format=%(refname)").split() == [
        "refs/heads/main",
        "refs/tags/v2",
    ]
    toy.git("apply", toy.folder / "undo.patch")
    mended = "# Later, every line has moved.\n" + stages(12, {}, "{} + x")
    assert (toy.repo / INIT).read_text() == mended

    (incident,) = toy.json("detect")["incidents"]
    lines = incident["culprit"]["lines"]
    assert (lines["outcome"], lines["count"], lines["total"]) == ("proven", 1, 13)
    assert lines["undoing"]["ratio"] == pytest.approx(1 / 4)
    toy.stepwatch("publish")
    (page,) = (toy.folder / "stepwatch-site").glob("incidents/*/*.html")
    # Once on the page, and once in the report that it offers for an issue.
    for text in ("This 1 of 13 hunks causes all of it.", "spend(37)", "4.0× faster"):
        assert page.read_text().count(text) >= 2


def test_hunks_that_need_each_other_go_together(toy):
    before = stages(6).replace("def work():", "LIMIT = 1\n\ndef work():\n    spend(LIMIT)")
    after = "from toy.costly import check\n" + stages(6, {}, "{} + x")
    after = after.replace("def work():", "MOST = 1\n\ndef work():\n    spend(MOST)")
    after = after.replace("    # 2\n", "    # 2\n    x = check(x)\n    # Checked.\n")
    good = commit(toy, before)
    commit(toy, after, costly="def check(x):\n    __import__('toy').spend(20)\n    return x\n")
    lines = first_culprit(toy, good, "main", "--patch", "undo.patch")["lines"]
    assert (lines["outcome"], lines["count"], lines["share"]) == ("proven", 3, 1)
    assert {hunk["file"] for hunk in lines["hunks"]} == {INIT, "src/toy/costly.py"}
    assert "+    x = check(x)" in quoted(lines)
    assert lines["undoing"]["ratio"] == pytest.approx(7 / 27)


def test_a_part_that_fails_gets_what_it_lacks(toy):
    source = CLOCK + "def load({}):\n    # Loads.\n    spend({})\n\ndef work():\n    load({})\n"
    good = commit(toy, source.format("", 1, "") + "\nOTHER = 1\n")
    commit(toy, source.format("unused", 9, 0) + "\nOTHER = 2\n")
    lines = first_culprit(toy, good)["lines"]
    assert (lines["outcome"], quoted(lines)[:2]) == ("proven", ["-    spend(1)", "+    spend(9)"])
    assert "+OTHER = 2" not in quoted(lines)


def test_two_hunks_that_cost_only_together_are_both_named(toy):
    source = stages(8) + "    spend(SIZE * times())\n\ndef times():\n    return {}\n\nSIZE = {}\n"
    good = commit(toy, source.format(0, 0))
    commit(toy, source.format(5, 6).replace("x + ", "x - "))
    lines = first_culprit(toy, good)["lines"]
    assert sorted(x for x in quoted(lines) if x[0] == "+") == ["+    return 5", "+SIZE = 6"]


def test_a_cost_that_is_spread_is_called_so_and_its_lines_a_guess(toy):
    good = commit(toy, stages(9))
    commit(toy, stages(9, dict.fromkeys(range(9), 3)))
    text = toy.stepwatch("bisect", f"{good}..main", *TIMED).stdout
    assert "No small part was found to hold the cost: it takes " in text
    assert "The lines below are a guess." in text
    assert "Undoing" not in text


def test_a_part_that_never_ends_is_no_evidence(toy):
    source = CLOCK + "def is_done():\n    return {}\n\ndef work():\n    while {}is_done():\n"
    source += "        pass\n    # Then the work.\n\ndef more():\n    spend({})\n"
    toy.suite(SUITE.replace("toy.work()", "toy.work(); toy.more()"))
    good = commit(toy, source.format(True, "not ", 1))
    commit(toy, source.format(False, "", 5))
    assert "+    spend(5)" in quoted(first_culprit(toy, good)["lines"])


def test_compare_does_the_same_for_a_work_tree_and_a_data_file(toy):
    reading = "    spend(int(open(__path__[0] + '/size.txt').read()))\n"
    toy.commit(files={INIT: stages(4) + reading, "src/toy/size.txt": "1\n"})
    (toy.repo / INIT).write_text(stages(4, {}, "{} + x") + reading)
    (toy.repo / "src/toy/size.txt").write_text("16\n")
    arguments = "compare", "main", *TIMED, "--patch", "undo.patch", "--markdown", "out.md"
    lines = toy.json(*arguments, status=1)["rows"][0]["lines"]
    assert (lines["count"], lines["total"], quoted(lines)) == (1, 5, ["-1", "+16"])
    assert (
        "Undoing it at work tree makes the benchmark 4.0× faster."
        in (toy.folder / "out.md").read_text()
    )
    toy.git("apply", toy.folder / "undo.patch")
    assert toy.git("status", "--porcelain") == f"M {INIT}"


def test_releases_without_a_repository_have_lines_too(toy, index):
    toy.configure(stepwatch={}, repo=None)
    index.publish("toy", "1", stages(5))
    index.publish("toy", "2", stages(5, {3: 16}, "{} + x"))
    report = toy.json("bisect", "--releases", "1..2", *TIMED)
    lines = report["culprits"][0]["lines"]
    assert (lines["outcome"], quoted(lines)) == ("proven", ["-    spend(1)", "+    spend(16)"])
    # The parts were written over files that uv may have linked from its cache.
    again = toy.json("compare", "--releases", "1", "2", *TIMED, status=1)
    assert again["rows"][0]["ratio"] == pytest.approx(4)


def test_where_the_lines_were_edited_again_the_patch_is_for_the_culprit(toy):
    good = commit(toy, stages(3))
    culprit = commit(toy, stages(3, {1: 10}, "{} + x"))
    commit(toy, stages(3, {1: "5 * 2"}, "{} + x"))
    text = toy.stepwatch("bisect", f"{good}..main", *TIMED, "--patch", "undo.patch").stdout
    assert "was not tried, since that code has been edited again" in text
    assert f"Apply it to {culprit[:10]} with `git apply`." in text
    toy.git("checkout", "-q", culprit)
    toy.git("apply", toy.folder / "undo.patch")


def test_an_interruption_keeps_the_commit_that_was_confirmed(toy):
    toy.suite(
        SUITE + "import os, signal\nif toy.stage0.__doc__ != toy.stage1.__doc__:\n"
        "    open(os.environ['TRACE'], 'w').close()\n    signal.pause()\n"
    )
    good = commit(toy, stages(2))
    described = stages(2, {0: 9}).replace("(x):\n", "(x):\n    'Documented.'\n")
    culprit = commit(toy, described)
    process = toy.start("bisect", f"{good}..main", *TIMED)
    wait_until(toy.trace.exists)
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate()
    assert process.returncode == 130
    assert stdout.startswith(f"Found in {good[:10]} → {culprit[:10]}: {culprit[:10]}.")
    assert "the same command resumes" in stderr
    assert toy.json("detect")["incidents"][0]["culprit"]["revision"] == culprit
