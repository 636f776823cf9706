"""One wheel says what a project is, and other commits are laid out by it."""

import re
import sys
import textwrap

import pytest
from support.index import Index
from support.packaging import packaged
from support.toy import PYPROJECT, write_files

ONCE = ("-a", "rounds=1")


@pytest.fixture
def served(bare, tmp_path):
    with Index(tmp_path / "index") as index:
        bare.use_only(PIP_INDEX_URL=index.url)
        yield index


def seen(bare, commits, expression, *flags, header=""):
    """What an expression is at each commit, and how many builds that took."""
    script = f"""
        import os, toy
        from importlib.metadata import entry_points, version
        from subprocess import getoutput
        with open(os.environ["TRACE"], "a") as file:
            print(os.environ["ASV_COMMIT"], {expression}, file=file)
    """
    write_files(bare.root, {"repro.py": header + textwrap.dedent(script)})
    flags = ("--script", bare.root / "repro.py", "-b", "work", *ONCE, *flags)
    said = bare.stepwatch("run", *commits, *flags).stderr
    values = dict(line.split(" ", 1) for line in bare.traced())
    return [values[each] for each in commits], len(re.findall(r"Building (?!an env)", said))


def test_entry_points_programs_and_new_files_are_each_commits_own_after_one_build(bare, served):
    project = '[project.entry-points.parts]\nx = "toy.part"\n[project.scripts]\ngo = "toy.part:go"'
    init = "import pathlib\nTOP = pathlib.Path(__file__).parents[2]"
    files = packaged(project) | {"src/toy/__init__.py": init, "settings/n.txt": "a", ".env": ""}
    part = "N = 1\ndef go():\n    print(N)\n"
    later = {
        "src/toy/part.py": part + "from toy.new import N",
        "src/toy/new/__init__.py": "N = 2",
        "settings/n.txt": "b",
        "pyproject.toml": files["./pyproject.toml"] + "[tool.ruff]\nline-length = 90",
    }
    commits = [bare.commit(files | {"src/toy/part.py": part}), bare.commit(later)]
    asked = "entry_points(group='parts')['x'].load().N, getoutput('go')"
    asked += ", (toy.TOP / 'settings/n.txt').read_text()"
    assert seen(bare, commits, asked) == (["1 1 a", "2 2 b"], 1)


def test_folders_are_installed_under_the_names_that_the_wheel_gives_them(bare, served):
    folders = {"toy": "lib", "toy.part": "elsewhere"}
    setup = f"setup(name='toy', packages={[*folders]}, package_dir={folders}, scripts=['bin/go'])"
    commits = [
        bare.commit(
            packaged(setup=setup)
            | {"lib/__init__.py": f"from toy.part import M\nN = {n}"}
            | {"elsewhere/__init__.py": f"M = {n}", "bin/go": f"#!/usr/bin/python\nprint({n})"}
        )
        for n in (1, 2)
    ]
    assert seen(bare, commits, "toy.N, toy.M, getoutput('go')") == (["1 1 1", "2 2 2"], 1)


def test_what_a_renamed_package_writes_beside_itself_is_gone_in_the_next_call(bare, served):
    setup = "setup(name='toy', packages=['toy'], package_dir={'toy': 'lib'})"
    code = "import os\ndef mark():\n    os.mkdir(os.path.dirname(__file__) + '/mark')\n    return 1"
    commit = bare.commit(packaged(setup=setup) | {"lib/__init__.py": code})
    assert seen(bare, [commit], "toy.mark()")[0] == ["1"]


def test_a_computed_version_costs_no_builds_and_follows_the_tags(bare, served):
    setup = (
        "import subprocess\n"
        "tag = subprocess.getoutput('git describe --tags --abbrev=0')[1:]\n"
        "open('toy/_version.py', 'w').write(f'V = {tag!r}')\n"
        "setup(name='toy', version=tag, packages=['toy'])"
    )
    code = "from toy._version import V\nN = {}"
    commits = [
        bare.commit(packaged(setup=setup) | {"toy/__init__.py": code.format(n)}) for n in range(3)
    ]
    bare.git("tag", "v1.0", commits[0])
    bare.git("tag", "v2.0", commits[2])
    expected = ["0 1.0 1.0", "1 1.0 1.0", "2 2.0 2.0"]
    assert seen(bare, commits, "toy.N, toy.V, version('toy')") == (expected, 1)


def test_files_that_the_packaging_reads_count_as_a_part_of_it(bare, served):
    served.publish("dep", "1"), served.publish("dep", "2")
    setup = (
        "setup(name='toy', packages=['toy'], version=open('VERSION').read(),\n"
        "      install_requires=open('needs.txt').read())"
    )
    first = packaged(setup=setup) | {"toy/__init__.py": "", "VERSION": "1", "needs.txt": "dep==1"}
    commits = [bare.commit(x) for x in (first, {"VERSION": "2"}, {"needs.txt": "dep==2"})]
    assert seen(bare, commits, "version('toy'), version('dep')") == (["1 1", "2 1", "2 2"], 2)


