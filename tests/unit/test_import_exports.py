"""An export comes back as it was, also after a spreadsheet has saved it."""

import csv
import io
import json

import pytest
from support.histories import NODE, data_js, entry, pytest_json
from support.importing import HEADER, awkward_store, exported, imported, line, saved, table
from support.reading import contents, copy_of_format_1

from stepwatch.errors import UsageError
from stepwatch.store.importers import run_logs


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def test_the_released_store_comes_back_from_its_export(tmp_path, results):
    origin = copy_of_format_1(tmp_path / "origin")
    before, file = contents(origin), saved(tmp_path / "all.csv", exported(origin).rstrip())
    assert ",calls," in exported(origin)
    imported(results, file)
    assert exported(results) == exported(origin)
    assert imported(origin, file)["added"] == 0
    assert contents(origin) == before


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
