"""Environments and wheels that are shared, damaged, large, local or out of reach."""

import shutil
import socket
import sys
from pathlib import Path

import pytest
from support.index import make_wheel
from support.processes import wait_until
from support.toy import write_files

SUITE = """
import importlib, toy
def track_packages():
    names = [f"pinned{n}" for n in range(40)] + ["linked", "nearby"]
    return sum(importlib.import_module(name).VERSION == "1.0" for name in names)
"""


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def copying_build(toy):
    """A build that needs no tools."""
    wheel = make_wheel(toy.root / "made", "toy", "1.0", "COST = 7")
    toy.suite("import toy\ndef track_cost():\n    return toy.COST")
    return f"cp {wheel} {{build_cache_dir}}"


def test_two_commands_share_an_environment_of_many_pins_and_mend_it(toy, index):
    commits = [toy.commit(1), toy.commit(2)]
    pins = {f"pinned{n}": "1.0" for n in range(40)}
    for name in pins:
        index.publish(name, "1.0")
        index.publish(name, "2.0")
    make_wheel(toy.root / "links", "linked", "1.0")
    nearby = make_wheel(toy.root / "près d'ici", "nearby", "1.0")
    toy.variables["PIP_FIND_LINKS"] = str(toy.root / "links")
    toy.configure(matrix={"req": {**pins, "linked": "", f"../{nearby.relative_to(toy.root)}": ""}})
    toy.suite(SUITE)
    started = []
    for commit in commits:
        toy.variables["STEPWATCH_LOCK_FILE"] = str(toy.root / commit)
        started.append(toy.start("run", commit))
    told = "".join(each.communicate()[1] for each in started)
    assert [each.returncode for each in started] == [0, 0], told
    assert told.count("Building an environment") == 1
    assert [toy.values(each)["track_packages"] for each in commits] == [[42], [42]]

    cache = toy.folder / "env/stepwatch"
    next(cache.glob("locks/*/lock.json")).write_text("")
    for half in cache.glob("environments/*/lib/*/site-packages/pinned3*"):
        shutil.rmtree(half)
    commit = toy.commit(3)
    assert toy.stepwatch("run").stderr.count("is damaged, and is made anew") == 2
    assert toy.values(commit)["track_packages"] == [42]


def test_a_truncated_wheel_and_an_unfinished_build_are_built_again(toy):
    toy.configure(stepwatch={}, build_command=[copying_build(toy)])
    commits = [toy.commit(), toy.commit()]
    command = ("run", *commits, "--again", "--python", sys.executable)
    toy.stepwatch(*command)
    wheels = list(toy.folder.glob("env/stepwatch/wheels/*/*/*.whl"))
    for wheel in wheels:
        wheel.write_bytes(wheel.read_bytes()[:100])
    wheels[0].parent.with_suffix(".done").unlink()
    assert toy.stepwatch(*command).stderr.count("Building") == 2


def test_pip_is_not_asked_when_no_index_is_needed(toy):
    write_files(toy.root, {"pip.conf": "pip would refuse this"})
    toy.variables["PIP_CONFIG_FILE"] = str(toy.root / "pip.conf")
    toy.configure(stepwatch={}, build_command=[copying_build(toy)])
    commit = toy.commit()
    toy.stepwatch("run", "--python", sys.executable)
    assert toy.values(commit)["track_cost"] == [7]


def test_a_local_dependency_needs_no_index(toy, closed_port):
    commit = toy.commit()
    toy.use_only(PIP_INDEX_URL=closed_port, UV_HTTP_RETRIES="0")
    toy.configure(matrix={"req": {str(make_wheel(toy.root, "nearby", "1.0")): ""}})
    toy.suite("import nearby, toy\ndef track_version():\n    return float(nearby.VERSION)")
    toy.stepwatch("run")
    assert toy.values(commit)["track_version"] == [1]


def test_a_build_that_cannot_reach_the_index_is_no_failure_of_the_commit(toy, closed_port):
    toy.commit()
    toy.use_only()
    install = f"PIP_NO_INDEX=0 pip install --retries 1 --index-url {closed_port} helper"
    toy.configure(stepwatch={}, build_command=[install])
    told = toy.error("run", "--python", sys.executable, status=3)
    assert "Cannot reach the package index" in told
    assert toy.logged("attempt") == []


def test_a_remote_that_does_not_answer_is_named_without_its_password(toy, closed_port):
    toy.configure(repo=closed_port.replace("//", "//me:hunter2@") + "/toy.git")
    told = toy.error("run", status=3)
    assert "Cannot fetch" in told
    assert "hunter2" not in told


def test_ranges_pass_over_releases_that_do_not_run_here_and_names_do_not(toy, index):
    toy.configure(stepwatch={})
    toy.suite("import toy\ndef track_version():\n    return float(toy.VERSION)")
    index.publish("toy", "1.0")
    index.publish("toy", "1.1", tag="cp36-cp36m-manylinux1_x86_64")
    index.publish("toy", "1.2", tag="py3-none-win_amd64")
    index.publish("toy", "1.3", yanked="broken")
    assert toy.json("run", "--releases", "--last", "4")["measured"] == ["1.0"]
    done = toy.stepwatch("run", "--releases", "1.1", "1.3", status=3)
    assert "toy 1.3 was yanked" in done.stderr
    assert "no wheels with a matching Python" in " ".join(done.stdout.replace("|", "").split())
    assert [1.3] in [round["samples"] for round in toy.rounds("track_version")]


def test_what_a_killed_command_left_in_the_temporary_folder_goes_with_the_next(toy):
    toy.commit()
    write_files(toy.root, {"temporary/kept": ""})
    toy.variables["TMPDIR"] = str(temporary := Path(toy.root, "temporary"))
    toy.suite("import time\ntime.sleep(600)")
    killed = toy.start("run", "--python", sys.executable)
    wait_until(lambda: list(temporary.glob("stepwatch-*/*/work/output.txt")))
    killed.kill()
    killed.communicate()
    toy.error("run", "nonesuch", "--python", sys.executable, status=2)
    assert [each.name for each in temporary.iterdir()] == ["kept"]
