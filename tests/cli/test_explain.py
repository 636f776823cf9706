"""Explanations name the function, its caller and the lines of the diff."""

import pstats

import pytest

BEFORE = """
import dependency
def draw(step):
    if step % 10 == 0:
        dependency.refresh()
def steady():
    return sum(i * i for i in range(20_000))
def work():
    steady()
    for step in range(50):
        draw(step)
"""
DEPENDENCY = "def refresh():\n    return paint()\ndef paint():\n    return sum(range(20_000))\n"


@pytest.fixture
def explain(toy):
    """The verdict comes from an exact value, and only the explanation from real times."""
    toy.suite("import toy\ndef track_work():\n    toy.work()\n    return toy.COST")

    def run(after, costs=(1, 2), dependency=DEPENDENCY):
        commits = [
            toy.commit(
                files={
                    "src/toy/__init__.py": f"{source}\nCOST = {cost}",
                    "src/dependency.py": dependency,
                }
            )
            for source, cost in zip((BEFORE, after), costs, strict=True)
        ]
        status = int(costs[1] > costs[0])
        return toy.json("compare", *commits, "--explain", status=status)["rows"][0], commits

    return run


def test_more_calls_of_a_dependency_from_a_new_function(explain, toy):
    added = "def update():\n    dependency.refresh()\ndef draw(step):\n    update()\n"
    after = "\n\n# Every line below has moved.\n" + BEFORE[: BEFORE.index("def draw")] + added
    costly = DEPENDENCY.replace("20_000", "200_000")  # Far above the noise in `steady`.
    row, commits = explain(after + BEFORE[BEFORE.index("def steady") :], dependency=costly)
    (suspect,) = row["explanation"]
    assert (
        suspect.items()
        >= {
            "function": "refresh",
            "file": "dependency.py",
            "calls_before": 5,
            "calls_after": 50,
        }.items()
    )
    edits = [(each["function"], each["edit"]) for each in suspect["callers"]]
    assert edits == [("update", "added"), ("draw", "changed"), ("work", ""), ("track_work", "")]
    # The row's value is COST, so that is its cause, however costly the other lines are.
    assert suspect["diff"][0]["lines"] == ["-COST = 1", "+COST = 2"]
    assert any(key[2] == "update" for key in pstats.Stats(row["profiles"][1]).stats)
    text = toy.stepwatch("bisect", "..".join(commits)).stdout
    assert "refresh (dependency.py): 5 → 50 calls, from update, which this commit added" in text


def test_a_function_that_does_more_in_as_many_calls(explain):
    row, _ = explain(BEFORE.replace("refresh()", "refresh()\n        (step + 3) ** 200_000"))
    first = row["explanation"][0]
    assert (first["function"], first["calls_after"], first["edit"]) == ("draw", 50, "changed")


def test_a_new_function_is_named_and_a_renamed_one_is_not(explain):
    renamed = BEFORE.replace("def work():", "def extra():\n    sum(range(900_000))\ndef inner():")
    row, _ = explain(renamed + "def work():\n    inner()\n    extra()\n")
    assert [each["function"] for each in row["explanation"]][:1] == ["extra"]
    assert "inner" not in [each["function"] for each in row["explanation"]]


def test_an_improvement_is_explained_by_what_went(explain):
    # Only four calls go, and they must outweigh a pause of the machine in `steady`.
    costly = DEPENDENCY.replace("20_000", "2_000_000")
    row, _ = explain(BEFORE.replace("% 10", "% 50"), costs=(2, 1), dependency=costly)
    first = row["explanation"][0]
    assert (first["function"], first["calls_before"], first["calls_after"]) == ("refresh", 5, 1)


def test_the_statement_of_a_timeraw_benchmark_is_profiled(toy):
    toy.suite("def timeraw_import():\n    return 'import toy'\ntimeraw_import.repeat = 1")
    slow = "def add_up():\n    sum(range(3_000_000))\nadd_up()"
    commits = toy.commit(), toy.commit(files={"src/toy/__init__.py": slow})
    row = toy.json("compare", *commits, "--explain", status=1)["rows"][0]
    assert any(
        "add_up" in (x["function"], *(c["function"] for c in x["callers"]))
        for x in row["explanation"]
    )
