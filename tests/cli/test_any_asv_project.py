"""What stock asv gives a benchmark, and the configs that real projects have."""

import sys

import pytest
from support.toy import PYPROJECT, write_files

ONCE = ("-a", "rounds=1")
OWN_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def test_every_kind_of_child_sees_the_revision_and_the_suite(toy, tmp_path):
    commit = toy.commit(7, {"pyproject.toml": PYPROJECT.format(dependencies=[])})
    toy.commit(9)
    write_files(tmp_path / "bin", {"toy-cli": "#!/bin/sh\nexit 9\n"})
    (tmp_path / "bin/toy-cli").chmod(0o755)
    toy.variables["PATH"] = f"{tmp_path / 'bin'}:{toy.variables['PATH']}"
    toy.suite("""
        import multiprocessing, os, subprocess, sys, toy
        ASK = "import benchmarks.suite as suite; print(suite.cost())"
        def cost():
            return toy.COST
        def track_pool(method):
            with multiprocessing.get_context(method).Pool(1) as pool:
                return pool.apply(cost)
        track_pool.params = ["fork", "spawn", "forkserver"]
        def track_clean():
            return int(subprocess.check_output([sys.executable, "-c", ASK], env={}))
        def track_named():
            return int(subprocess.check_output(["python", "-c", ASK]))
        def track_script():
            return 7 + subprocess.call(["toy-cli"])
        def track_checkout():
            assert os.path.samefile(
                os.environ["ASV_BUILD_DIR"], os.path.join(os.environ["ASV_ENV_DIR"], "project")
            )
            git = ["git", "-C", os.environ["ASV_BUILD_DIR"], "rev-parse", "HEAD"]
            return 7 * (subprocess.check_output(git, text=True).strip() == os.environ["ASV_COMMIT"])
    """)
    toy.stepwatch("run", commit, *ONCE)
    assert [x for values in toy.values(commit).values() for x in values] == [7] * 7
    assert not [*toy.folder.glob("benchmarks/__pycache__")]


def test_a_submodule_in_the_sources_is_there(toy, tmp_path):
    write_files(tmp_path / "vendored", {"__init__.py": "WEIGHT = 5"})
    for step in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "One")):
        toy.git("-C", tmp_path / "vendored", *step)
    adding = ("submodule", "-q", "add", tmp_path / "vendored", "src/toy/vendored")
    toy.git("-c", "protocol.file.allow=always", *adding)
    commit = toy.commit()
    toy.suite("import toy.vendored\ndef track_weight():\n    return toy.vendored.WEIGHT")
    toy.stepwatch("run", *ONCE)
    assert toy.values(commit) == {"track_weight": [5]}


def test_coroutines_are_awaited_and_addresses_leave_a_series_whole(toy):
    toy.commit(10)
    toy.commit(30, {"src/toy/pad.py": "PAD = [lambda: i for i in range(50)]"})
    toy.suite("""
        import asyncio, toy
        class Serve:
            params = [{"act": toy.step}]
            timer, number, repeat, warmup_time = staticmethod(lambda: toy.elapsed), 1, 2, 0
            async def setup(self, _):
                self.loop = asyncio.get_running_loop()
            async def time_it(self, _):
                assert asyncio.get_running_loop() is self.loop
                toy.work()
    """)
    row = toy.json("compare", "main~1", "main", status=1)["rows"][0]
    assert row["params"] == {"param1": "{'act': <function step>}"}
    assert row["ratio"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("existing", "existing-py"),
        (f"existing:{sys.executable}", "existing-py"),
        (f"virtualenv:{OWN_PYTHON}", f"virtualenv-py{OWN_PYTHON}"),
        (f"conda:{OWN_PYTHON}", f"uv-py{OWN_PYTHON}"),
    ],
)
def test_environment_types_are_read_as_asv_reads_them(toy, kind, name):
    toy.commit()
    toy.configure(environment_type=kind, pythons=["3.99"], include=[{"python": "3.98"}])
    (planned,) = toy.json("run", "--dry-run")["plan"]
    assert planned["env"].startswith(name)


def test_cells_can_be_picked_and_a_missing_python_stops_no_other(toy):
    toy.commit(10)
    toy.commit(30)
    toy.configure(pythons=["3.99", OWN_PYTHON], matrix={"env": {"MODE": ["1", "10"]}})
    flags = ("main~1", "main", "-b", "track")
    report = toy.json("compare", *flags, status=1)
    assert len({row["env"] for row in report["rows"]}) == 2
    assert "Python 3.99 is left out" in " ".join(report["notes"])
    rows = toy.json("compare", *flags, "--env", "MODE1", status=1)["rows"]
    assert [row["env"] for row in rows] == [f"virtualenv-py{OWN_PYTHON}-MODE1"]
    assert toy.json("bisect", "main~1..main", "-b", "track")["verdict"] == "found"
    toy.stepwatch("run", "--env", f":{OWN_PYTHON}", *ONCE)
    assert "MODE10" in toy.error("run", "--env", "other", status=2)


def test_a_dry_run_says_what_will_not_resolve_and_stores_nothing(toy, index):
    commit = toy.commit()
    index.publish("dep", "1.0")
    toy.configure(matrix={"dep": ["1.0", "2.0"]})
    good, bad = toy.json("run", "--dry-run", status=3)["plan"]
    assert (good["revisions"], good["obstacles"]) == ([commit], [])
    assert "dep==2.0" in bad["obstacles"][0]
    assert "dep==2.0" in toy.error("nightly", "--dry-run", status=3)
    assert not toy.results.exists()
    assert not [*toy.folder.glob("env/stepwatch/environments/*")]
