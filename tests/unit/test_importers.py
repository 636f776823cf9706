"""Each format's units, directions and oddities, and files as people save them."""

import csv
import io
import json
import shutil

import pytest
from support.histories import DAY, NAME, NODE, codspeed_json, data_js, entry, pytest_json
from support.reading import call, contents, copy_of_format_1
from support.stores import EPOCH, HOUR, AsvStore, commit_id

from stepwatch import load_results
from stepwatch.errors import UsageError
from stepwatch.store.importers import run_logs
from stepwatch.store.importers.node_ids import split_node_id
from stepwatch.store.store import Store

HEADER = "machine,env,benchmark,params,version,metric,unit,revision,date,measured,value"
WHEN = "2024-01-02 03:04:05+00:00"


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def imported(results, *arguments):
    return json.loads(call("import", *arguments, "--results", results, "--json"))


def exported(results):
    return call("export", "--results", results)


def table(results, *columns):
    return [tuple(row) for row in load_results(results)[[*columns]].itertuples(index=False)]


def saved(path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="")
    return path


def line(revision="c0ffee", value="1.5", *, unit="seconds", machine="box", env="e", when=WHEN):
    return f"{machine},{env},b,{{}},v1,value,{unit},{revision},{when},{when},{value}"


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


def test_the_released_store_comes_back_from_its_export(tmp_path, results):
    origin = copy_of_format_1(tmp_path / "origin")
    before, file = contents(origin), saved(tmp_path / "all.csv", exported(origin).rstrip())
    assert ",calls," in exported(origin)
    imported(results, file)
    assert exported(results) == exported(origin)
    assert imported(origin, file)["added"] == 0
    assert contents(origin) == before


def awkward_store(folder):
    """Stock asv's, with formulas, growth, a throughput, and commits that share a date."""
    store, sizes = AsvStore(folder), [["10", "100", "1000"]]
    for index in range(4):
        values = {'=SUM("x"),\n1': -1.5, "'=marked": 2, "'plain": 3, "rate": [[9, 5, 1], sizes]}
        store.write(index, values, env="@env", file_env="e", date=EPOCH, started=index * EPOCH)
    rate = {"version": "v1", "unit": "fits", "params": sizes, "param_names": ["n"]}
    rate |= {"higher_is_better": True, "size_param": "n"}
    (folder / "benchmarks.json").write_text(json.dumps({"rate": rate, "version": 2}))
    return folder


def test_formulas_directions_and_growth_come_back(tmp_path, results, monkeypatch):
    monkeypatch.setattr(run_logs, "PART_SIZE", 500)
    origin = awkward_store(tmp_path / "origin")
    file = saved(tmp_path / "all.csv", exported(origin).rstrip())
    assert imported(results, file)["added"] == 24
    assert exported(results) == exported(origin)
    assert {
        ("rate", "growth", True),
        ("'=marked", "value", False),
        ('=SUM("x"),\n1', "value", False),
    } < set(table(results, "benchmark", "metric", "higher_is_better"))
    assert imported(origin, file)["added"] == 0


def test_another_machines_export_leaves_the_suites_description(tmp_path):
    origin = awkward_store(tmp_path / "origin")
    described = json.loads((origin / "benchmarks.json").read_text())["rate"]
    file = saved(tmp_path / "all.csv", exported(origin).rstrip())
    assert imported(origin, file, "--machine", "other")["added"] == 24
    assert json.loads((origin / "benchmarks.json").read_text())["rate"] == described


def test_commits_of_one_date_keep_their_order(tmp_path, results):
    imported(results, saved(tmp_path / "a.csv", HEADER, *map(line, ["cc", "aa", "bb"])))
    assert table(results, "revision") == [("cc",), ("aa",), ("bb",)]


