"""The packages that a project's pytest benchmarks get."""

import pytest
from support.toy import write_files

from stepwatch.config.packaging_files import read_metadata
from stepwatch.config.suite import SuiteSources
from stepwatch.sources.pytest_plugins import pytest_requirements

USUAL = {"pytest>=7.4", "pytest-benchmark>=4"}


def lines_for(folder, files):
    write_files(folder, {"tests/test_a.py": "def test_it(benchmark): pass", **files})
    suite = SuiteSources([], {}, {}, [], [str(folder / "tests")], (), folder)
    return {*pytest_requirements(suite, folder, read_metadata(folder).optional, "toy").values()}


def group(*lines):
    return {"pyproject.toml": f"[dependency-groups]\ntest = {list(lines)}\n"}


def conftest(text):
    return {"tests/conftest.py": text}


@pytest.mark.parametrize(
    ("files", "added"),
    [
        ({}, []),
        (conftest("def thing(mocker): pass"), ["pytest-mock"]),
        (conftest("pytest_plugins = [\n    'pytest_asyncio',\n]"), ["pytest-asyncio"]),
        (conftest("def thing(benchmark): benchmark.weave(int)"), ["aspectlib"]),
        ({"pytest.ini": "[pytest]\nasyncio_mode=auto"}, ["pytest-asyncio"]),
        ({"pytest.ini": "\ufeff[pytest]\r\nasyncio_mode: auto\r\n"}, ["pytest-asyncio"]),
        ({"setup.cfg": "[tool:pytest]\naddopts = --asyncio-mode=auto"}, ["pytest-asyncio"]),
        ({"pytest.ini": "[pytest]\nrequired_plugins = 'pytest-odd'"}, ["pytest-odd"]),
        ({"tox.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = site"}, ["pytest-django"]),
        ({"pytest.toml": "[pytest]\nenv = ['A=1']"}, ["pytest-env"]),
        ({"pyproject.toml": "[tool.pytest]\nrequired_plugins = ['odd>=2', 'pytest-cov']"}, ["odd"]),
        (group("pytest_odd<3", "pytest-cov", "pytest-qt", "six"), ["pytest-odd<3"]),
        (group("six==1", "idna") | conftest("pytest.importorskip('six.moves')"), ["six"]),
        ({"requirements-dev.txt": "-e .\npytest-odd==1 \\\n  --hash=x # Why."}, ["pytest-odd==1"]),
        ({"tests/requirements.txt": "six"} | conftest("import six"), ["six"]),
        ({"tests/requirements.txt": "PyYAML"} | conftest("import yaml"), ["pyyaml"]),
        ({"setup.cfg": "[options.extras_require]\ntest =\n  pytest-odd  # Why."}, ["pytest-odd"]),
        ({"pyproject.toml": "[tool.poetry.dev-dependencies]\npytest-odd = '^1'"}, ["pytest-odd"]),
        ({"tox.ini": "[testenv]\ndeps =\n  pytest-odd\n  py38: pytest-old"}, ["pytest-odd"]),
    ],
)
def test_what_the_tests_and_settings_ask_for_is_added(tmp_path, files, added):
    assert lines_for(tmp_path, files) == {*USUAL, *added}


@pytest.mark.parametrize(
    "files",
    [
        conftest("import pytest_odd\npytest_plugins = 'pytest_other'\npytest.importorskip('x')"),
        {"pytest.ini": "[pytest]\naddopts = -p pytest_odd --odd\nodd_mode = 1"},
        group("pytest-odd @ https://example.invalid/odd.zip", "pytest-old; python_version < '3'"),
        {"pyproject.toml": group("pytest-odd")["pyproject.toml"] + "[tool.uv.sources.pytest-odd]"},
        {"pyproject.toml": "[tool.poetry.group.test.dependencies]\npytest-odd = {path = 'odd'}"},
    ],
)
def test_no_name_is_taken_that_may_be_a_strangers(tmp_path, files):
    assert lines_for(tmp_path, files) == USUAL


def test_a_suite_for_codspeed_gets_that_alone(tmp_path):
    assert lines_for(tmp_path, group("pytest-codspeed")) == {
        "pytest>=7.4",
        "pytest-codspeed>=2.2.1",
    }


def test_the_projects_limits_hold_unless_they_are_below_the_floor(tmp_path):
    lines = lines_for(tmp_path, group("pytest<8", "pytest-benchmark==3.4.1"))
    assert lines == {"pytest<8,>=7.4", "pytest-benchmark>=4"}
