"""Scripts and command lines, in a clone that has no config."""

import json
import sys

import pytest
from support.index import Index
from support.toy import PYPROJECT, sleeping, write_files

SCRIPT = """
import sys
import toy

if __name__ == "__main__":
    assert len(sys.argv) == 1
    with open("logs/written.txt", "w") as file:
        file.write(open("input.txt").read())
    toy.work()
"""


def verdicts(report):
    return {x["benchmark"]: x["verdict"] for x in report["rows"] if x["metric"] == "value"}


def test_a_script_leads_to_the_commit_and_the_function_and_leaves_the_clone_alone(bare):
    slow = "def linger():\n    time.sleep(0.08)\n"
    slow += "quick = work\ndef work():\n    quick()\n    linger()\n"
    commits = [bare.commit(sleeping(0.02, f"# {i}\n" + slow * (i >= 3))) for i in range(6)]
    write_files(bare.repo, {"repro.py": SCRIPT, "input.txt": "x", "logs/earlier.txt": ""})
    before = bare.files()

    report = bare.json("bisect", f"{commits[0]}..{commits[-1]}", "--script", "repro.py")
    (culprit,) = report["culprits"]
    assert (report["benchmark"], culprit["revision"]) == ("repro.time_work", commits[3])
    assert "linger" in json.dumps(culprit["explanation"][0])
    assert bare.files() == before
    assert bare.logged("bisection")
    assert commits[3][:10] in bare.stepwatch("detect", "--results", bare.results).stdout


def test_imports_are_timed_apart_from_the_work(bare):
    bare.commit(sleeping(0.02, "time.sleep(0.05)"))
    bare.commit(sleeping(0.02, "time.sleep(0.3)"))
    write_files(bare.repo, {"repro.py": "def main():\n    import toy\n    toy.work()\nmain()\n"})
    report = bare.json("compare", "main~1", "main", "--script", "repro.py", status=1)
    levels = {x["benchmark"]: x["levels"] for x in report["rows"] if x["metric"] == "value"}
    assert verdicts(report)["repro.time_imports"] == "slower"
    assert levels["repro.time_imports"][1] > 0.3 > levels["repro.time_work"][1]


def test_a_script_that_computes_shares_a_core(bare):
    bare.commit(sleeping(0))
    write_files(bare.repo, {"repro.py": "import toy\nsum(range(2_000_000))"})
    flags = ("--script=repro.py", "-b", "work", "-a", "max_rounds=1")
    assert bare.json("compare", "main", *flags, status=4)["rows"][0]["method"] == "slices"


@pytest.mark.parametrize("package", ["toy", "src/toy"])
def test_all_of_a_commits_code_is_its_own_and_a_scripts_files_stay_out(bare, package):
    def version(number):
        modules = (f"{package}/__init__.py", "loose.py", "plugins/one.py", "tools/__init__.py")
        return dict.fromkeys(modules, f"N = {number}")

    bare.commit(version(1) | {"pyproject.toml": PYPROJECT.format(dependencies=[])})
    script = f"""
        import atexit, os, loose, plugins.one, tools, {package.replace("/", ".")} as toy
        os.mkdir(os.path.join(os.path.dirname(__file__), "made"))
        @atexit.register
        def note():
            with open(os.environ["TRACE"], "a") as file:
                print(toy.N, loose.N, plugins.one.N, tools.N, file=file)
    """
    # Long enough that a wait for the core cannot decide its single pair.
    other = "import time; time.sleep(0.2)"
    write_files(bare.repo, version(2) | {"repro.py": script, "other.py": other})
    before = bare.files()
    bare.stepwatch("run", "--script=repro.py", "-a", "rounds=1")
    assert set(bare.traced()) == {"1 1 1 1"}
    assert bare.files() == before
    flags = ("--script=other.py", "-b", "work", "-a", "max_rounds=1")
    assert "import the project" in bare.stepwatch("compare", "main", *flags, status=4).stdout


