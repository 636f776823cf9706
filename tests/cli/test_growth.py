"""Growth: from a run to the culprit and a projection."""

import pytest
from support.stores import commit_id
from support.sweeps import write_sweeps
from support.toy import PACKAGE

import stepwatch
from stepwatch.jobs.detect import Results, detect
from stepwatch.report.detect import incident_summary
from stepwatch.store.store import Store

# The clock only moves when the project works. Quadratic is no slower at any of the sizes.
CODE = """
elapsed = 0.0

def step():
    global elapsed
    elapsed += 0.001

def compare_pair():
    step()

def work(n):
    {body}
"""
LINEAR = "for _ in range(64 * n): step()"
QUADRATIC = "for _ in range(n * n): compare_pair()"
WITH_OVERHEAD = "for _ in range(2000 + 64 * n): step()"

SUITE = """
import toy

def time_work(n):
    toy.work(n)

time_work.params = [4, 16, 64]
time_work.param_names = ["items"]
time_work.size_param = "items"
time_work.size_bytes = 1e6
time_work.timer = lambda: toy.elapsed
time_work.number = time_work.repeat = 1
time_work.warmup_time = 0
"""


def history(toy, *bodies):
    toy.suite(SUITE)
    return [toy.commit(files={"src/toy/__init__.py": CODE.format(body=body)}) for body in bodies]


def test_stock_asv_results_open_an_incident_and_the_repair_closes_it(store):
    linear, quadratic = [lambda n: 64 * n] * 12, [lambda n: n * n] * 12
    write_sweeps(store, linear + quadratic)
    (alarm,) = store.alarms()
    assert (alarm["after"], alarm["metric"]) == (commit_id(12), "growth")
    assert alarm["exponents"] == pytest.approx([1, 2], abs=0.05)
    table = stepwatch.load_results(store.folder).query("metric == 'growth'")
    assert table["value"].tolist() == pytest.approx([1] * 12 + [2] * 12, abs=0.05)
    assert set(table["params"]) == {"{}"}

    write_sweeps(store, linear + quadratic + linear)
    incidents = detect(Results(Store(store.folder))).incidents
    assert [each.state for each in incidents if each.id == alarm["id"]] == ["fixed"]


def test_from_run_to_the_culprit_and_a_projection(toy):
    commits = history(toy, *[LINEAR] * 3, *[QUADRATIC] * 2)
    toy.stepwatch("run", commits[0], commits[-1])
    (alarm,) = detect(Results(Store(toy.results), repo=toy.repo)).alarms
    assert "growth n^1.0 → n^2.0" in "".join(map(str, incident_summary(alarm)))

    report = toy.json("bisect", alarm.id, "--machine", "box")
    (culprit,) = report["culprits"]
    assert (report["metric"], report["params"]) == ("growth", {"items": "64"})
    assert (culprit["revision"], culprit["kind"]) == (commits[3], "regression")
    assert culprit["explanation"][0]["function"] == "compare_pair"
    (after,) = (each for each in toy.json("detect")["incidents"] if each["alarms"])
    assert (after["id"], after["after"], after["culprit"]) == (alarm.id, commits[3], culprit)

    (row,) = toy.json("growth", commits[0][:8], "--at", "64GB")["rows"]
    assert row["exponent"] == pytest.approx(1)
    assert row["projection"]["value"] == pytest.approx(64_000 * 0.064)
    assert row["projection"]["times_largest"] == 1000
    text = toy.stepwatch("growth", "--metric", "calls", "--at", "640").stdout
    assert "Projection to items = 640" in text
    assert "as n^2, 10× the largest" in text


def test_bisect_and_compare_pass_over_an_overhead(toy):
    commits = history(toy, WITH_OVERHEAD, LINEAR, QUADRATIC)
    report = toy.json("bisect", f"{commits[0]}..", "-b", "time_work", "--metric", "growth")
    assert [each["revision"] for each in report["culprits"]] == [commits[2]]
    assert any("fixed overhead" in note for note in report["notes"])
    assert toy.json("compare", *commits[:2])["verdict"] == "faster"
    worst = toy.json("compare", *commits[1:], status=1)["rows"][0]
    assert (worst["metric"], worst["exponents"]) == ("growth", pytest.approx([1, 2]))


def test_a_package_that_explains_a_part_does_not_end_the_search(toy, index):
    source = PACKAGE.replace("{cost}", "{cost} * __import__('numpy').COST")
    commits = [
        toy.commit(files={"src/toy/__init__.py": source.format(cost=cost), "README": str(i)})
        for i, cost in enumerate([10, 10, 30, 30])
    ]
    toy.configure(stepwatch={"source_dirs": ["src"]}, matrix={"req": {"numpy": []}})
    for version, at, cost in (("1", 0, 10), ("2", 3, 30)):
        toy.git("tag", f"v{version}", commits[at])
        index.publish("numpy", version, f"COST = {version}")
        index.publish("toy", version, source.format(cost=cost), requires=[f"numpy=={version}"])
    culprits = toy.json("bisect", "--releases", "1..2", "-b", "time_work")["culprits"]
    assert [(each["revision"], len(each["packages"])) for each in culprits] == [
        (commits[2], 0),
        ("2", 1),
    ]
