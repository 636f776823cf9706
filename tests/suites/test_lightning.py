"""The real suite on real releases. Only counts are asserted: times belong in evaluation/."""

import pytest
from support.suites import ONCE, measured, use_suite


@pytest.fixture
def lightning(toy):
    return use_suite(toy, "asv.conf.json", CUDA_VISIBLE_DEVICES="")


def test_1_6_refreshes_its_bars_far_more_often_than_1_5(lightning):
    lightning.stepwatch("run", "--releases", "1.5.10", "1.6.0", "--bench", r"fit\.[FR]", *ONCE)
    names = {revision["id"]: revision["version"] for revision in lightning.logged("revision")}
    refreshes = {names[i]: lightning.values(i)["track_refreshes"] for i in names}
    # Both bars also refresh on a timer, so a slower machine only adds to these.
    assert 65 <= refreshes["1.5.10"][0] <= 130
    assert 255 <= refreshes["1.6.0"][0] <= 330
    assert refreshes["1.6.0"][1] >= 320 > 5 * refreshes["1.5.10"][1]

    assert {each["launch"] for each in lightning.logged("round")} == {"fork"}

    report = lightning.json("detect")
    calls = {c["params"]["bar"]: c["ratio"] for c in report["changes"] if c["metric"] == "calls"}
    assert calls["'rich'"] > 3
    assert calls["'tqdm'"] > 1.3
    assert calls.get("'none'", 1) < 1.2
    incident = next(each for each in report["incidents"] if each["kind"] == "regression")
    assert (incident["before"], incident["after"]) == ("1.5.10", "1.6.0")
    assert "fit.Refreshes.track_refreshes" in incident["benchmarks"]


def test_two_ranks_must_agree_and_1_5_cannot_compile(lightning):
    run = ("run", "--releases", "1.5.10", *ONCE, "--bench")
    assert lightning.json(*run, "^(compiled|distributed)")["failures"] == []
    assert measured(lightning, "TwoProcesses.time_fit")["1.5.10",]["samples"]
    assert (
        "cannot train a compiled" in measured(lightning, "Steady.time_epoch")["1.5.10",]["skipped"]
    )

    # Ranks that exchange no gradients would be faster, and must not pass.
    file = lightning.folder / "lightning_suite" / "distributed.py"
    step = "self.last_batch = batch"
    unsynchronised = f"{step}; self.trainer.model.require_backward_grad_sync = False"
    file.write_text(file.read_text().replace(step, unsynchronised))
    (failure,) = lightning.json(*run, "^distributed", status=3)["failures"]
    assert "ended with different weights" in failure["message"]


def test_the_whole_suite_runs_and_shows_a_logger_that_rewrites_its_file(lightning):
    # 2.0 brings lightning.app along, whose dependencies the environment does not have.
    # It is also slow to compile, which is left to the newest release.
    run = ("run", "--releases", "--package", "lightning", *ONCE)
    report = lightning.json(*run, "2.0.9", "--bench", "^(?!compiled)")
    assert report["failures"] == []
    for round in lightning.logged("round"):
        assert round.get("skipped") == ("no GPU" if "'cuda'" in round["row"][2] else None)
    assert len({repr(round["row"]) for round in lightning.logged("round")}) == 35

    lightning.stepwatch(*run, "2.6.6", "--bench", r"^compiled|bytes_written\([14]\)")
    written = {k: r["samples"][0] for k, r in measured(lightning, "track_bytes_written").items()}
    assert written["2.0.9", "4"] > 8 * written["2.0.9", "1"]
    assert written["2.6.6", "4"] < 6 * written["2.6.6", "1"]

    compiling, steady = (
        measured(lightning, each)["2.6.6",]["counters"]["calls"]
        for each in ("Compiling.time_first_steps", "Steady.time_epoch")
    )
    # Four steps that compile make far more calls than 64 that do not.
    assert compiling > 3 * steady
