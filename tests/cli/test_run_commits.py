"""`stepwatch run` over a git history."""

import json
import signal
import sys

import pytest
from support.processes import is_running, wait_until
from support.toy import SUITE, write_files

TRACED = """
import os, toy

def time_traced():
    with open(os.environ["TRACE"], "a") as file:
        print(toy.COST, os.getpid(), os.getppid(), file=file)

time_traced.rounds, time_traced.max_rounds, time_traced.number, time_traced.repeat = 3, 3, 1, 1
time_traced.warmup_time = 0
"""


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_commit_runs_its_own_code_though_all_have_one_version(toy):
    commits = [toy.commit(cost) for cost in (10, 11, 12, 13)]
    report = toy.json("run", f"{commits[0]}..main")
    assert report["measured"] == commits[1:]
    assert [toy.values(commit)["track_cost"] for commit in commits[1:]] == [[11], [12], [13]]


def test_the_clone_and_the_suite_are_left_as_they_were(toy):
    first = toy.commit(10)
    toy.commit(20)
    write_files(toy.repo, {"src/toy/__init__.py": "COST = 'uncommitted'", "notes.txt": "mine"})
    before = snapshot(toy.repo), snapshot(toy.folder / "benchmarks")
    toy.stepwatch("run", first, "main")
    assert (snapshot(toy.repo), snapshot(toy.folder / "benchmarks")) == before
    assert toy.values(first)["track_cost"] == [10]


def test_a_second_run_measures_nothing_and_writes_nothing(toy):
    commits = [toy.commit(10), toy.commit(20)]
    toy.stepwatch("run", *commits)
    before = snapshot(toy.results)
    report = toy.json("run", *commits)
    assert (report["rounds"], report["already_measured"]) == (0, commits)
    assert snapshot(toy.results) == before
    assert toy.json("run", "--again", commits[0])["measured"] == commits[:1]


def test_a_new_benchmark_is_all_that_a_later_run_measures(toy):
    toy.commit()
    toy.stepwatch("run")
    toy.suite(SUITE + "\ndef track_new():\n    return 1\n")
    assert toy.json("run")["rounds"] == len(toy.rounds("track_new")) == 2


@pytest.mark.parametrize("fresh", [False, True])
def test_an_edit_in_a_shared_folder_is_noticed_and_no_bytecode_is_left_there(toy, fresh):
    toy.commit()
    toy.configure(stepwatch={"source_dirs": ["src"], "suite_dirs": ["shared"]})
    assert "`suite_dirs`" in toy.error("run", status=2)
    toy.suite(f"""
        from ._common.sizes import SIZES
        def track_size(size):
            return size
        track_size.params, track_size.fresh_process = SIZES, {fresh}
    """)
    extend = f"__path__.append({str(toy.folder / 'shared')!r})"
    write_files(toy.folder, {"benchmarks/__init__.py": extend})
    for sizes in ([1], [1, 2]):
        write_files(toy.folder, {"shared/_common/sizes.py": f"SIZES = {sizes}"})
        assert toy.json("run")["rounds"] == 2
    assert [each["samples"] for each in toy.rounds("track_size")] == [[1], [1], [2], [2]]
    assert toy.json("run")["rounds"] == 0
    assert [path.name for path in snapshot(toy.folder / "shared")] == ["sizes.py"]


def test_rounds_are_processes_of_their_own_with_revisions_in_turn(toy):
    commits = [toy.commit(cost) for cost in (1, 2, 3)]
    toy.suite(TRACED)
    toy.stepwatch("run", *commits, "--no-share-core")
    processes = [line.split() for line in dict.fromkeys(toy.traced())]
    assert [cost for cost, _, _ in processes] == list("321123321")
    assert len({pid for _, pid, _ in processes}) == 9
    assert len({(cost, parent) for cost, _, parent in processes[:3]}) == 3


def test_a_later_batch_is_anchored_and_the_anchor_keeps_its_value(toy):
    toy.suite("""
        import os, toy
        def track_cost():
            return toy.COST * float(os.environ["SLOWNESS"])
    """)
    old = [toy.commit(10), toy.commit(10)]
    toy.variables["SLOWNESS"] = "1"
    toy.stepwatch("run", *old)
    new = [toy.commit(10), toy.commit(15)]
    toy.variables["SLOWNESS"] = "1.4"
    report = toy.json("run", "--new")
    assert (report["measured"], report["anchors"]) == (new, old[-1:])
    assert toy.values(old[-1])["track_cost"] == [10]
    changes = toy.json("detect")["changes"]
    assert [(c["cause"], c["after"], c["ratio"]) for c in changes] == [
        ("runner", new[0], pytest.approx(1.4)),
        ("code", new[1], pytest.approx(1.5)),
    ]
    assert toy.json("run", "--new")["measured"] == []


