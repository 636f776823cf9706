"""Environments from the real package index and from conda-forge."""

import subprocess
import sys

import pytest
from support.toy import write_files
from uv import find_uv_bin

ONCE = ("-a", "rounds=1")
SETUP = "from setuptools import setup\nsetup(name='toy-lib', version='1', package_dir={'': 'src'}, packages=['toy'], install_requires=['six'])"  # noqa: E501


def test_an_environment_file_gives_a_locked_conda_environment(toy):
    commit = toy.commit()
    toy.configure(environment_type="conda", pythons=["3.11"], matrix={"pip+iniconfig": ""})
    file = """
        channels: [conda-forge]
        dependencies: [python=3.9, six, {pip: [idna, -r more.txt, -e .]}]
        variables: {MODE: 5}
    """
    write_files(toy.folder, {"environment.yml": file, "more.txt": "python-dateutil"})
    toy.suite("""
        import os, subprocess, sys, dateutil, idna, iniconfig, six, toy
        def track_conda():
            assert six.__file__.startswith(os.environ["CONDA_PREFIX"])
            subprocess.run([sys.executable, "-c", "import six, idna, toy"], check=True, env={})
            return sys.version_info.minor + int(os.environ["MODE"])
    """)
    toy.stepwatch("run", *ONCE)
    assert toy.values(commit) == {"track_conda": [16]}
    assert toy.logged("round")[0]["env"] == "conda-py3.11-pip+iniconfig"
    (lock,) = toy.logged("lock")
    assert {"conda:python", "conda:six", "six", "idna"} <= lock["packages"].keys()

    write_files(toy.folder, {"environment.yml": "dependencies: [no-such-package-anywhere]"})
    assert "no-such-package-anywhere" in toy.stepwatch("run", "--dry-run", status=3).stdout


def test_the_build_commands_of_asvs_template_work(toy):
    commit = toy.commit(4, {"setup.py": SETUP})
    toy.configure(
        build_command=[
            "python -m pip install build",
            "python -m build",
            "python -m pip wheel -w {build_cache_dir} {build_dir}",
        ],
        install_command=["in-dir={env_dir} python -m pip install {wheel_file}"],
        stepwatch={},
    )
    toy.stepwatch("run", "-b", "track", *ONCE)
    assert toy.values(commit)["track_cost"] == [4]


@pytest.mark.parametrize("version", ["0.1.0", "0.2.1"])
def test_a_pinned_asv_runner_is_the_one_that_times(toy, version):
    commit = toy.commit()
    toy.configure(matrix={"pip+asv_runner": version})
    toy.suite("""
        import asv_runner, sys
        def track_own():
            return int(asv_runner.__file__.startswith(sys.prefix))
        class Small:
            params = [1]
            def setup_cache(self): return 2
            def setup(self, cache, n): pass
            def time_tiny(self, cache, n): assert (cache, n) == (2, 1)
    """)
    toy.stepwatch("run", *ONCE)
    assert toy.values(commit)["track_own"] == [1]
    assert toy.rounds("time_tiny")[0]["number"] > 1


def test_jaxs_queued_work_is_waited_for(toy):
    commit = toy.commit()
    toy.configure(matrix={"jax": ""})
    toy.suite("""
        import jax
        step = jax.jit(lambda x: jax.lax.fori_loop(0, 40, lambda _, y: jax.numpy.tanh(y @ y), x))
        class Step:
            number, repeat, warmup_time, rounds = 1, 1, 0, 1
            def setup(self):
                self.x, self.made = jax.numpy.ones((300, 300)), []
                step(self.x).block_until_ready()
            def time_step(self):
                self.made.append(step(self.x))
            def teardown(self):
                assert all(each.is_ready() for each in self.made)
    """)
    toy.stepwatch("run")
    assert toy.values(commit)["time_step"][0] > 0


def test_pytest_and_the_optional_packages_that_tests_import_are_installed(bare):
    pyproject = "[project]\nname = 'toy'\nversion = '1'\n[dependency-groups]\ndev = ['six', 'idna']"
    test = "import six, toy\nfrom pytest_benchmark.fixture import BenchmarkFixture\n"
    test += "def test_it(benchmark: BenchmarkFixture):\n    benchmark(int)"
    bare.commit({"toy.py": "", "pyproject.toml": pyproject, "tests/test_a.py": test})
    bare.stepwatch("run", "--pytest", "tests", *ONCE)
    (lock,) = bare.logged("lock")
    assert "idna" not in lock["packages"]
    assert bare.rounds("test_it")[0]["samples"]


CODSPEED_PROJECT = """
[project]
name = "toy"
version = "1"
[dependency-groups]
test = ["pytest-codspeed", "pytest-asyncio"]
[tool.pytest.ini_options]
asyncio_mode = "auto"
addopts = "--codspeed"
"""
CODSPEED_TESTS = """
import gc, pytest, toy

async def test_in_a_loop(benchmark, mocker):
    assert type(benchmark).__module__ == "pytest_codspeed.plugin"
    seen = []
    benchmark.pedantic(lambda x: x.append(gc.isenabled()), (seen,), setup=list.clear, rounds=2)
    assert seen == [False]

@pytest.mark.benchmark(max_rounds=2)
async def test_whole():
    pass

async def test_cannot_be_timed(benchmark):
    await benchmark(test_whole)
"""


def test_a_suite_gets_the_plugins_that_it_is_written_for(bare):
    bare.commit({"toy.py": "", "pyproject.toml": CODSPEED_PROJECT, "test_a.py": CODSPEED_TESTS})
    before = bare.files()
    bare.stepwatch("run", "--pytest", "test_a.py", *ONCE)
    (lock,) = bare.logged("lock")
    assert "pytest-benchmark" not in lock["packages"]
    assert all(bare.rounds(name)[0]["samples"] for name in ("test_in_a_loop", "test_whole"))
    assert "async target" in bare.rounds("test_cannot_be_timed")[0]["skipped"]
    assert bare.files() == before


def test_pytest_benchmark_is_lent_to_a_python_that_has_only_pytest(bare):
    python = bare.root / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    install = [find_uv_bin(), "pip", "install", "-q", "--python", python, "pytest"]
    subprocess.run(install, check=True, env=bare.variables)
    test = "import pytest, toy\npytest.importorskip('pytest_benchmark')\n"
    test += "def test_it(benchmark):\n    benchmark(int)\n    assert benchmark.stats['iqr'] >= 0"
    bare.commit({"toy.py": "", "test_a.py": test})
    bare.stepwatch("run", "--pytest", "test_a.py", "--python", python, *ONCE)
    assert bare.rounds("test_it")[0]["samples"]
