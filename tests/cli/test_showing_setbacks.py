"""A stored graph break on the site and in Markdown."""

from support.stores import commit_id, write_nights

from stepwatch.model.culprits import Bisection, Culprit, Explanation, Suspect
from stepwatch.model.records import Benchmark, Revision, Row
from stepwatch.store.log import BatchLog, Entry


def test_a_setback_has_its_line_and_its_reason_as_text(toy):
    toy.configure(repo=None)
    write_nights(toy.results, 7, lambda _, commit, __: 1 + (commit >= 4), lambda _: 1, width=1)
    found = {"line": 13, "code": "print('<i>')", "setback": "recompile", "reason": "tag == '<b>'"}
    why = Explanation((Suspect("Net.forward", "toy.py", 0, 0, 0.0, **found),))
    ends = Revision(commit_id(3), 0), Revision(commit_id(4), 0)
    facts = {"kind": "regression", "margin": 0.01, "pairs": 5, "candidates": (commit_id(4),)}
    culprit = Culprit(*ends, size=0.7, ratio=2.0, explanation=why, **facts)
    asked = "b", "e", Row("time_0", "", ()), Benchmark("time_0"), "value", *ends
    bisection = Bisection(*asked, "found", 1, True, 10, culprits=(culprit,))
    BatchLog(toy.results, "box", "toy", {}).append(Entry(bisection=bisection))

    toy.stepwatch("publish")
    (page,) = (x.read_text() for x in toy.folder.glob("stepwatch-site/incidents/toy/*.html"))
    assert '<strong class="bad">a new recompile</strong>' in page
    assert "<small>this guard failed: tag == &#39;&lt;b&gt;&#39;</small>" in page
    assert "- `Net.forward (toy.py:13): a new recompile; this guard failed: tag ==" in page
    assert "'<b>'" not in page
    assert "'<i>'" not in page