def test_a_script_that_fails_finds_where_it_broke(bare):
    more = ["", "#", *(f"def work():\n    raise ValueError('torn {i}')" for i in (2, 3))]
    commits = [bare.commit(sleeping(0.001, each)) for each in more]
    write_files(bare.repo, {"my repro.py": "import toy\ntoy.work()\n"})
    report = bare.json("bisect", f"{commits[0]}..main", "--script", "my repro.py")
    (culprit,) = report["culprits"]
    assert (culprit["revision"], culprit["kind"]) == (commits[2], "broke")
    assert "torn" in culprit["failure"]["message"]


def test_a_command_runs_the_revisions_script_and_files_and_not_the_users(bare, tmp_path):
    def version(number):
        note = f"import os\nopen(os.environ['TRACE'], 'a').write('{{}} {number}\\n')\n"
        return sleeping(0.001, note.format("module")) | {"toy/tool.py": note.format("file")}

    bare.commit(version(1))
    write_files(bare.repo, version(2))
    write_files(tmp_path / "bin", {"toy-cli": "#!/bin/sh\nexit 9\n"})
    (tmp_path / "bin/toy-cli").chmod(0o755)
    bare.variables["PATH"] = f"{tmp_path / 'bin'}:{bare.variables['PATH']}"
    commands = ["toy-cli", "python toy/tool.py", "python -c 'import toy'"]
    done = bare.stepwatch("run", "-a", "rounds=1", *(f"--command={each}" for each in commands))
    assert set(bare.traced()) == {"module 1", "file 1"}
    assert len(bare.rounds("time_command")) == 3
    assert str(bare.results) in done.stderr
    failed = bare.stepwatch("run", "--command", "exit 7", status=3)
    assert "exited with status 7" in failed.stdout


def test_a_config_in_a_subfolder_is_found_and_keeps_scripts_for_the_night(bare):
    ours = {"source_dirs": ["."], "sparse": ["toy"], "script": "repro.py", "command": "toy-cli"}
    config = {"project": "toy", "repo": "..", "branches": ["main"], "stepwatch": ours}
    files = {"perf/asv.conf.json": json.dumps(config), "perf/repro.py": "import toy\ntoy.work()"}
    bare.commit(sleeping(0.001) | files)
    bare.stepwatch("nightly", "-a", "rounds=1")
    exported = bare.stepwatch("export").stdout
    assert all(name in exported for name in ("time_imports", "time_work", "time_command"))
    assert (bare.repo / "perf/results/box").is_dir()
    assert "Already measured" in bare.stepwatch("run", "-a", "rounds=1").stdout
    write_files(bare.repo, {"perf/repro.py": "import toy\ntoy.work()\ntoy.work()"})
    assert "Measured 1 revision" in bare.stepwatch("run", "-a", "rounds=1").stdout


NOTE_VERSIONS = """
import os, toy, dep, deeper
with open(os.environ["TRACE"], "a") as file:
    print(toy.VERSION, dep.VERSION, deeper.VERSION, file=file)
toy.work()
"""


def publish_dependencies(index):
    for year in (2020, 2021, 2024):
        index.publish("dep", str(year), requires=["deeper"], day=f"{year}-01-01")
        index.publish("deeper", str(year), day=f"{year}-01-01")


