"""github-action-benchmark's units, directions and oddities."""

import pytest
from support.histories import DAY, data_js, entry
from support.importing import imported, table
from support.stores import EPOCH, HOUR, commit_id

from stepwatch import load_results
from stepwatch.store.store import Store


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.mark.parametrize(
    ("tool", "value", "unit", "stored"),
    [
        ("pytest", 4, "iter/sec", (0.25, "seconds", False)),
        ("benchmarkjs", 2000, "ops/sec", (5e-4, "seconds", False)),
        ("cargo", 254, "ns/iter", (2.54e-7, "seconds", False)),
        ("go", 41653, "ns/op", (4.1653e-5, "seconds", False)),
        ("go", 80, "MB/s", (80, "MB/s", True)),
        ("go", 3, "allocs/op", (3, "allocs/op", False)),
        ("googlecpp", 2, "ms/iter", (2e-3, "seconds", False)),
        ("catch2", 43.5, "us", (4.35e-5, "seconds", False)),
        ("julia", 7, "ns", (7e-9, "seconds", False)),
        ("benchmarkdotnet", 7, "ns", (7e-9, "seconds", False)),
        ("benchmarkluau", 1.25, "1ms", (1.25e-3, "seconds", False)),
        ("jmh", 4, "ops/ms", (2.5e-4, "seconds", False)),
        ("jmh", 6, "ops/min", (10, "seconds", False)),
        ("jmh", 4, "us/op", (4e-6, "seconds", False)),
        ("customBiggerIsBetter", "31", "Percent", (31, "Percent", True)),
        ("customBiggerIsBetter", 2, "GB/s", (2000, "MB/s", True)),
        ("customBiggerIsBetter", 5, "min", (300, "seconds", True)),
        ("customSmallerIsBetter", 2, "MiB", (2**21, "bytes", False)),
        ("customSmallerIsBetter", 9, "calls/s", (9, "calls/s", False)),
        ("customSmallerIsBetter", -1, None, (-1, "unit", False)),
        ("unheard-of", 9, "rows per second", (9, "rows per second", True)),
    ],
)
def test_units_and_directions(tmp_path, results, tool, value, unit, stored):
    imported(results, data_js(tmp_path / "data.js", S=[entry(0, tool, ("b", value, unit))]))
    assert table(results, "value", "unit", "higher_is_better") == [pytest.approx(stored)]


def test_a_series_goes_on_in_another_scale_and_breaks_at_another_kind_of_unit(tmp_path, results):
    measured = [(900, "ns/iter"), (1.1, "us"), (0.002, "ms"), (7, "cycles")]
    entries = [entry(i, "cargo", ("b", *each)) for i, each in enumerate(measured)]
    imported(results, data_js(tmp_path / "data.js", S=entries))
    series = load_results(results).groupby(["unit", "version"], observed=True).value
    assert [[*values] for _, values in series] == [[7], pytest.approx([9e-7, 1.1e-6, 2e-6])]


def test_suites_stay_apart_whatever_they_are_called(tmp_path, results):
    suites = {
        "../../linux": [entry(0, "customBiggerIsBetter", ("../score", 1, "points"))],
        "Größe": [entry(0, "customSmallerIsBetter", ("../score", 2, "points"))],
    }
    imported(results, data_js(tmp_path / "data.js", **suites))
    assert table(results, "env", "value", "higher_is_better") == [
        (".._.._linux", 1, True),
        ("Größe", 2, False),
    ]
    assert {path.name for path in tmp_path.iterdir()} == {"data.js", "results"}


def test_gos_metrics_are_the_same_series_in_old_and_new_entries(tmp_path, results):
    whole = "BenchmarkA", 10, "ns/op\t  64 B/op"
    repeats = ("BenchmarkA - ns/op", 10, "ns/op"), ("BenchmarkA - B/op", 64, "B/op")
    counted = [("BenchmarkA", x, "ns/op") for x in (30, 90, 20)]
    entries = [entry(0, "go", whole), entry(1, "go", whole, *repeats), entry(2, "go", *counted)]
    imported(results, data_js(tmp_path / "data.js", S=entries))
    assert table(results, "benchmark", "value") == [
        *(("BenchmarkA", x) for x in (1e-8, 1e-8, 3e-8)),
        *[("BenchmarkA - B/op", 64)] * 2,
    ]


def test_the_later_run_of_a_commit_stands_in_any_order_of_import(tmp_path):
    first = entry(0, "julia", ("a", 1, "s"), ("b", 5, "s"))
    again = entry(0, "julia", ("a", 2, "s"), ("b", None, "s"), ran=EPOCH + DAY)
    both = data_js(tmp_path / "both.js", S=[first, again])
    old, new = data_js(tmp_path / "old.js", S=[first]), data_js(tmp_path / "new.js", S=[again])
    for number, files in enumerate([[old, new], [new, old], [both]]):
        reports = [imported(tmp_path / str(number), file) for file in files]
        assert table(tmp_path / str(number), "benchmark", "value") == [("a", 2), ("b", 5)]
    (report,) = reports[0]["files"]
    assert (report["added"], report["superseded"]) == (2, 1)
    assert report["notes"] == ["Results that are no usable number are left out: 1."]


def test_a_pull_request_is_dated_by_its_run(tmp_path, results):
    pulled = {"url": "https://example.invalid/pull/7/commits/1", "timestamp": "2001-01-01T00:00Z"}
    entries = [entry(0, "julia", ("a", 0, "s")), entry(1, "julia", ("a", 1, "s"), **pulled)]
    report = imported(results, data_js(tmp_path / "data.js", S=entries))
    assert "Pull requests made 1 of its 2 runs" in report["files"][0]["notes"][0]
    revision = Store(results).history.revisions[commit_id(1)]
    assert (revision.date, revision.subject) == (EPOCH + DAY + HOUR, "Change 1")
