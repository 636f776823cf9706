"""A script or a command that steps an optimizer gets the row `time_step`.

Work is so much CPU time, so the right values are known on any machine.
"""

import socket
import sys
from statistics import median

import pytest
from support.processes import is_running
from support.training import project, use_small_torch

FEW_PAIRS = "-a", "max_rounds=6"


@pytest.fixture
def bare(bare):
    use_small_torch(bare)
    return bare


def compared(bare, before, after, *arguments, status):
    commits = bare.commit(project(**before)), bare.commit(project(**after))
    report = bare.json("compare", *commits, "--python", sys.executable, *arguments, status=status)
    assert [pid for pid in bare.traced() if is_running(pid)] == []
    return {(x["benchmark"], x["metric"]): x for x in report["rows"] if x["judged"]}, report


def endless(*flags):
    return (*flags, "--script", "train.py -- 10000000", "--budget", "3m", *FEW_PAIRS)


def test_an_endless_script_gets_only_its_steps_with_what_surrounds_them(bare):
    slower = {"start": "time.sleep(1)", "load": "spin(0.003)"}
    rows, report = compared(bare, {}, slower, *endless(), status=1)
    (row,) = rows.values()
    assert (row["benchmark"], row["method"]) == ("train.time_step", "steps")
    assert row["levels"] == pytest.approx([0.005, 0.007], rel=0.1)
    steps = row["steps"]
    assert steps["phase:waiting for data"][1] > 2 * steps["phase:waiting for data"][0] > 0
    assert steps["first_step_seconds"][1] > 1
    assert steps["memory_per_1000_steps"] == [0, 0]
    assert report["covered_functions"] == 1
    # Both stayed alive for several values.
    assert len(bare.traced()) - 2 < 2 * row["pairs"]


def test_a_cost_that_comes_every_200_steps_is_found_in_full_and_explained(bare):
    saving = {"finish": "step % 200 or spin(0.5)"}
    rows, _ = compared(bare, {}, saving, *endless("--explain"), status=1)
    (row,) = rows.values()
    assert row["ratio"] == pytest.approx(1.5, rel=0.07)
    assert row["explained"]["steps"] == 200
    first = row["explanation"][0]
    assert "finish" in [first["function"], *(each["function"] for each in first["callers"])]


def test_a_leak_is_a_regression_though_the_steps_take_as_long(bare):
    leaking = {"forward": "kept.append(os.urandom(10) * 5000), spin(0.004)"}
    rows, _ = compared(bare, {}, leaking, *endless(), status=1)
    leak = rows["train.time_step", "memory_per_1000_steps"]
    assert leak["verdict"] == "slower"
    assert leak["levels"] == pytest.approx([0, 50e6], abs=5e6)


def test_each_turn_waits_for_the_card_whose_memory_is_watched_too(bare):
    launching = {"start": "torch.cuda.launch(0, 1)", "forward": "torch.cuda.launch(0.02)"}
    leaking = launching | {"forward": "torch.cuda.launch(0.04, 10**6)"}
    rows, _ = compared(bare, launching, leaking, *endless(), status=1)
    before, after = rows["train.time_step", "value"]["levels"]
    assert (before > 0.02, after > 0.04) == (True, True)
    assert rows["train.time_step", "gpu_memory_per_1000_steps"]["levels"] == [0, 10**9]


def test_a_short_script_keeps_its_other_rows_and_starts_again_when_it_ends(bare):
    script = "--script", "train.py -- 60", *FEW_PAIRS
    rows, _ = compared(bare, {}, {"forward": "spin(0.009)"}, *script, status=1)
    names = {name.partition(".")[2] for name, _ in rows}
    assert names == {"time_imports", "time_work", "time_step"}
    assert rows["train.time_step", "value"]["ratio"] == pytest.approx(2, rel=0.1)
    assert rows["train.time_work", "value"]["verdict"] == "slower"


FOLDS = """
import time, toy
from torch.optim.optimizer import Optimizer

for fold in range(2):
    optimizer = Optimizer()
    toy.finish(optimizer)
    for step in range(30):
        toy.forward(step)
        optimizer.step()
time.sleep(600)
"""


def test_each_folds_steps_count_and_an_endless_evaluation_is_left_out(bare):
    (bare.repo / "train.py").write_text(FOLDS)
    commits = bare.commit(project()), bare.commit(project(finish="kept.append(step)"))
    limits = "-a", "timeout=5", "-a", "rounds=3", "-a", "max_rounds=3"
    bare.stepwatch("run", *commits, "--script", "train.py", *limits, "--python", sys.executable)
    rounds = bare.logged("round")
    assert {each["row"][0] for each in rounds} == {"train.time_step"}
    assert median(each["samples"][0] for each in rounds) == pytest.approx(0.004, rel=0.15)
    assert min(each["number"] for each in rounds) > 30


def test_of_two_commands_only_the_one_that_trains_has_steps(bare):
    commits = bare.commit(project()), bare.commit(project(forward="spin(0.009)"))
    training = "PYTHONPATH=$TORCH python train.py 10000000"
    commands = "--command", training, "--command", "python -c 'import torch, toy'"
    # A socket's address could not hold this path.
    (temporary := bare.root / ("long" * 20)).mkdir()
    bare.variables |= {"TORCH": bare.variables["ASV_PYTHONPATH"], "TMPDIR": str(temporary)}
    limits = "-a", "timeout=5", "-a", "rounds=2", "-a", "max_rounds=2"
    bare.stepwatch("run", *commits, *commands, *limits, "--python", sys.executable)
    assert {(x["row"][0], "train.py" in x["row"][2][0]) for x in bare.logged("round")} == {
        ("command.time_step", True),
        ("command.time_command", False),
    }
    assert [pid for pid in bare.traced() if is_running(pid)] == []


def test_scripts_that_cannot_be_alive_together_take_turns_whole(bare):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    holding = {"start": f"import socket; kept.append(socket.create_server(('127.0.0.1', {port})))"}
    slower = holding | {"forward": "spin(0.009)"}
    rows, _ = compared(bare, holding, slower, *endless(), status=1)
    (row,) = rows.values()
    assert (row["method"], row["whole_turns"]) == ("turns", "failed beside a partner")
    assert row["ratio"] == pytest.approx(2, rel=0.1)


def test_a_script_that_breaks_in_mid_training_says_why(bare):
    breaking = {"finish": "assert step < 40, 'the loss is NaN'"}
    rows, _ = compared(bare, {}, breaking, *endless(), status=1)
    assert "the loss is NaN" in rows["train.time_step", "value"]["failure"]["message"]


def test_a_slower_step_is_bisected_and_reaches_detect_and_the_site(bare):
    costs = [0.004] * 2 + [0.007]
    commits = [bare.commit(project(forward=f"spin({x})  # {i}")) for i, x in enumerate(costs)]
    arguments = "--script", "train.py -- 10000000", "--budget", "3m", "--python", sys.executable
    (culprit,) = bare.json("bisect", f"{commits[0]}..{commits[-1]}", *arguments)["culprits"]
    assert (culprit["revision"], culprit["ratio"]) == (commits[2], pytest.approx(1.6, rel=0.1))
    assert bare.logged("bisection")
    assert commits[2][:10] in bare.stepwatch("detect", "--results", bare.results).stdout
    bare.stepwatch("publish", "--results", bare.results, "--out", bare.root / "site")
    pages = (page.read_text() for page in (bare.root / "site").rglob("*.html"))
    assert any("Calls and times are those of" in page for page in pages)
