import math
import os
import re

import numpy as np
import pytest
from support.toy import write_files

from stepwatch.jobs.doctor import DoctorRequest, doctor
from stepwatch.jobs.workbench import Where
from stepwatch.measure import health
from stepwatch.measure.options import Options
from stepwatch.report.doctor import diagnosis_report, diagnosis_summary
from stepwatch.stats.pairs import Assumption, Pair, judge
from stepwatch.stats.sensitivity import POWER, PairNoise

SUITE = """
import random, toy

def track_exact():
    return toy.COST

def track_noisy():
    return toy.COST * random.SystemRandom().lognormvariate(0, 0.5)

def track_skipped():
    pass

def skip():
    raise NotImplementedError("no card")

track_skipped.setup = skip

def track_broken():
    raise ValueError("wrong shape")
"""


def by_name(report):
    return {check["name"]: check for check in report["checks"]}


def test_each_benchmark_gets_the_size_of_change_that_its_noise_allows(toy):
    toy.suite(SUITE)
    toy.commit()
    report = toy.json("doctor", "--python", "same", status=3)
    rows = {row["benchmark"].rpartition("_")[2]: row for row in report["rows"]}
    assert rows["exact"]["planned"] == {"rounds": 2, "size": 0}
    assert rows["noisy"]["pairs"] == 40
    assert rows["noisy"]["planned"] == {"rounds": 2, "size": None}
    assert rows["noisy"]["most"]["rounds"] == 20
    assert rows["noisy"]["most"]["size"] > 0.3
    assert "no card" in rows["skipped"]["reason"]
    assert "wrong shape" in rows["broken"]["reason"]
    checks = by_name(report)
    assert "track_broken failed" in checks["suite"]["found"]
    assert checks["noise"]["status"] == "warning"
    assert "track_noisy" in checks["noise"]["found"]
    assert all(check["cure"] for check in report["checks"] if check["status"] != "ok")
    assert not toy.results.exists()


@pytest.fixture
def diagnose(toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    monkeypatch.setenv("STEPWATCH_LOCK_FILE", toy.variables["STEPWATCH_LOCK_FILE"])

    def call(bench=(), attributes=(), budget=60):
        options = Options.parse(bench, attributes, False, None)
        return doctor(DoctorRequest(None, None, None, options, Where(python="same"), budget))

    return call


def test_without_a_project_a_built_in_workload_is_measured(toy, diagnose):
    (toy.folder / "asv.conf.json").unlink()
    diagnosis = diagnose(["compute"], ["repeat=1", "number=1", "warmup_time=0", "max_rounds=12"])
    *_, title, _, _, row = (line.plain for line in diagnosis_summary(diagnosis))
    assert "a built-in workload" in title
    assert re.fullmatch(r"  builtin\S+ +\d+ +[\d.]+ % .* with 2 .* with 12", row)


def test_a_spent_budget_is_reported_and_nothing_is_claimed(toy, diagnose):
    toy.commit()
    report = diagnosis_report(diagnose(budget=0))
    assert [row["most"] for row in report["rows"]] == [None, None]
    assert "--budget" in by_name(report)["noise"]["cure"]


def test_a_wrong_config_does_not_stop_the_other_checks(toy):
    toy.configure(stepwatch={"source_dir": ["src"]})
    checks = by_name(toy.json("doctor", status=2))
    assert "source_dirs" in checks["config"]["cure"]
    assert checks["git"]["status"] == "ok"
    assert "disk" in checks


def test_a_blocked_folder_a_shallow_clone_and_no_compiler_are_named(toy, diagnose, monkeypatch):
    toy.commit()
    toy.commit(files={"src/toy/fast.rs": "", "docs/example.f90": ""})
    toy.git("clone", "-q", "--depth=1", toy.repo.as_uri(), toy.root / "shallow")
    toy.configure(repo="../shallow", stepwatch={})
    toy.results.write_text("")
    monkeypatch.setattr("shutil.which", lambda name: None)
    diagnosis = diagnose()
    cures = [(check.name, check.cure) for check in diagnosis.checks if check.cure]
    assert [cure for name, cure in cures if name == "compiler"] == [
        "Install cargo, if the build fails."
    ]
    assert "--unshallow" in dict(cures)["clone"]
    assert "results_dir" in dict(cures)["folders"]
    assert not diagnosis.rows


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, "warning"),
        ({"a/b/cpu.max": "400000 100000"}, "ok"),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, "warning"),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "ok"),
    ],
)
def test_a_cpu_quota_is_found_in_any_enclosing_group(tmp_path, files, status):
    write_files(tmp_path, {"proc/self/cgroup": "3:cpu:/docker/1\n0::/a/b\n"})
    write_files(tmp_path / "sys/fs/cgroup", files)
    assert health.cpu_quota({0, 1, 2, 3}, tmp_path).status == status


