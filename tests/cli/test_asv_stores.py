"""Whatever stock asv left behind can be read."""

import csv
import io
import json
import math
import os
import subprocess
import sys

import pandas as pd
import pytest
from support.stores import EPOCH, HOUR, commit_id

from stepwatch import StepwatchError, load_results
from stepwatch.parallel import map_in_parallel


def places(report):
    return [(c["benchmark"], c["kind"], c["after"]) for c in report["changes"]]


def test_formats_1_and_2_make_one_series_and_reading_alters_nothing(store):
    for index in range(30):
        value = store.noisy(1 if index < 20 else 1.3)
        path = store.write(index, {"time_a": value})
        if index < 22:
            file = json.loads(path.read_text())
            del file["result_columns"], file["durations"]
            old = {
                "version": 1,
                "results": {"time_a": value},
                "benchmark_version": {"time_a": "v1"},
            }
            path.write_text(json.dumps(file | old))
    before = store.snapshot()
    report = store.detect()
    assert (report["points"], places(report)) == (30, [("time_a", "regression", commit_id(20))])
    store.toy.stepwatch("publish", "--results", store.folder)
    store.toy.stepwatch("export", "--results", store.folder)
    assert store.snapshot() == before


def test_nan_infinity_and_partly_failed_rows(store):
    params = [["'NaN'", "2", "3", "4"]]
    for index in range(6):
        row = [1.0, math.nan, -math.inf if index % 2 else math.inf, None if index > 3 else 5.0]
        store.write(index, {"time_a": [row, params], "time_b": [[math.nan, 1], [["1", "2"]]]})
    report = store.detect()
    assert (report["points"], report["skipped_files"]) == (16, [])
    (change,) = report["changes"]
    assert (change["kind"], change["params"]) == ("broke", {"param1": "4"})
    assert '{"param1":"\'NaN\'"}' in set(load_results(store.folder).params)


def test_parameters_are_matched_by_value_when_others_come_and_go(store):
    for index in range(40):
        sizes = [10, 100] if index < 15 else [1, 10, 100] if index < 30 else [100, 1]
        row = [store.noisy(size * (2 if size == 100 and index >= 22 else 1)) for size in sizes]
        store.write(index, {"time_a": [row, [list(map(str, sizes))]]})
    (change,) = store.detect()["changes"]
    assert (change["params"], change["after"]) == ({"param1": "100"}, commit_id(22))


def test_machines_and_environments_stay_apart_and_share_an_incident(store):
    long_name = "conda-py3.9-" + "x" * 200
    settings = [("a", "e", "e"), ("b", "e", "e"), ("b", long_name, "env-" + "0" * 32)]
    for index in range(30):
        for speed, (machine, env, file_env) in enumerate(settings, start=1):
            values = {"time_a": store.noisy(speed * (1 if index < 20 else 1.3))}
            store.write(index, values, machine=machine, env=env, file_env=file_env)
    report = store.detect()
    assert [(c["machine"], c["env"]) for c in report["changes"]] == sorted(s[:2] for s in settings)
    assert [each["after"] for each in report["incidents"]] == [commit_id(20)]


def test_a_new_version_is_a_marked_break_and_the_old_history_is_still_judged(store):
    for index in range(45):
        level = 1 if index < 15 else 1.3 if index < 30 else 9
        store.write(index, {"time_a": store.noisy(level)}, version="v1" if index < 30 else "v2")
    report = store.detect()
    assert (report["points"], places(report)) == (45, [("time_a", "regression", commit_id(15))])
    assert [(each["at"], each["version"]) for each in report["breaks"]] == [(commit_id(30), "v2")]


@pytest.mark.parametrize(
    "content", [b"", b'{"commit_hash": ', b"[]", b"\xff\xfe\x00", b'{"version": 9}', b"[" * 100_000]
)
def test_an_unreadable_file_is_named_and_the_rest_is_read(store, content):
    paths = [store.write(index, {"time_a": 1}) for index in range(3)]
    paths[1].write_bytes(content)
    report = store.detect()
    assert (report["points"], [f["path"] for f in report["skipped_files"]]) == (2, [str(paths[1])])
    with pytest.warns(UserWarning, match=paths[1].name):
        assert len(load_results(store.folder)) == 2


@pytest.mark.parametrize(
    "row", [[[1, 2], []], [["fast"], []], [[{}], []], [None, [["1"] * 999] * 9]]
)
def test_a_bad_row_costs_only_itself(store, row):
    path = store.write(0, {"time_a": 1, "time_bad": row})
    report = store.detect()
    ((skipped, reason),) = (each.values() for each in report["skipped_files"])
    assert (report["points"], skipped, reason[:9]) == (1, str(path), "time_bad:")


def test_the_newer_of_two_files_for_one_commit_counts(store):
    store.write(0, {"time_a": 2, "time_b": None}, started=EPOCH + HOUR, file_env="a")
    store.write(0, {"time_a": 1, "time_b": 3}, file_env="b")
    assert list(load_results(store.folder).value) == [2, 3]