def test_a_long_range_is_chained_from_group_to_group(toy):
    commits = [toy.commit(10 if i < 12 else 20) for i in range(14)]
    toy.stepwatch("run", "--last", "14", "--bench", "time_work")
    (incident,) = toy.json("detect")["incidents"]
    assert (incident["before"], incident["after"]) == (commits[11], commits[12])


def test_a_url_is_cloned_and_fetched_again(toy):
    toy.commit(10)
    toy.configure(repo=toy.repo.as_uri())
    toy.stepwatch("run")
    newer = toy.commit(20)
    assert toy.json("run", "--new")["measured"] == [newer]
    assert toy.json("detect")["incidents"][0]["after"] == newer


def test_branches_are_not_mistaken_for_each_other(toy):
    fork = toy.commit(10)
    toy.git("checkout", "-q", "-b", "stable")
    slow = [toy.commit(30), toy.commit(30)]
    toy.git("checkout", "-q", "main")
    toy.commit(10), toy.commit(10)
    toy.configure(branches=["main", "stable"])
    assert len(toy.json("run", "--last", "3")["measured"]) == 5
    (incident,) = toy.json("detect")["incidents"]
    assert (incident["before"], incident["after"]) == (fork, slow[0])


def test_an_installed_copy_cannot_pass_for_the_revision(toy):
    commit = toy.commit()
    write_files(toy.root, {"stale/toy/__init__.py": "COST = 99"})
    stale = f"import sys\nsys.path.insert(0, {str(toy.root / 'stale')!r})\n"
    toy.suite(stale + "def track_cost():\n    import toy\n    return toy.COST")
    (failure,) = toy.json("run", status=3)["failures"]
    assert failure["cause"] == "import"
    assert "stale/toy/__init__.py, which is not the revision" in failure["message"]
    assert toy.values(commit) == {"track_cost": None}


def test_wrong_source_dirs_do_not_fall_back_on_the_installed_package(toy):
    toy.commit(files={"tools/helper.py": ""})
    toy.configure(project="pytest", stepwatch={"source_dirs": ["tools"]})
    toy.suite("import pytest\ndef track_one():\n    return 1")
    (failure,) = toy.json("run", "--python", sys.executable, status=3)["failures"]
    assert "which is not the revision" in failure["message"]


def test_sources_are_exported_whole_and_sparse_narrows_them(toy):
    files = {".gitattributes": "* export-ignore", "src/toy/data.txt": "7", "big/file.txt": ""}
    commit = toy.commit(files=files)
    toy.configure(stepwatch={"source_dirs": ["src", "."], "sparse": ["src"]})
    toy.suite("""
        import pathlib, toy
        here = pathlib.Path(toy.__file__).parent
        def track_data():
            return int((here / "data.txt").read_text())
        def track_big():
            return (here.parents[1] / "big").exists()
    """)
    toy.stepwatch("run")
    assert toy.values(commit) == {"track_data": [7], "track_big": [0]}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_resumes(toy, how):
    commits = [toy.commit(10), toy.commit(20)]
    toy.suite(
        SUITE
        + f"""
import os, time
def track_waits():
    if not os.path.exists({str(toy.root / "go")!r}):
        open(os.environ["TRACE"], "w").write(str(os.getpid()))
        time.sleep(60)
    return 1
"""
    )
    process = toy.start("run", *commits, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    wait_until(toy.traced)
    process.send_signal(how)
    _, stderr = process.communicate()
    assert process.returncode == (-9 if how == signal.SIGKILL else 130), stderr
    wait_until(lambda: not is_running(toy.traced()[0]))
    kept = toy.logged("round")
    assert len(kept) == 4

    (toy.root / "go").touch()
    toy.stepwatch("run", *commits)
    assert toy.logged("round")[:4] == kept
    assert [r.get("index", 0) for r in toy.rounds("track_waits")] == [0, 0, 1, 1]
    assert sum(r.get("index", 0) == 0 for r in toy.rounds("time_work")) == 2
    assert toy.json("detect")["incidents"][0]["ratio"] == pytest.approx(2)
    assert not list((toy.folder / "env/stepwatch/scratch").iterdir())


def test_two_runs_at_once_keep_their_values_apart(toy):
    commits = [toy.commit(cost) for cost in (10, 20, 30, 40)]
    processes = [toy.start("run", *commits[i::2], "--json") for i in range(2)]
    reports = [json.loads(process.communicate()[0]) for process in processes]
    assert [report["failures"] for report in reports] == [[], []]
    assert [toy.values(commit)["track_cost"] for commit in commits] == [[10], [20], [30], [40]]
