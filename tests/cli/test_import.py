import json
import re
import shlex
import sys

import pytest
from support.histories import NAME, NODE, data_js, entry, pytest_json
from support.stores import commit_id
from support.toy import sleeping, write_files


def test_history_is_imported_once_then_detected_and_published(toy, tmp_path):
    speeds = [(100 if i < 20 else 50) + i % 3 for i in range(40)]
    entries = [entry(i, "pytest", (NODE, x, "iter/sec")) for i, x in enumerate(speeds)]
    files = (
        data_js(tmp_path / "data.js", Benchmark=entries),
        pytest_json(tmp_path / "saved.json", 0, {NODE: 0.5}),
    )
    results = ("--results", tmp_path / "results")
    assert toy.json("import", *files, *results)["added"] == 41
    assert toy.json("import", *files, *results)["added"] == 0

    (incident,) = toy.json("detect", *results)["incidents"]
    assert incident["kind"] == "regression"
    assert commit_id(20) in json.dumps(incident)
    assert NAME in json.dumps(incident)
    toy.stepwatch("publish", *results, "--out", tmp_path / "site")
    assert (tmp_path / "site/index.html").is_file()


def test_a_bad_file_is_named_and_not_run_and_the_others_are_kept(toy, tmp_path):
    bad = tmp_path / "evil.js"
    bad.write_text("window.BENCHMARK_DATA = (() => { throw 1 })()")
    good = pytest_json(tmp_path / "saved.json", 0, {NODE: 0.5})
    refusal = toy.error("import", bad, tmp_path / "none.csv", good, status=2)
    assert "evil.js" in refusal
    assert "none.csv" in refusal
    assert NAME in toy.stepwatch("export").stdout


TESTS = """
import pytest, toy

@pytest.mark.parametrize("times", [1, 2])
def test_work(benchmark, times):
    benchmark(toy.work)
"""


@pytest.mark.parametrize("named", [True, False], ids=["with --results", "with no flag"])
def test_the_advice_of_detect_finds_the_commit_with_no_config(bare, named):
    (saved := bare.root / "saved runs").mkdir()
    commits = []
    for index in range(12):
        seconds = 0.001 if index < 6 else 0.03
        commits.append(bare.commit(sleeping(seconds) | {"tests/test_speed.py": TESTS}))
        # pytest's root was tests/ then, so the row has another name than it gets now.
        times = {"test_speed.py::test_work[2]": seconds * (1 + index % 3 / 100)}
        pytest_json(saved / f"{index}.json", index, times, id=commits[-1])
    results = ["--results", bare.root / "our results"] * named
    bare.stepwatch("import", saved, *results)

    (advice,) = re.findall("`stepwatch (bisect .*)`", bare.stepwatch("detect", *results).stdout)
    report = bare.json(*shlex.split(advice), "--python", sys.executable)
    assert [each["revision"] for each in report["culprits"]] == [commits[6]]
    assert report["params"] == {"case": "'2'"}
    assert f"Bisection found {commits[6][:10]}" in bare.stepwatch("detect", *results).stdout
    assert bare.git("status", "--porcelain") == ""


def test_a_row_of_another_language_is_bisected_with_a_script(bare):
    commits = [bare.commit(sleeping(0 if index < 6 else 0.1)) for index in range(12)]
    entries = [
        entry(index, "cargo", ("parse", (100 if index < 6 else 500) + index % 3, "ns"), id=commit)
        for index, commit in enumerate(commits)
    ]
    bare.stepwatch("import", data_js(bare.root / "data.js", S=entries))
    (incident,) = bare.json("detect")["incidents"]
    assert "add the --script" in bare.error("bisect", incident["id"], status=2)
    write_files(bare.repo, {"repro.py": "import toy\ntoy.work()"})
    report = bare.json("bisect", incident["id"], "--script=repro.py", "--python", sys.executable)
    assert [each["revision"] for each in report["culprits"]] == [commits[6]]