def test_only_the_governors_of_usable_cores_count(tmp_path):
    names = {"cpu0/cpufreq/scaling_governor": "performance\n"}
    names["cpu1/cpufreq/scaling_governor"] = "powersave\n"
    write_files(tmp_path / "sys/devices/system/cpu", names)
    assert health.governor({0}, tmp_path).status == "ok"
    assert "cpupower" in health.governor({0, 1}, tmp_path).cure


@pytest.mark.parametrize(
    ("ticks", "words"),
    [("1 0 0 99 0 0 0 0", "ok"), ("90 0 5 5 0 0 0 0", "`top`"), ("0 0 0 80 0 0 0 20", "dedicated")],
)
def test_load_tells_other_processes_from_other_tenants(tmp_path, monkeypatch, ticks, words):
    def write(ticks):
        write_files(tmp_path, {"proc/stat": f"cpu {ticks}\ncpu0 {ticks} 0 0\nintr 7\n"})

    write("0 0 0 0 0 0 0 0")
    monkeypatch.setattr("time.sleep", lambda _: write(ticks))
    check = health.load({0}, tmp_path)
    assert words in (check.cure or check.status)


def test_other_processes_on_the_card_are_a_warning(monkeypatch):
    monkeypatch.setattr(health, "describe_gpus", lambda: {"gpu": "A card"})
    for others, status in ((0, "ok"), (2, "warning")):
        monkeypatch.setattr(health, "processes_on_gpus", lambda others=others: others)
        assert health.gpu().status == status


def test_a_missing_tool_is_a_problem():
    assert health.tool("git", os.devnull + "/git", "Install git.").status == "problem"


NOISES = {
    "quiet": lambda random, shape: random.normal(0, 0.01, shape),
    "noisy": lambda random, shape: random.normal(0, 0.08, shape),
    "bursts": lambda random, shape: (
        random.normal(0, 0.02, shape) + 0.4 * (random.random(shape) < 0.15)
    ),
}


def share_found(noise, rounds, part=1.0, runners=12, seen=20):
    """Of planted changes, each `part` of the size that was stated from other pairs."""
    random, assumption, verdicts = np.random.default_rng(1), Assumption(0.03, two_speeds=True), []
    for _ in range(runners):
        pairs = np.exp(noise(random, (seen, 2))).tolist()
        stated = PairNoise(pairs, assumption).detectable(rounds, 0.05)
        fresh = np.exp(noise(random, (50, rounds, 2)) + np.array([0, part * math.log1p(stated)]))
        verdicts += [judge([Pair(*x) for x in p], assumption, 0.05).verdict for p in fresh.tolist()]
    return verdicts.count("higher") / len(verdicts)


@pytest.mark.parametrize(("kind", "rounds"), [("quiet", 2), ("noisy", 20), ("bursts", 20)])
def test_planted_changes_of_the_stated_size_are_found_and_much_smaller_ones_are_not(kind, rounds):
    assert share_found(NOISES[kind], rounds) > POWER - 0.07
    assert share_found(NOISES[kind], rounds, part=0.5, runners=4) < 0.5
