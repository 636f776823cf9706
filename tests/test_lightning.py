"""The real suite on real releases. Only counts are asserted: times belong in evaluation/."""

import shutil
from pathlib import Path

import json5
import pytest

ROOT = Path(__file__).parent.parent
ONCE = ("-a", "rounds=1", "-a", "repeat=1", "-a", "max_rounds=0")


@pytest.fixture
def lightning(toy):
    """The project's own config and suite, and its environment, which is slow to build."""
    settings = json5.loads((ROOT / "asv.conf.json").read_text())
    shutil.copytree(ROOT / settings["benchmark_dir"], toy.folder / settings["benchmark_dir"])
    toy.configure(
        **settings | {"env_dir": str(ROOT / settings["env_dir"]), "results_dir": "results"}
    )
    return toy


def test_1_6_refreshes_its_bars_far_more_often_than_1_5(lightning):
    lightning.stepwatch("run", "--releases", "1.5.10", "1.6.0", "--bench", r"fit\.[FR]", *ONCE)
    names = {revision["id"]: revision["version"] for revision in lightning.logged("revision")}
    refreshes = {names[i]: lightning.values(i)["track_refreshes"] for i in names}
    # Both bars also refresh on a timer, so a slower machine only adds to these.
    assert 65 <= refreshes["1.5.10"][0] <= 130
    assert 255 <= refreshes["1.6.0"][0] <= 330
    assert refreshes["1.6.0"][1] >= 320 > 5 * refreshes["1.5.10"][1]

    report = lightning.json("detect")
    calls = {c["params"]["bar"]: c["ratio"] for c in report["changes"] if c["metric"] == "calls"}
    assert calls["'rich'"] > 3
    assert calls["'tqdm'"] > 1.3
    assert calls.get("'none'", 1) < 1.2
    incident = next(each for each in report["incidents"] if each["kind"] == "regression")
    assert (incident["before"], incident["after"]) == ("1.5.10", "1.6.0")
    assert "fit.Refreshes.track_refreshes" in incident["benchmarks"]
    lightning.stepwatch("publish")


def test_the_whole_suite_runs_under_the_other_package_name(lightning):
    # 2.0 brings lightning.app along, whose dependencies the environment does not have.
    report = lightning.json("run", "--releases", "--package", "lightning", "2.0.9", "2.6.6", *ONCE)
    assert report["failures"] == []
    assert lightning.json("detect")["points"] == 22
