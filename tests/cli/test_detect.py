"""What `detect` says, through the keys that programs rely on."""

import pytest
from support.toy import SUITE


def test_two_revisions_give_a_verdict(toy):
    before, after = toy.commit(10), toy.commit(13, message="Do [bold]more[/bold] work")
    toy.stepwatch("run", before, after)
    report = toy.json("detect")
    assert report["points"] == 4
    change = next(c for c in report["changes"] if c["benchmark"] == "suite.time_work")
    assert change["env"].startswith("virtualenv-py3.")
    assert change["interval"][0] > 1
    assert (
        change.items()
        >= {
            "params": {},
            "metric": "value",
            "machine": "box",
            "before": before,
            "after": after,
            "kind": "regression",
        }.items()
    )
    (incident,) = report["incidents"]
    assert incident["ratio"] == change["ratio"] == pytest.approx(1.3)
    assert incident["benchmarks"] == ["suite.time_work", "suite.track_cost"]
    assert (incident["cause"], incident["state"], incident["culprit"]) == ("code", "open", None)

    text = toy.stepwatch("detect", "--check", status=1).stdout
    assert "30 % slower (" in text
    assert "Do [bold]more[/bold] work" in text


def test_a_regression_that_was_undone_no_longer_alarms(toy):
    commits = [toy.commit(cost) for cost in (10, 20, 20, 10)]
    toy.stepwatch("run", *commits)
    regression, improvement = toy.json("detect", "--check")["incidents"]
    assert (regression["state"], regression["fixed_at"]) == ("fixed", commits[3])
    assert (improvement["kind"], improvement["ratio"]) == ("improvement", pytest.approx(0.5))


def test_higher_is_better_zero_and_negative_values(toy):
    toy.suite("""
        import toy
        def track_speed():
            return 100 / toy.COST
        track_speed.higher_is_better = True
        def track_from_zero(sign):
            return sign * (toy.COST - 10)
        track_from_zero.params, track_from_zero.param_names = [1, -1], ["sign"]
    """)
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    found = [(c["params"], c["kind"], c["ratio"]) for c in toy.json("detect")["changes"]]
    assert found == [
        ({"sign": "-1"}, "improvement", None),
        ({"sign": "1"}, "regression", None),
        ({}, "regression", 0.5),
    ]
    toy.stepwatch("detect")
    toy.stepwatch("publish")


def test_an_incident_names_the_parameters_that_it_spared(toy):
    toy.suite("""
        import toy
        def track_cost(affected):
            return toy.COST if affected else 1
        track_cost.params = [True, False]
    """)
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    (spared,) = toy.json("detect")["incidents"][0]["unchanged"]
    assert (spared["params"], spared["ratio"]) == ({"param1": "False"}, 1)
    assert "suite.track_cost(False)  level" in toy.stepwatch("detect").stdout


def test_the_threshold_decides_what_alarms(toy):
    toy.stepwatch("run", "--bench", "cost", toy.commit(100), toy.commit(102))
    report = toy.json("detect", "--check")
    assert (len(report["changes"]), report["incidents"]) == (1, [])
    toy.configure(regressions_thresholds={"suite.track": 0.01})
    toy.stepwatch("detect", "--check", status=1)


def test_a_counter_that_moves_alone_is_shown_and_raises_no_alarm(toy):
    toy.suite(SUITE.replace("toy.elapsed", "0.01 * next(TICKS)") + "\nTICKS = iter(range(999))")
    toy.stepwatch("run", "--bench", "time_work", toy.commit(100), toy.commit(200))
    report = toy.json("detect", "--check")
    assert [(c["metric"], round(c["ratio"])) for c in report["changes"]] == [("calls", 2)]
    assert report["incidents"] == []


def test_an_edited_benchmark_is_no_change(toy):
    toy.commit(10)
    toy.stepwatch("run")
    toy.suite(SUITE.replace("return toy.COST", "return toy.COST * 2"))
    toy.commit(10)
    toy.stepwatch("run")
    assert toy.json("detect")["changes"] == []
