"""A commit broke a row only if its partner worked."""

import pytest

SUITE = """
import os, toy

def save():
    with open(os.environ["TRACE"], "a") as trace:
        print(toy.COST, file=trace)
        is_full = trace.tell() > int(os.environ["ROOM"])
    if is_full:
        raise {error}

def track_save():
    save()
    if toy.COST == 13:
        raise ConnectionRefusedError("the commit's own")
    return 1
"""
FULL = "OSError(28, 'No space left on device')"
UNHEARD_OF = "RuntimeError('the licence server is away')"
PLENTY = 10**9


def leave_room(toy, rounds):
    toy.trace.write_text("")
    toy.variables["ROOM"] = str(len("10\n") * rounds)


def breaks(report):
    return [(x["kind"], x["before"], x["after"]) for x in report["incidents"]]


@pytest.mark.parametrize(
    ("error", "at_import", "rounds"),
    [(UNHEARD_OF, False, 0), (UNHEARD_OF, True, 0), (FULL, False, 1)],
)
def test_trouble_that_the_anchor_has_too_blames_nobody(toy, error, at_import, rounds):
    toy.suite(SUITE.format(error=error) + "save()" * at_import)
    leave_room(toy, PLENTY)
    toy.stepwatch("run", toy.commit())
    leave_room(toy, rounds)
    toy.stepwatch("run", toy.commit(), status=3)
    assert breaks(toy.json("detect", "--check")) == []
    leave_room(toy, PLENTY)
    toy.stepwatch("run", toy.commit())
    assert breaks(toy.json("detect", "--check")) == []


def test_a_later_night_measures_again_and_finds_what_really_broke(toy):
    toy.suite(SUITE.format(error=FULL))
    leave_room(toy, PLENTY)
    toy.commit()
    toy.stepwatch("nightly")
    innocent, guilty = toy.commit(), toy.commit(13)
    leave_room(toy, 0)
    assert breaks(toy.json("nightly", "--check")) == []
    toy.commit(13)
    leave_room(toy, PLENTY)
    assert breaks(toy.json("nightly", "--check", status=1)) == [("broke", innocent, guilty)]
    assert toy.values(innocent) == {"track_save": [1]}

    leave_room(toy, 0)
    (incident,) = toy.json("nightly", "--check", status=1)["incidents"]
    assert incident["after"] == guilty
    assert "the commit's own" in toy.json("detect")["changes"][0]["failure"]["message"]


def test_a_dependency_that_breaks_the_anchor_too_is_still_reported(toy, index):
    toy.configure(
        matrix={"dep": [""]}, stepwatch={"source_dirs": ["src"], "nightly": {"dependencies": True}}
    )
    toy.suite("import dep, toy\ndef track_dep(): return 1 / dep.WORKS")
    index.publish("dep", "1.0", "WORKS = 1")
    toy.commit()
    toy.stepwatch("nightly")
    index.publish("dep", "2.0", "WORKS = 0")
    toy.commit()
    (incident,) = toy.json("nightly", "--check", status=1)["incidents"]
    assert (incident["kind"], incident["cause"]) == ("broke", "dependencies")


@pytest.mark.parametrize("rounds", [1, 3])
def test_trouble_that_begins_in_a_comparison_or_a_search_blames_nobody(toy, rounds):
    toy.suite(SUITE.format(error=UNHEARD_OF).replace("return 1", "return toy.COST"))
    first, *_, last = [toy.commit(cost) for cost in (10, 10, 10, 20, 20)]
    leave_room(toy, rounds)
    message = toy.error("bisect", f"{first}..{last}", "--bench", "track_save", status=3)
    assert "the licence server is away" in message
    if rounds == 1:
        leave_room(toy, rounds)
        assert toy.json("compare", first, last, status=4)["verdict"] == "inconclusive"