def test_what_setup_py_works_out_from_the_packages_own_files_is_never_stale(bare, served):
    served.publish("dep", "1"), served.publish("dep", "2")
    setup = (
        "import os\n"
        "exec(open('toy/info.py').read())\n"
        "parts = [f'{x[:-3]} = toy' for x in os.listdir('toy/parts')]\n"
        "setup(name='toy', version=VERSION, packages=['toy', 'toy.parts'],\n"
        "      install_requires=NEEDS, entry_points={'parts': parts})"
    )
    info = "VERSION = '{}'\nNEEDS = 'dep=={}'"
    first = {"toy/__init__.py": "", "toy/parts/a.py": "A = 1", "toy/info.py": info.format(1, 1)}
    changes = (
        packaged(setup=setup) | first,
        {"toy/info.py": info.format(2, 1), "toy/parts/a.py": "A = 2"},
        {"toy/parts/b.py": "B = 1"},
        {"toy/info.py": info.format(2, 2)},
    )
    commits = [*map(bare.commit, changes)]
    asked = "version('toy'), version('dep'), *sorted(entry_points(group='parts').names)"
    assert seen(bare, commits, asked) == (["1 1 a", "2 1 a", "2 1 a b", "2 2 a b"], 3)


def test_a_generated_module_is_never_stale(bare, served):
    setup = (
        "import glob\n"
        "open('toy/made.py', 'w').write(f'N = {len(glob.glob(\"toy/part*\"))}')\n"
        "setup(name='toy', version='1', packages=['toy'])"
    )
    first = packaged(setup=setup) | {"toy/__init__.py": "from toy.made import N"}
    commits = [bare.commit(first), bare.commit({"toy/part.py": "pass"})]
    assert seen(bare, commits, "toy.N")[0] == ["0", "1"]


def test_a_copy_of_the_package_is_not_taken_for_it(bare, served):
    setup = "setup(name='toy', version='1', packages=['toy'], package_dir={'': 'z'})"
    copies = dict.fromkeys(("a/toy/__init__.py", "z/toy/__init__.py"), "N = 1")
    first = bare.commit(packaged(setup=setup) | copies)
    assert seen(bare, [first, bare.commit({"z/toy/__init__.py": "N = 2"})], "toy.N")[0] == [*"12"]


@pytest.mark.parametrize("folder", ["libs/toy", "."])
def test_a_project_is_followed_when_it_moves(bare, served, folder):
    first = bare.commit(packaged() | {"toy/__init__.py": "N = 1"})
    bare.git("rm", "-qr", ".")
    moved = bare.commit(packaged(folder="libs/toy") | {"libs/toy/toy/__init__.py": "N = 2"})
    bare.folder = bare.repo / folder
    assert seen(bare, [first, moved], "toy.N")[0] == ["1", "2"]


def test_a_package_of_the_same_repository_is_the_commits_unless_it_is_pinned(bare, served):
    served.publish("core", "1.0", "N = 'published'")
    served.publish("dep", "1.0")
    files = packaged('dependencies = ["core[fast]"]') | {"src/toy/__init__.py": "import core"}
    files |= packaged('optional-dependencies = {fast = ["dep"]}', name="core", folder="libs/core")
    files |= packaged(name="dep", folder="tests/specimen")
    code = "from dep import VERSION\nN = {}"
    commits = [bare.commit(files | {"libs/core/core/__init__.py": code.format(n)}) for n in (1, 2)]
    assert seen(bare, commits, "toy.core.N") == (["1", "2"], 2)
    assert seen(bare, commits[1:], "toy.core.N", "--with=core==1.0", "--again")[0] == ["published"]


@pytest.mark.parametrize(
    "sources", ["", "# tool.uv.sources.core.path = 'repo/libs/core'\n"], ids=["version", "path"]
)
def test_a_package_of_the_same_repository_is_the_commits_whatever_a_header_says(
    bare, served, sources
):
    served.publish("dep", "1.0")
    files = packaged() | {"toy/__init__.py": "import core"}
    files |= packaged('optional-dependencies = {fast = ["dep"]}', name="core", folder="libs/core")
    code = "import dep\nN = {}"
    commits = [bare.commit(files | {"libs/core/core/__init__.py": code.format(n)}) for n in (1, 2)]
    header = f"# /// script\n# dependencies = ['core[fast]>=1']\n{sources}# ///\n"
    assert seen(bare, commits, "toy.core.N", header=header)[0] == ["1", "2"]
    bare.stepwatch("run", "--script", bare.root / "repro.py", "--dry-run")