def test_a_repository_orders_commits_whose_dates_mislead(store, toy):
    commits = [toy.commit() for _ in range(8)]
    toy.git("tag", "v2", commits[5])
    for index, commit in enumerate(commits):
        store.write(index * 3 % 8, {"track_a": 1 if index < 5 else 2}, commit=commit)
    assert places(store.detect("--repo", toy.repo)) == [("track_a", "regression", commits[5])]
    assert "→ v2" in toy.stepwatch("detect").stdout
    assert places(store.detect()) != places(store.detect("--repo", toy.repo))


def test_a_release_branch_is_a_line_of_its_own(store, toy):
    trunk = [toy.commit() for _ in range(4)]
    toy.git("checkout", "-qb", "release")
    release = [toy.commit() for _ in range(6)]
    toy.git("checkout", "-q", "main")
    main = [toy.commit() for _ in range(4)]
    values = dict.fromkeys(trunk + release[:4], 10) | dict.fromkeys(release[4:], 13)
    for index, (commit, value) in enumerate((values | dict.fromkeys(main, 5)).items()):
        store.write(index, {"track_a": value}, commit=commit)
    assert places(toy.json("detect")) == [
        ("track_a", "improvement", main[0]),
        ("track_a", "regression", release[4]),
    ]
    toy.stepwatch("publish")


def test_commits_that_a_rebase_removed_are_kept_and_raise_no_alarm(store, toy):
    for index in range(8):
        toy.variables["GIT_COMMITTER_DATE"] = f"{(EPOCH + index * HOUR) // 1000} +0000"
        store.write(index, {"track_a": 1}, commit=toy.commit())
    store.write(3.5, {"track_a": 9})
    report = toy.json("detect", "--check")
    assert (report["points"], report["changes"], report["removed"]) == (9, [], [commit_id(3.5)])
    toy.stepwatch("publish")

    store.write(9, {"track_a": 9})  # Newer than the clone, which only has not been fetched.
    assert places(toy.json("detect")) == [("track_a", "regression", commit_id(9))]


def test_one_core_and_two_give_the_same_answer(store, toy):
    for index in range(80):
        row = [store.noisy(1.2 if index > 9 + i / 5 and i % 30 == 5 else 1) for i in range(300)]
        store.write(index, {"time_a": [row, [list(map(str, range(300)))]]})
    report, parent = store.detect(), os.getpid()
    assert len(report["incidents"]) == 10
    assert map_in_parallel(lambda x: x if os.getpid() == parent else 1 / 0, range(9), 3) == [
        *range(9)
    ]
    core = {min(os.sched_getaffinity(0))}
    alone = toy.start(
        "detect",
        "--json",
        "--results",
        store.folder,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )
    assert json.loads(alone.communicate()[0]) == report


def test_the_table_has_a_row_for_each_value_in_order(store, tmp_path):
    for index in (2, 0, 1):
        store.write(index, {"time_a": [[index + 0.5, None], [["'x'", "'y'"]]]})
    table = load_results(str(store.folder))
    assert list(table.revision) == [commit_id(index) for index in range(3)]
    assert table.iloc[0].to_dict() == {
        "machine": "box",
        "env": "e",
        "benchmark": "time_a",
        "params": '{"param1":"\'x\'"}',
        "version": "v1",
        "metric": "value",
        "unit": "seconds",
        "revision": commit_id(0),
        "date": pd.Timestamp(EPOCH, unit="ms", tz="UTC"),
        "measured": pd.Timestamp(EPOCH, unit="ms", tz="UTC"),
        "value": 0.5,
        "higher_is_better": False,
        "package": "",
    }
    out = tmp_path / "new" / "all.parquet"
    assert store.toy.json("export", "--results", store.folder, "--out", out)["rows"] == 3
    pd.testing.assert_frame_equal(pd.read_parquet(out), table, check_categorical=False)
    with pytest.raises(StepwatchError, match="no results"):
        load_results(tmp_path / "nothing")


def test_counters_are_in_the_table(toy):
    toy.stepwatch("run", "--bench", "time_work", toy.commit(10), toy.commit(20))
    table = load_results(toy.results)
    assert table[table.metric == "calls"].value.diff().iloc[1] == 10


def test_csv_cells_stay_text_in_a_spreadsheet(store):
    store.write(0, {'=HYPERLINK("x"),\n1': -1.5}, env="@env", file_env="e")
    text = store.toy.stepwatch("export", "--results", store.folder).stdout
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["benchmark"], row["env"], row["value"]) == (
        '\'=HYPERLINK("x"),\n1',
        "'@env",
        "-1.5",
    )
    assert ".csv or .parquet" in store.toy.error("export", "--out", "all.xlsx", status=2)


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [(["--help"], {"numpy", "jinja2"}), (["publish"], {"stepwatch.measure", "requests"})],
)
def test_commands_import_only_what_they_need(store, monkeypatch, arguments, unneeded):
    store.write(0, {"time_a": 1})
    monkeypatch.chdir(store.toy.folder)
    command = [sys.executable, "-X", "importtime", "-m", "stepwatch", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert imported.isdisjoint({"pandas", "scipy", "asv", *unneeded})
