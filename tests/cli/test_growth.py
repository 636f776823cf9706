"""Growth: the exponent, its changes, bisecting on it and projecting with it."""

import json
import math
import random

import numpy as np
import pytest
from support.stores import commit_id
from support.toy import PACKAGE

import stepwatch
from stepwatch.errors import UsageError
from stepwatch.jobs.detect import StoreLocation, detect
from stepwatch.jobs.growth import Size, growth
from stepwatch.measure.options import Options
from stepwatch.report.detect import incident_summary
from stepwatch.stats.growth.exponents import fit_growth
from stepwatch.stats.growth.growth_change import Sides, is_new_shape

SIZES = [4, 16, 64]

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


def write_sweeps(store, costs, noise=0.02, sizes=SIZES, **attributes):
    """Stock asv's results: a commit for each cost, which is a function of the size."""
    params = [[repr(size) for size in sizes]]
    for index, cost in enumerate(costs):
        values = [cost(n) and store.noisy(cost(n), noise) for n in sizes]
        store.write(index, {"time_it": [values, params]})
    entry = {"version": "v1", "type": "time", "unit": "seconds", "params": params}
    entry |= {"param_names": ["n"], "size_param": "n", **attributes}
    (store.folder / "benchmarks.json").write_text(json.dumps({"version": 2, "time_it": entry}))


def growth_changes(store):
    found = detect(StoreLocation(None, store.folder, None)).changes
    return [(change.after.id, change.kind) for change in found if change.metric == "growth"]


def test_the_exponent_needs_three_sizes_with_a_positive_value():
    assert fit_growth([1, 2, 4, 8, 16], [0, 12, 48, 192, None]).exponent == pytest.approx(2)
    assert fit_growth([1, 2, 4], [1, math.nan, 4]) is None
    assert fit_growth([2, 2, 4], [1, 1, 4]) is None


def test_the_interval_covers_the_exponent_as_often_as_it_says():
    scatter, covered = random.Random(1), 0
    for _ in range(400):
        rounds = [[n**1.5 * scatter.lognormvariate(0, 0.2) for _ in range(4)] for n in SIZES]
        low, high = fit_growth(SIZES, np.median(rounds, axis=1), rounds).interval
        covered += low < 1.5 < high
    assert 0.92 < covered / 400 < 0.995


@pytest.mark.parametrize(
    "cost",
    [lambda n: 300 + 2 * n, lambda n: 50 + n * n, lambda n: n**0.5, lambda n: 7, lambda n: 9 / n],
)
def test_a_far_projection_follows_the_curve(cost):
    fit = fit_growth(SIZES, [*map(cost, SIZES)], [[cost(n)] * 2 for n in SIZES])
    assert fit.at(1e6) == pytest.approx(cost(1e6), rel=0.01)
    low, high = fit.interval_at(1e6)
    assert low <= fit.at(1e6) <= high


@pytest.mark.parametrize(
    ("before", "after", "real"),
    [
        (lambda n: n, lambda n: n * n, True),
        (lambda n: 1000 * n, lambda n: n * n, True),
        (lambda n: 30 + n, lambda n: 30 + n * n, True),
        (lambda n: 5 + 0 * n, lambda n: n, True),
        (lambda n: 30 + n, lambda n: n, False),
        (lambda n: 30 + n, lambda n: n / 10, False),
        (lambda n: 30 + n, lambda n: 30 + 5 * n, False),
        (lambda n: 500 + n * n, lambda n: n * n, False),
        (lambda n: 500 + n * n, lambda n: n * n / 3, False),
        (lambda n: 30 / n + 1, lambda n: 1 + 0 * n, False),
    ],
)
def test_an_overhead_is_no_change_of_shape(before, after, real):
    sizes = np.array(SIZES, float)
    assert is_new_shape(Sides(sizes, before(sizes), after(sizes)), 0.05, False) == real
    assert is_new_shape(Sides(sizes, after(sizes), before(sizes)), 0.05, False) == real
    assert is_new_shape(Sides(sizes, 1 / before(sizes), 1 / after(sizes)), 0.05, True) == real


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
    incidents = detect(StoreLocation(None, store.folder, None)).incidents
    assert [each.state for each in incidents if each.id == alarm["id"]] == ["fixed"]


def test_it_joins_the_incident_of_the_same_revision(store):
    write_sweeps(store, [lambda n: n] * 12 + [lambda n: n * n] * 12)
    (incident,) = detect(StoreLocation(None, store.folder, None)).incidents
    assert [change.metric for change in incident.changes] == ["growth", *["value"] * 3]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda n: 30 + n, lambda n: n),
        (lambda n: n, lambda n: 30 + n),
        (lambda n: n, lambda n: 1.8 * n),
        (lambda n: n**0.02, lambda n: n**0.05),
        (lambda n: 0, lambda n: n),
        (lambda n: 20 + n * n, lambda n: 20 + n * n if n < 64 else None),
    ],
)
def test_what_is_no_change_of_growth(store, before, after):
    write_sweeps(store, [before] * 12 + [after] * 12, sizes=[1, 2, 4, 64])
    assert growth_changes(store) == []


def test_a_rate_that_begins_to_fall_with_size_is_a_regression(store):
    write_sweeps(store, [lambda n: 9] * 12 + [lambda n: 9 / n] * 12, higher_is_better=True)
    assert growth_changes(store) == [(commit_id(12), "regression")]


def test_bad_input(store):
    def refuses(message, at=None, revision=None, metric="value"):
        everything = Options.parse((), (), False, None)
        with pytest.raises(UsageError, match=message):
            size = at and Size.parse(at)
            growth(StoreLocation(None, store.folder, None), revision, everything, metric, size)

    write_sweeps(store, [lambda n: n] * 2, size_param="count")
    refuses("'count' names no parameter. Use one of: n.")
    write_sweeps(store, [len] * 2, sizes=["s", "mm", "lll"])
    refuses("at least 3 positive numbers")
    write_sweeps(store, [lambda n: n] * 2)
    refuses("sets no size_bytes", at="4GB")
    refuses("is no size", at="lots")
    refuses("is no size", at="-1")
    refuses("names no measured revision", revision="v9")
    refuses("has the metric 'calls'", metric="calls")


def test_from_run_to_the_culprit_and_a_projection(toy):
    commits = history(toy, *[LINEAR] * 3, *[QUADRATIC] * 2)
    toy.stepwatch("run", commits[0], commits[-1])
    (alarm,) = detect(StoreLocation(None, toy.results, toy.repo)).alarms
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