def test_one_version_in_two_units_stays_two_series(tmp_path, results):
    later = line("bb", "1500", unit="ms", when="2024-02-01")
    imported(results, saved(tmp_path / "a.csv", HEADER, line("aa"), later))
    assert table(results, "unit", "value") == [("seconds", 1.5), ("ms", 1500)]
    with pytest.raises(UsageError, match="b in bytes, and the store has it in ms and seconds"):
        imported(results, saved(tmp_path / "b.csv", HEADER, line("cc", unit="bytes")))


def test_an_older_export_has_releases_and_takes_its_direction_from_the_unit(tmp_path, results):
    lines = [line(version, unit="items/s") for version in ("1.10", "1.9")]
    report = imported(results, saved(tmp_path / "old.csv", HEADER, *lines))
    assert len(report["files"][0]["notes"]) == 2
    assert table(results, "revision", "package", "higher_is_better") == [
        ("1.9", "unknown", True),
        ("1.10", "unknown", True),
    ]


def test_an_older_export_takes_the_direction_that_the_store_has(tmp_path, results):
    new = f"{HEADER},higher_is_better,package", line("1.0", unit="fits") + ",True,toy"
    imported(results, saved(tmp_path / "new.csv", *new))
    imported(results, saved(tmp_path / "old.csv", HEADER, line("1.1", unit="fits")))
    assert table(results, "package", "higher_is_better") == [("toy", True)] * 2


def by_a_spreadsheet(text):
    """With semicolons, decimal commas, capitals, another order of columns and an empty row."""
    rows, out = [*csv.DictReader(io.StringIO(text))], io.StringIO()
    writer = csv.DictWriter(out, sorted(rows[0]), delimiter=";", quoting=csv.QUOTE_ALL)
    writer.writeheader()
    for row in rows:
        row["value"] = row["value"].replace(".", ",").upper()
        writer.writerow(row | {"higher_is_better": row["higher_is_better"].upper()})
    writer.writerow({})
    return out.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    script = data_js(tmp_path / "data.js", S=[entry(0, "cargo", ("größe", 1.5, "us"))])
    files = [script, pytest_json(tmp_path / "a.json", 0, {NODE: 1})]
    imported(tmp_path / "clean", *files)
    clean = exported(tmp_path / "clean")
    texts = [script.read_text("utf-8") + ";\n", files[1].read_text()]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text, encoding, newline="\r\n")
    imported(tmp_path / "windows", *files)
    (tmp_path / "a.csv").write_text(by_a_spreadsheet(clean), encoding, newline="")
    imported(tmp_path / "spreadsheet", tmp_path / "a.csv")
    assert exported(tmp_path / "windows") == exported(tmp_path / "spreadsheet") == clean


@pytest.mark.parametrize("between", [", ", " , ", " ,", "; ", "\t "])
@pytest.mark.parametrize("header_too", [True, False])
def test_spaces_around_the_cells_do_not_count(tmp_path, results, between, header_too):
    params = '"{""n"":""1"",""m"":""2""}"'
    header = HEADER.replace(",", between if header_too else between.strip(" "))
    padded = line().replace(",", between).replace("{}", params)
    imported(results, saved(tmp_path / "a.csv", header, padded))
    assert table(results, "env", "benchmark", "params", "revision", "value") == [
        ("e", "b", '{"n":"1","m":"2"}', "c0ffee", 1.5)
    ]


def test_a_title_and_a_header_in_words_change_nothing(tmp_path, results):
    above = "sep=,", "Our benchmarks; March", "", f"{HEADER.title()},Higher is better"
    imported(results, saved(tmp_path / "a.csv", *above, line(machine=" box ") + ",True"))
    assert table(results, "machine", "value", "higher_is_better") == [("box", 1.5, True)]
    with pytest.raises(UsageError, match="line 5: its value"):
        imported(results, saved(tmp_path / "a.csv", *above, line(value="x") + ",True"))


def test_a_name_keeps_its_spaces_in_an_export_that_is_not_padded(tmp_path, results):
    imported(results, saved(tmp_path / "a.csv", HEADER, line().replace(",b,", ", b ,")))
    assert table(results, "benchmark") == [(" b ",)]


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
