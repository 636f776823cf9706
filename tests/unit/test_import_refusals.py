"""Files and folders that cannot be imported are named with their cause."""

import json
import shutil

import pytest
from support.histories import NODE, entry, pytest_json
from support.importing import HEADER, awkward_store, imported, line, saved, table
from support.reading import contents

from stepwatch.errors import UsageError


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def test_a_folder_is_searched_and_only_its_damaged_results_are_errors(tmp_path, results):
    (folder := tmp_path / ".benchmarks" / "Linux-CPython-3.12-64bit").mkdir(parents=True)
    for index in range(3):
        pytest_json(folder / f"000{index}.json", index, {NODE: index + 1})
    for name in "index.html", "chart.js", "._0000.json":
        saved(folder.parent / name, "something else")
    report = imported(results, folder.parent)
    assert table(results, "value") == [(1,), (2,), (3,)]
    assert report["notes"] == [f"Passed over in {folder.parent}, as of another kind: chart.js."]

    saved(folder / "0003.json", '{"machine_info": {')
    with pytest.raises(UsageError, match=r"0003\.json: it is not JSON"):
        imported(results, folder.parent)


def test_a_folder_with_nothing_to_import_is_refused(tmp_path, results):
    with pytest.raises(UsageError, match=r"holds no JSON, data\.js or CSV"):
        imported(results, tmp_path)
    with pytest.raises(UsageError, match="asv's, and needs no import"):
        imported(results, awkward_store(tmp_path / "asv"))


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ('{"benchmarks": [{"runs": []}], "version": "1.0"}', "pyperf's"),
        ('{"results": [{"command": "ls", "mean": 1}]}', "hyperfine's"),
        ("command,mean,stddev,median", "hyperfine's"),
        ('{"context": {}, "benchmarks": [{"real_time": 1}]}', "Google Benchmark's"),
        ('[{"primaryMetric": {}}]', "JMH's"),
        ('{"benchmarks": [{"name": "a"}]}', "JSON of an unknown kind"),
        ("<!DOCTYPE html>", "a web page"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("PK\x03\x04 xl/workbook.xml", "a spreadsheet"),
        ("\x7fELF\0", "binary data"),
    ],
)
def test_another_kind_of_file_is_named_with_those_that_are_read(tmp_path, results, content, what):
    with pytest.raises(UsageError, match=f"{what}.* reads pytest-benchmark's JSON, "):
        imported(results, saved(tmp_path / "other.json", content))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_is_to_be_unpacked(tmp_path, results, kind):
    pytest_json(tmp_path / "a.json", 0, {NODE: 1})
    with pytest.raises(UsageError, match=r"an archive\. Unpack it"):
        imported(results, shutil.make_archive(tmp_path / "saved", kind, tmp_path, "a.json"))


def script_with(*entries):
    return "window.BENCHMARK_DATA = " + json.dumps({"entries": {"S": entries}})


GOOD = entry(0, "cargo", ("a", 1, "ns"))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "it is empty"),
        (["Dear all"], "does not begin with the header"),
        ([HEADER, line().replace(",value,", ",time,")], "no line has the metric 'value'"),
        (['{"commit_hash": "a"}'], "needs no import"),
        (
            ['{"datetime": "", "benchmarks": [{}]}'],
            r"pytest-benchmark.*`fullname` - at `\$.benchmarks\[0\]`",
        ),
        ([script_with(GOOD)[:-9]], "it is not JSON"),
        ([script_with(GOOD), "; process.exit(1)"], "it is not JSON: Extra data"),
        ([script_with(GOOD, entry(1, "go", ("a", "fast", "")))], r"'S'.*\[1\].benches\[0\].value"),
        ([script_with(GOOD, entry(1, "go", id="../../x"))], "'../../x' is no revision"),
        ([script_with(entry(1, "go", timestamp="noon"))], "'noon' is no time"),
        (["machine,value", "box,1"], "lacks these columns.*: env, benchmark"),
        ([HEADER, line(), line("bb")[:-12]], "line 3: it has 10 cells"),
        ([HEADER, line(value='"1,500"')], "line 2: its value, '1,500', is no number"),
        ([HEADER, line(value="inf")], "line 2: its value"),
        ([HEADER, line(when="01/02/2024")], "line 2: '01/02/2024' is no time"),
        ([HEADER, line(), line(value="2")], "lines 2 and 3 give one result two values"),
        ([HEADER, line("1.1"), line("1.1", when="2025-01-01")], "1.10 into 1.1"),
        ([HEADER, line(machine="..")], "machine '..' cannot name a folder"),
        ([HEADER, line(machine="../out")], "cannot name a folder"),
        ([HEADER, line(machine="benchmarks.json")], "cannot name a folder"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_and_adds_nothing(tmp_path, results, lines, cause):
    file = saved(tmp_path / "bad", *lines)
    with pytest.raises(UsageError, match=f"Nothing was imported from .*bad: .*{cause}"):
        imported(results, file)
    assert [*tmp_path.iterdir()] == [file]


def test_an_environments_name_stays_inside_the_results(tmp_path):
    file = saved(tmp_path / "a.csv", HEADER, line(env="x/../../../out"))
    imported(results := tmp_path / "inner" / "results", file)
    assert table(results, "env") == [("x/../../../out",)]
    assert {name.partition("/box/")[0] for name in contents(tmp_path)} == {
        "a.csv",
        "inner/results",
        "inner/results/benchmarks.json",
    }


def test_one_name_for_several_machines_is_refused(tmp_path, results):
    file = saved(tmp_path / "a.csv", HEADER, line(), line(machine="other"))
    with pytest.raises(UsageError, match=r"several machines \(box, other\)"):
        imported(results, file, "--machine", "one")
