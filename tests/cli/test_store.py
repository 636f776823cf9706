"""The logs are the truth, and stock asv works beside them."""

import json
import shutil
import subprocess
import sys

from support.index import make_wheel
from support.stores import write_nights
from support.toy import SUITE

LINK = "import site, sys; open(site.getsitepackages()[0] + '/toy.pth', 'w').write(sys.argv[1])"


def asv_files(toy):
    return {path.name: path.read_bytes() for path in toy.results.rglob("*.json")}


def test_stock_asv_compares_and_publishes_what_stepwatch_measured(toy):
    commits = [toy.commit(10), toy.commit(20)]
    toy.stepwatch("run", *commits)
    make_wheel(toy.root / "links", "toy", "1.0", (toy.repo / "src/toy/__init__.py").read_text())
    toy.use_only(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(toy.root / "links"))
    toy.stepwatch("run", "--releases")

    table = toy.asv("compare", "--machine", "box", *commits)
    ratios = [float(x.split("|")[4].strip("~ ")) for x in table.splitlines() if "suite." in x]
    assert ratios == [2, 2]
    toy.asv("publish")
    (graph,) = toy.folder.glob("html/graphs/arch-*/**/suite.track_cost.json")
    assert [value for _, value in json.loads(graph.read_text())] == [10, 20]


def test_both_tools_add_to_the_same_files_and_nothing_is_lost(toy):
    toy.configure(
        build_command=[],
        uninstall_command=[],
        install_command=f'python -c "{LINK}" {{build_dir}}/src',
    )
    toy.suite(SUITE + "\nimport os\ndef track_who():\n    return int(os.environ['WHO'])")
    old = toy.commit(10)
    toy.variables["WHO"] = "1"
    toy.asv("machine", "--yes", "--machine", "box")
    toy.asv("run", "--machine", "box", f"{old}^!")
    by_asv = toy.asv_rows(old)

    toy.variables["WHO"] = "2"
    new = toy.commit(20)
    assert toy.json("run", "--new")["anchors"] == [old]
    assert toy.asv_rows(old) == by_asv
    assert toy.json("detect")["incidents"][0]["after"] == new

    toy.stepwatch("run", old, "--bench", "who")
    assert toy.values(old)["track_who"] == [2]
    assert toy.asv_rows(old)["time_work"] == by_asv["time_work"]
    assert [row["columns"] for row in toy.logged("asv_row")] == [by_asv["track_who"]]

    toy.variables["WHO"] = "3"
    toy.asv("run", "--machine", "box", "--bench", "who", f"{new}^!")
    toy.stepwatch("run", new)
    assert toy.values(new)["track_who"] == [3]
    assert toy.json("detect")["points"] == 6


def test_asv_files_come_back_from_the_logs_alone(toy):
    commits = [toy.commit(10), toy.commit(20)]
    toy.stepwatch("run", *commits)
    files, report = asv_files(toy), toy.json("detect")
    for path in toy.results.rglob("*.json"):
        path.unlink()
    assert toy.json("detect") == report
    assert toy.json("run", *commits)["rounds"] == 0
    assert asv_files(toy) == files


def test_a_log_is_never_rewritten_and_says_where_it_ran(toy):
    toy.commit(10)
    toy.stepwatch("run", "--python", sys.executable)
    (log,) = toy.results.rglob("*.jsonl")
    content = log.read_bytes()
    toy.commit(20)
    toy.stepwatch("run", "--python", sys.executable)
    assert log.read_bytes() == content
    assert toy.logged("format") == [1, 1]
    assert toy.logged("batch")[0]["fingerprint"].keys() >= {"cpu", "ram", "os", "num_cpu"}
    assert "pytest" in toy.logged("lock")[0]["packages"]


def test_damage_is_named_and_the_rest_is_read(toy):
    commits = [toy.commit(10), toy.commit(20)]
    toy.stepwatch("run", *commits)
    (log,) = toy.results.rglob("*.jsonl")
    log.write_bytes(log.read_bytes() + b'{"round": {"revis')
    assert toy.json("detect")["skipped_files"] == []

    log.write_bytes(log.read_bytes() + b"\n")
    (torn,) = toy.results.glob(f"box/{commits[0][:8]}-*.json")
    torn.write_text('{"commit_hash": ')
    report = toy.json("detect")
    assert {each["path"] for each in report["skipped_files"]} == {str(log), str(torn)}
    assert len(report["incidents"]) == 1

    toy.stepwatch("run", *commits)
    assert toy.values(commits[0])["track_cost"] == [10]
    assert [path.read_text() for path in toy.results.rglob("*.damaged")] == ['{"commit_hash": ']


def test_a_newer_format_is_refused(toy):
    toy.commit()
    toy.stepwatch("run")
    (log,) = toy.results.rglob("*.jsonl")
    log.write_text(log.read_text().replace('"format":1', '"format":2', 1))
    assert "Upgrade stepwatch" in toy.error("detect", status=2)


def test_a_store_needs_neither_config_nor_repository(toy):
    commits = [toy.commit(cost) for cost in (10, 10, 20, 20)]
    toy.stepwatch("run", *commits)
    report = toy.json("detect")
    shutil.rmtree(toy.repo)
    (toy.folder / "asv.conf.json").unlink()
    assert toy.json("detect", "--results", "results") == report


def test_arrow_is_imported_only_to_read_rounds_and_pandas_not_even_then(tmp_path):
    write_nights(tmp_path, 3, lambda *_: 1.0, lambda _: 1.0)
    program = f"""
import pathlib, sys
from stepwatch.jobs import compare, detect
print("pyarrow" in sys.modules)
detect.detect(detect.Results(detect.Store(pathlib.Path({str(tmp_path)!r}))))
print("pyarrow" in sys.modules, "pandas" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "False\nTrue False\n"
