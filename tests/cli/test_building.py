"""Projects without `source_dirs`, which are built."""

import shutil
import subprocess
import sys

import pytest
from support.index import make_wheel

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SETUP = """
import os
from setuptools import Extension, setup

if "bdist_wheel" in __import__("sys").argv:
    open(os.environ["TRACE"], "a").write("built\\n")
setup(name="toy", version="1.0.dev0", package_dir={"": "src"}, packages=["toy"],
      ext_modules=[Extension("toy.native", ["native.c"])], install_requires=REQUIRES)
"""

NATIVE = """
#include <Python.h>
static PyObject *answer(PyObject *self, PyObject *unused) { return PyLong_FromLong(ANSWER); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", NULL, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
"""

COMMANDS = {
    "build_command": ["python -m pip wheel --no-deps --no-build-isolation -w {build_cache_dir} ."],
    "install_command": ["in-dir={env_dir} pip install {wheel_file}"],
}


def commit(toy, answer, requires=()):
    files = {
        "setup.py": SETUP.replace("REQUIRES", repr(list(requires))),
        "native.c": NATIVE.replace("ANSWER", str(answer)),
    }
    return toy.commit(files=files)


@pytest.fixture(autouse=True)
def native_suite(toy):
    toy.configure(stepwatch={})
    toy.suite("from toy import native\ndef track_answer():\n    return native.answer()")


@pytest.mark.parametrize("commands", [{}, COMMANDS], ids=["default", "own commands"])
def test_each_commit_is_built_once_and_runs_its_own_extension(toy, commands):
    toy.configure(stepwatch={}, **commands)
    commits = [commit(toy, 1), commit(toy, 2)]
    toy.stepwatch("run", *commits)
    commits.append(commit(toy, 3))
    assert toy.json("run")["anchors"] == [commits[1]]
    assert [toy.values(each)["track_answer"] for each in commits] == [[1], [2], [3]]
    assert toy.traced() == ["built"] * 3
    assert toy.git("status", "--porcelain") == ""


def test_a_commit_that_changes_only_python_takes_the_extension_that_is_built(toy):
    toy.suite("import toy.native\ndef track_sum():\n    return toy.COST + toy.native.answer()")
    commits = [commit(toy, 1), toy.commit(20, {"README.md": "Words."})]
    toy.stepwatch("run", *commits)
    assert [toy.values(each)["track_sum"] for each in commits] == [[11], [21]]
    assert toy.traced() == ["built"]


def test_a_failed_build_is_a_result_with_the_compilers_words(toy):
    commits = [commit(toy, 1), commit(toy, "undeclared_name")]
    (failure,) = toy.json("run", *commits, status=3)["failures"]
    assert (failure["revision"], failure["cause"]) == (commits[1], "build")
    assert "undeclared_name" in failure["output"]
    assert toy.values(commits[0])["track_answer"] == [1]


def test_an_existing_environment_builds_offline_and_stays_as_it_was(toy):
    def installed():
        return subprocess.check_output([sys.executable, "-m", "pip", "list"])

    before, revision = installed(), commit(toy, 5)
    toy.use_only(PIP_NO_INDEX="1")
    toy.stepwatch("run", "--python", sys.executable)
    assert toy.values(revision)["track_answer"] == [5]
    assert installed() == before


@pytest.mark.parametrize(
    "install",
    [
        None,
        "pip install --force-reinstall {wheel_file}",
        "PIP_CONSTRAINT= pip install -U toyhelper",
    ],
)
def test_no_install_moves_a_pin(toy, install):
    links = toy.root / "links"
    for version in ("1.0", "2.0"):
        make_wheel(links, "toyhelper", version)
    toy.variables["PIP_FIND_LINKS"] = f"{links} {toy.variables.get('PIP_FIND_LINKS', '')}"
    if install:
        install = install.replace("pip install", "pip install --no-index")
    toy.configure(stepwatch={}, matrix={"req": {"toyhelper": "1.0"}}, install_command=install)
    toy.suite("import toy, toyhelper\ndef track_helper():\n    return float(toyhelper.VERSION)")
    revision = commit(toy, 1, requires=["toyhelper"])
    if "-U" in (install or ""):
        (failure,) = toy.json("run", status=3)["failures"]
        assert "pins toyhelper==1.0, but 2.0 was installed" in failure["message"]
    else:
        toy.stepwatch("run")
        assert toy.values(revision)["track_helper"] == [1]


def test_a_path_file_install_needs_no_wheel(toy):
    write = "import site, sys; open(site.getsitepackages()[0] + '/toy.pth', 'w').write(sys.argv[1])"
    toy.configure(
        stepwatch={}, build_command=[], install_command=f'python -c "{write}" {{build_dir}}/src'
    )
    toy.suite("import toy\ndef track_cost():\n    return toy.COST")
    commits = [toy.commit(1), toy.commit(2)]
    toy.stepwatch("run", *commits)
    assert [toy.values(each)["track_cost"] for each in commits] == [[1], [2]]


def test_a_night_and_a_search_name_the_commit_that_edits_the_c_source(toy):
    start = commit(toy, 1)
    toy.stepwatch("nightly")
    before, culprit = toy.commit(files={"README.md": "One."}), commit(toy, 2)
    tip = toy.commit(files={"README.md": "Two."})
    report = toy.json("nightly", "--check", status=1)
    assert report["incidents"][0]["culprit"]["revision"] == culprit
    assert report["projects"][0]["untouched"] == [before]
    assert toy.json("bisect", f"{start}..{tip}")["culprits"][0]["revision"] == culprit
