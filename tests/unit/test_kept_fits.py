"""A store is fitted once while it stays the same, and the answer is that of a cold start."""

import json
import time

import pytest
from support.reading import detected
from support.stores import AsvStore, commit_id, write_nights

from stepwatch.analysis.detect import rules
from stepwatch.analysis.levels import keeping
from stepwatch.analysis.levels.fitting import Fitter

NIGHTS = 30


@pytest.fixture
def fitted(monkeypatch):
    """The labels of the rows that were fitted. Every store is large enough to be kept."""
    labels, fit = [], Fitter.fit
    monkeypatch.setattr(Fitter, "fit", lambda *x: labels.extend(x[1].labels) or fit(*x))
    monkeypatch.setattr(keeping, "WORTH_KEEPING", 0)
    return labels


def write(folder, step=8):
    """A step and its fix in one row, creep in the other, and a runner that halves its speed."""

    def cost(name, commit, _):
        return 1 + (step <= commit < 20) if name == "time_0" else 1.015**commit

    write_nights(folder, NIGHTS, cost, lambda night: 1 + (night >= 14))
    return folder


def steps_in(report):
    return {x["after"] for x in report["changes"] if x["cause"] == "code" and not x["gradual"]}


def test_a_second_look_fits_nothing_and_gives_the_same_report(tmp_path, fitted):
    cold = detected(results := write(tmp_path / "results"))
    assert steps_in(cold) == {commit_id(8), commit_id(20)}
    assert any(change["gradual"] for change in cold["changes"])
    assert detected(results) == cold
    assert fitted == ["time_0", "time_1"]


def test_a_night_with_nothing_to_do_keeps_the_fits(tmp_path, fitted):
    cold = detected(results := write(tmp_path / "results"))
    header = json.loads((results / "box/batches/n0000.jsonl").read_text().splitlines()[0])
    started = int(time.time() * 1000) + 1000
    header["batch"] |= {"id": "idle", "started": started}
    watch = {"watch": {"env": "e", "started": started, "tips": {}}}
    (results / "box/batches/x.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(watch)}\n")
    assert detected(results)["changes"] == cold["changes"]
    assert fitted == ["time_0", "time_1"]


def test_other_values_at_the_same_revisions_are_fitted_anew(tmp_path, fitted):
    detected(results := write(tmp_path / "results"))
    assert steps_in(detected(write(results, step=5))) == {commit_id(5), commit_id(20)}


def test_so_are_those_of_stock_asv(tmp_path, fitted):
    store = AsvStore(tmp_path / "results")
    for step in (10, 20):
        for index in range(NIGHTS):
            store.write_suite(index, first=1 + (index >= step))
        assert [x["after"] for x in detected(store.folder)["changes"]] == [commit_id(step)]


def test_another_threshold_is_fitted_anew(tmp_path, fitted, monkeypatch):
    detected(results := write(tmp_path / "results"))
    monkeypatch.setattr(rules, "DEFAULT_THRESHOLD", 0.2)
    detected(results)
    assert fitted == ["time_0", "time_1"] * 2
