import json

from support.histories import NAME, NODE, data_js, entry, pytest_json
from support.stores import commit_id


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