def test_a_missing_extra_may_be_an_unpublished_package_of_the_same_repository(bare, served):
    files = packaged('optional-dependencies = {fast = ["core"]}') | {"src/toy/__init__.py": ""}
    files |= packaged(name="core", folder="libs/core")
    commits = [bare.commit(files | {"libs/core/core/__init__.py": f"N = {n}"}) for n in (1, 2)]
    assert seen(bare, commits, "__import__('core').N")[0] == ["1", "2"]


def test_a_script_gets_the_extras_that_its_header_asks_of_the_project(bare, served):
    served.publish("dep", "1")
    bare.commit(packaged('optional-dependencies = {fast = ["dep"]}') | {"toy/__init__.py": ""})
    header = '# /// script\n# dependencies = ["toy[fast]"]\n# ///\n'
    write_files(bare.repo, {"repro.py": header + "import toy"})
    bare.stepwatch("run", "--script=repro.py", "-b", "work", *ONCE)
    assert bare.logged("lock")[0]["packages"] == {"dep": "1"}


def test_pins_hold_and_markers_are_evaluated(bare, served):
    for name in ("setuptools", "needed", "unneeded"):
        served.publish(name, "1"), served.publish(name, "2")
    lines = [
        "setuptools==1",
        "needed; python_version >= '3.8' or extra == 'old'",
        "unneeded; python_version >= '3.8' and extra == 'old'",
    ]
    commit = bare.commit(packaged(f"dependencies = {lines}") | {"toy/__init__.py": ""})
    seen(bare, [commit], "0")
    assert bare.logged("lock")[0]["packages"] == {"needed": "2", "setuptools": "1"}


def test_an_old_pin_of_setuptools_holds_no_dependency_back(bare, served):
    served.publish("setuptools", "1"), served.publish("setuptools", "2")
    served.publish("dep", "1"), served.publish("dep", "2", requires=["setuptools>=2"])
    commit = bare.commit(packaged("dependencies = ['setuptools==1', 'dep']") | {"toy.py": ""})
    seen(bare, [commit], "0")
    assert bare.logged("lock")[0]["packages"] == {"dep": "2", "setuptools": "1"}


@pytest.mark.parametrize("flags", [(), ("--python", sys.executable)], ids=["own", "existing"])
def test_a_pure_project_that_does_not_build_runs_with_what_it_states(bare, served, flags):
    pyproject = PYPROJECT.format(dependencies=[]) + '[project.entry-points.parts]\nx = "toy"'
    commits = [
        bare.commit({"pyproject.toml": pyproject, "code/toy/__init__.py": f"N = {n}"})
        for n in range(3)
    ]
    asked = "entry_points(group='parts')['x'].load().N, version('toy')"
    assert seen(bare, commits, asked, *flags) == (["0 1.0", "1 1.0", "2 1.0"], 2)


LAZY = """
def work():
    try:
        import {module}
    except ImportError:
        raise {error} from None
"""
SCRIPT, COMMAND = "--script=repro.py", "--command=python repro.py"
REPRO = {"repro.py": "import toy\ntoy.work()"}


@pytest.mark.parametrize(
    ("flag", "error"),
    [
        (SCRIPT, "ModuleNotFoundError(\"No module named 'speedy'\")"),
        (SCRIPT, "RuntimeError('Run `pip install toy[fast]`.')"),
        (COMMAND, "RuntimeError('This requires the python-speedy package.')"),
    ],
    ids=["as Python says it", "by its extra", "by its name"],
)
def test_a_missing_extra_is_added_to_both_sides(bare, served, flag, error):
    served.publish("python_speedy", "1", "")
    served.files["python-speedy"] = served.files.pop("python_speedy")
    extras = 'optional-dependencies = {fast = ["python-speedy"], other = ["absent"]}'
    bare.commit(packaged(extras) | {"toy/__init__.py": "def work(): pass"})
    bare.commit({"toy/__init__.py": LAZY.format(module="python_speedy", error=error)})
    write_files(bare.repo, REPRO)
    bare.stepwatch("run", "main~1", "main", flag, "-b", "work|command", *ONCE)
    locks = [each["packages"] for each in bare.logged("lock")]
    assert {"python-speedy": "1"} in locks
    assert len({each["lock"] for each in bare.logged("round")}) == 1


@pytest.mark.parametrize("flag", [SCRIPT, COMMAND], ids=["script", "command"])
def test_any_other_missing_package_is_not_guessed(bare, served, flag):
    served.publish("stranger", "1")
    error = "RuntimeError('Run pip install stranger.')"
    bare.commit(packaged() | {"toy/__init__.py": LAZY.format(module="stranger", error=error)})
    write_files(bare.repo, REPRO)
    assert "add that with --with" in bare.stepwatch("run", flag, *ONCE, status=3).stdout
    assert not served.requests
