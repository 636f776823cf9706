import os
import re

import pytest

from stepwatch.jobs.doctor import DoctorRequest, doctor
from stepwatch.jobs.workbench import Where
from stepwatch.measure import health
from stepwatch.measure.options import Options
from stepwatch.report.doctor import diagnosis_report, diagnosis_summary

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


def test_a_missing_tool_is_a_problem():
    assert health.tool("git", os.devnull + "/git", "Install git.").status == "problem"
