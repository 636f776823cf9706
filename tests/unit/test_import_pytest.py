"""What pytest-benchmark and pytest-codspeed write."""

import pytest
from support.histories import NAME, NODE, codspeed_json, pytest_json
from support.importing import imported, table
from support.stores import EPOCH, commit_id

from stepwatch import load_results
from stepwatch.errors import UsageError
from stepwatch.store.importers.node_ids import split_node_id


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.mark.parametrize(
    ("node_id", "row"),
    [
        (NODE, (NAME, {"case": "'a-1'"})),
        ("test_x.py::test_y", ("test_x.test_y", {})),
        ("test_x.py::test_y[a::b/c.py[0]]", ("test_x.test_y", {"case": "'a::b/c.py[0]'"})),
        ("test_x.py::test_y[]", ("test_x.test_y", {"case": "''"})),
        ("../test_x.py::test_y", ("test_x.test_y", {})),
        ("::test_y", ("test_y", {})),
    ],
)
def test_node_ids(node_id, row):
    assert split_node_id(node_id) == row


def test_pytest_benchmark_gives_the_median_with_or_without_raw_data(tmp_path, results):
    files = [pytest_json(tmp_path / f"{i}.json", i, {NODE: 0.5 + i}, raw=i) for i in (1, 0)]
    imported(results, *files)
    assert table(results, "machine", "env", "benchmark", "params", "unit", "value") == [
        ("box", "pytest-py3.12", NAME, '{"case":"\'a-1\'"}', "seconds", x) for x in (0.5, 1.5)
    ]


def test_uncommitted_work_never_stands_for_its_commit(tmp_path, results):
    clean = pytest_json(tmp_path / "clean.json", 0, {NODE: 1})
    dirty = pytest_json(tmp_path / "dirty.json", 0, {NODE: 9}, dirty=True)
    assert "uncommitted" in imported(results, clean, dirty)["files"][1]["notes"][0]
    assert table(results, "env", "value") == [("pytest-py3.12", 1), ("pytest-py3.12-dirty", 9)]


def test_a_file_that_names_no_commit_needs_one(tmp_path, results):
    file = pytest_json(tmp_path / "a.json", 0, {NODE: 1}, id="unversioned", time=None)
    with pytest.raises(UsageError, match=r"a\.json: it names no commit.*--commit HASH"):
        imported(results, file)
    with pytest.raises(UsageError, match="no full hash"):
        imported(results, file, "--commit", "main")
    imported(results, file, "--commit", commit_id(7))
    assert table(results, "revision") == [(commit_id(7),)]


@pytest.mark.parametrize(
    ("version", "median"), [("3.1.2", 8000), ("3.2.0", 2000), ("10.0.0", 2000)]
)
def test_codspeed_gives_the_time_of_one_call_in_every_version(tmp_path, results, version, median):
    file = codspeed_json(tmp_path / f"results_{EPOCH}.json", median, version)
    with pytest.raises(UsageError, match=r"pytest-codspeed's, and names no commit"):
        imported(results, file)
    imported(results, file, "--commit", commit_id(0))
    assert table(results, "env", "benchmark", "value") == [("codspeed-py3.12", NAME, 2e-6)]
    assert load_results(results).measured[0].timestamp() == EPOCH / 1000


def test_hosts_are_apart_unless_they_are_named_as_one(tmp_path, results):
    files = [pytest_json(tmp_path / f"{i}.json", i, {NODE: 1}, node=f"vm{i}") for i in (0, 1)]
    assert "--machine NAME" in imported(tmp_path / "apart", *files)["notes"][0]
    assert imported(results, *files, "--machine", "pool")["notes"] == []
    assert table(results, "machine") == [("pool",), ("pool",)]


@pytest.mark.parametrize(
    ("hosts", "pool"),
    [
        (("fv-az1-22", "runnervmab1cd"), "github-actions"),
        (("runner-a1-project-7-concurrent-0", "runner-b2-project-7-concurrent-1"), "gitlab"),
        (("0123456789ab", "ba9876543210"), "container"),
    ],
)
def test_hosts_that_last_for_one_job_make_one_series(tmp_path, results, hosts, pool):
    for index, host in enumerate(hosts):
        imported(results, pytest_json(tmp_path / "a.json", index, {NODE: 1}, node=host))
    assert table(results, "machine") == [(f"{pool}-x86_64",)] * 2