def test_an_old_release_gets_the_dependencies_of_its_day_unless_one_is_given(bare, tmp_path):
    with Index(tmp_path / "index") as index:
        bare.use_only(PIP_INDEX_URL=index.url)
        publish_dependencies(index)
        source = sleeping(0.001)["toy/__init__.py"]
        index.publish("toy", "1.0", source, ["dep (>=1.7.*)"], day="2020-12-01")
        index.publish("toy", "1.1", source, ["dep<2024"], day="2021-02-01")
        index.publish("toy", "1.2", source + "from deeper import new", ["dep"], day="2021-03-01")
        index.publish("toy", "1.3", source, ["dep>2030"], day="2021-04-01")
        index.publish("deeper", "2021.2", "new = 1", day="2021-02-15")
        write_files(bare.repo, {"repro.py": NOTE_VERSIONS})
        run = ("run", "--releases", "--package=toy", "--script=repro.py", "-a", "rounds=1")

        bare.stepwatch(*run, "1.0", "1.1", "1.2")
        assert set(bare.traced()) == {"1.0 2020 2020", "1.1 2020 2020", "1.2 2021 2021.2"}
        bare.trace.unlink()
        bare.stepwatch(*run, "1.1", "--with", "dep==2024")
        assert set(bare.traced()) == {"1.1 2024 2021"}

        assert "dep>2030" in bare.stepwatch(*run, "1.3", "--dry-run", status=3).stdout
        index.publish("toy", "1.4", source, ["dep>2030"], day="2021-05-01")
        for command in (("bisect", "1.3..1.4"), ("compare", "1.3", "1.4")):
            assert "dep>2030" in bare.error(*command, *run[1:], status=3)


def test_dependencies_that_are_too_old_for_this_python_give_way_to_its_first_years(bare, tmp_path):
    with Index(tmp_path / "index") as index:
        bare.use_only(PIP_INDEX_URL=index.url)
        for year, source in ((2018, "import sys\nsys.long_gone"), (2021, ""), (2040, "1 / 0")):
            index.publish("dep", str(year), source, day=f"{year}-01-01")
        for version in ("1.0", "1.1"):
            index.publish("toy", version, "import dep", ["dep"], day="2019-01-01")
        trace = "import os, toy\nprint(toy.dep.VERSION, file=open(os.environ['TRACE'], 'a'))"
        write_files(bare.repo, {"repro.py": trace})
        run = ("run", "--releases", "--package=toy", "--script=repro.py", "-a", "rounds=1")
        bare.stepwatch(*run, "1.0", "1.1")
        assert set(bare.traced()) == {"2021"}


def test_the_search_goes_on_into_commits_whose_setup_py_computes_its_dependencies(bare, tmp_path):
    setup = "raise SystemExit('built')\nsetup(name='toy', install_requires=read())"
    sources = [sleeping(0.1 if i >= 2 else 0.02, f"import dep # {i}") for i in range(4)]
    sources = [each["toy/__init__.py"] for each in sources]
    commits = [
        bare.commit({"toy/__init__.py": each, "setup.py": setup}, day="2021-01-05")
        for each in sources
    ]
    with Index(tmp_path / "index") as index:
        bare.use_only(PIP_INDEX_URL=index.url)
        publish_dependencies(index)
        for version, at in (("1.0", 0), ("1.1", 3)):
            bare.git("tag", f"v{version}", commits[at])
            index.publish("toy", version, sources[at], ["dep"], day="2021-01-06")
        bare.folder = tmp_path / "elsewhere"
        write_files(bare.folder, {"repro.py": "import toy\ntoy.work()"})
        flags = ("--releases", "--package=toy", "--script=repro.py", "--repo", bare.repo)
        (culprit,) = bare.json("bisect", "1.0..1.1", *flags)["culprits"]
    assert (culprit["revision"], culprit["within"]) == (commits[2], ["1.1"])


def test_what_cannot_work_is_said(bare):
    bare.commit(sleeping(0.001) | {"pyproject.toml": PYPROJECT.format(dependencies=[])})
    write_files(bare.repo, {"a/x.py": "import lacking", "b/x.py": "", "bad.py": "def ("})
    assert "--script" in bare.error("run", status=2)
    assert "none.py is no file" in bare.error("run", "--script", "none.py", status=2)
    assert "Rename" in bare.error("run", "--script=a/x.py", "--script=b/x.py", status=2)
    assert "'a b'" in bare.error("run", "--script=b/x.py", "--with", "a b", status=2)
    both = ("--with=rich", "--python", sys.executable)
    assert "--with" in bare.error("run", "--script=b/x.py", *both, status=2)
    assert "--with" in bare.stepwatch("run", "--script=a/x.py", status=3).stdout
    assert "SyntaxError" in bare.error("compare", "main", "--script=bad.py", status=3)
