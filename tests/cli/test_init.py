import json
import shlex
import zipfile
from pathlib import Path

import pytest
import yaml
from support.toy import write_files

from stepwatch.errors import UsageError
from stepwatch.jobs.init import InitRequest, init
from stepwatch.scaffold import own_source

SOURCE = "git+https://example.invalid/team/stepwatch@1234"
PYPROJECT = '[project]\nname = "toy"\nversion = "1"\n'


@pytest.fixture
def clone(toy, monkeypatch):
    """The toy's repository, which has no config and no suite, as the current folder."""
    monkeypatch.chdir(toy.repo)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", toy.variables["GIT_CONFIG_GLOBAL"])
    toy.folder = toy.repo
    return toy


def adopt(clone, files, **request):
    write_files(clone.repo, files)
    adoption = init(InitRequest(**{"install": SOURCE} | request))
    return adoption, json.loads(Path(adoption.config).read_text())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path: path.read_bytes() for path in files}


def test_a_newcomer_gets_from_init_to_a_site(clone):
    clone.commit(files={"pyproject.toml": PYPROJECT})
    clone.git("remote", "add", "origin", "https://me:secret@example.invalid/team/toy.git")
    report = clone.json("init", "--install", SOURCE)
    assert not any(b"secret@" in content for content in contents(clone.repo).values())
    clone.git("add", *report["written"])

    for command in report["next"][1:]:
        arguments = command.split()[1:]
        clone.stepwatch(*arguments, *(["-a", "repeat=1"] if "run" in arguments else []))
    assert "timeraw_import" in (clone.repo / ".asv/site/index.html").read_text()
    untracked = clone.git("ls-files", "--others", "--exclude-standard").split()
    assert [path for path in untracked if "__pycache__" not in path] == []
    assert "timeraw_import" in clone.asv("show", "main")

    before = contents(clone.repo)
    again = init(InitRequest(install=SOURCE))
    assert (again.written, again.advice) == ([], [])
    assert contents(clone.repo) == before


def test_heavy_dependencies_are_preloaded_and_the_rest_is_left_to_each_commit(clone):
    dependencies = ["NumPy>=1.2,<3", "scikit-learn", "scipy", "a.b[x]==1.*", "c; os_name=='nt'"]
    files = {
        "pyproject.toml": f"{PYPROJECT}dependencies = {json.dumps(dependencies)}",
        "toy/__init__.py": "import numpy as np\nfrom sklearn.svm import SVC\nimport torch\n",
        "tests/__init__.py": "import scipy",
        "release.py": "",
    }
    clone.git("remote", "add", "origin", "git@example.invalid:team/toy.git")
    clone.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/release/2")
    _, config = adopt(clone, files)
    assert "matrix" not in config
    assert config["branches"] == ["release/2"]
    assert config["show_commit_url"] == "https://example.invalid/team/toy/commit/"
    assert config["stepwatch"] == {"preload": ["numpy", "sklearn"], "site_dir": ".asv/site"}


def test_torch_is_preloaded_where_dependencies_are_computed_and_it_is_always_imported(clone):
    files = {
        "pyproject.toml": PYPROJECT + 'dynamic = ["dependencies"]',
        "toy/__init__.py": "from .core import loop\ntry:\n    import scipy\nfinally:\n    pass",
        "toy/core/__init__.py": "",
        "toy/core/loop.py": "from torch import nn",
        "toy/plots.py": "import matplotlib",
    }
    assert adopt(clone, files)[1]["stepwatch"]["preload"] == ["torch"]


@pytest.mark.parametrize(
    ("files", "name", "module"),
    [
        ({"setup.py": "setup(name='PyToy')", "lib/toy/__init__.py": ""}, "PyToy", "toy"),
        ({"setup.cfg": "[metadata]\nname = one-file", "one_file.py": ""}, "one-file", "one_file"),
        ({"pyproject.toml": PYPROJECT, "src/team/toy/__init__.py": ""}, "toy", "team.toy"),
        ({"pyproject.toml": "[tool.x]", "a/__init__.py": "", "a/b/__init__.py": ""}, "a", "a"),
        ({"setup.py": "setup(name='x')", "src/__init__.py": "", "src/net.py": ""}, "x", "src"),
        ({"setup.py": "", "src/__init__.py": "", "src/a/__init__.py": ""}, "a", "a"),
    ],
)
def test_the_package_is_found_in_each_layout(clone, files, name, module):
    assert adopt(clone, files)[1]["project"] == name
    assert f'"import {module}"' in Path("benchmarks/importing.py").read_text()


def test_a_doubt_about_the_package_is_asked_about_before_anything_is_written(clone):
    files = {"pyproject.toml": PYPROJECT, "a/__init__.py": "", "b/__init__.py": ""}
    with pytest.raises(UsageError, match="--module one of: a, b"):
        adopt(clone, files)
    assert len(contents(clone.repo)) == 3
    assert "import b" in adopt(clone, {}, module="b")[0].found


def test_a_package_in_a_subfolder_gets_its_config_there(clone, monkeypatch):
    write_files(clone.repo, {"libs/toy/pyproject.toml": PYPROJECT, "libs/toy/toy/__init__.py": ""})
    monkeypatch.chdir("libs/toy")
    _, config = adopt(clone, {})
    assert (config["repo"], config["repo_subdir"]) == ("../..", "libs/toy")
    nightly = (clone.repo / ".github/workflows/stepwatch-nightly.yml").read_text()
    assert "--config libs/toy/asv.conf.json" in nightly


def test_a_folder_of_other_benchmarks_is_left_to_them(clone):
    _, config = adopt(clone, {"toy/__init__.py": "", "benchmarks/plot.py": "raise SystemExit"})
    assert config["benchmark_dir"] == "benchmarks/asv_suite"
    assert not Path("benchmarks/__init__.py").exists()


def test_an_asv_project_keeps_every_file_and_is_told_what_to_add(clone):
    files = {
        "asv_bench/asv.conf.json": '{"version": 1, "project": "toy", "repo": ".."}',
        "asv_bench/benchmarks/__init__.py": "",
        "asv_bench/benchmarks/mine.py": "def time_it(): pass",
        "asv_bench/.gitignore": "env/\n",
        "asv_bench/results/benchmarks.json": "{}",
        ".github/workflows/stepwatch-gpu.yml": "mine",
    }
    clone.commit(files=files)
    before = contents(clone.repo)
    adoption, _ = adopt(clone, {})
    assert before.items() <= contents(clone.repo).items()
    assert {Path(path).parent.name for path in adoption.written} == {"workflows"}
    assert ".github/workflows/stepwatch-gpu.yml" in adoption.kept
    (ignore,) = adoption.advice
    assert ignore == "Add to asv_bench/.gitignore:\n    /stepwatch-site/"
    compare = Path(".github/workflows/stepwatch-compare.yml").read_text()
    assert "HEAD~1 HEAD" in compare
    assert "--config asv_bench/asv.conf.json" in compare


@pytest.mark.parametrize("spec", ["stepwatch", "stepwatch>=0.1", "https://me:x@example.invalid/a"])
def test_an_install_line_is_never_a_bare_name_or_a_password(clone, spec):
    with pytest.raises(UsageError, match="--install"):
        adopt(clone, {"toy/__init__.py": ""}, install=spec)


def installed_from(monkeypatch, folder, origin):
    info = {"METADATA": "Name: stepwatch\nVersion: 1"}
    info |= {"direct_url.json": json.dumps(origin)} if origin else {}
    write_files(folder / "site/stepwatch-1.dist-info", info)
    monkeypatch.syspath_prepend(folder / "site")


def test_workflows_install_the_commit_that_this_copy_came_from(toy, monkeypatch):
    origin = {"url": "ssh://git@example.invalid/team/stepwatch.git"}
    installed_from(monkeypatch, toy.root, origin | {"vcs_info": {"commit_id": "1234"}})
    assert own_source.own_source(None) == SOURCE

    installed_from(monkeypatch, toy.root, {"url": toy.repo.as_uri(), "dir_info": {}})
    commit = toy.commit()
    toy.git("remote", "add", "origin", origin["url"])
    assert own_source.own_source(None) == toy.repo
    toy.git("update-ref", "refs/remotes/origin/main", commit)
    assert own_source.own_source(None) == SOURCE.replace("1234", commit)


def test_a_copy_of_unknown_origin_writes_no_workflows(clone, monkeypatch):
    installed_from(monkeypatch, clone.root, None)
    adoption, _ = adopt(clone, {"toy/__init__.py": ""}, install=None)
    assert not Path(".github").exists()
    assert "--install" in adoption.advice[0]


def test_a_copy_that_no_runner_can_reach_goes_into_the_repository_as_a_wheel(clone):
    adoption, _ = adopt(clone, {"toy/__init__.py": ""}, install=str(Path(__file__).parents[2]))
    assert f'"{adoption.install}"' in Path(".github/workflows/stepwatch-nightly.yml").read_text()
    with zipfile.ZipFile(adoption.install) as wheel:
        assert "stepwatch/scaffold/workflow_templates/stepwatch-nightly.yml" in wheel.namelist()


def test_the_workflow_times_the_ordinary_tests_of_a_project_with_no_benchmarks(clone):
    test = "import toy\ndef test_work():\n    toy.work()\n"
    files = {"pyproject.toml": PYPROJECT, "my tests/unit/test_work.py": test, "docs/test_a.py": ""}
    clone.commit(files=files)
    clone.json("init", "--install", SOURCE)
    clone.commit(files={"src/toy/__init__.py": "import time\ndef work():\n    time.sleep(0.01)"})
    workflow = yaml.safe_load(Path(".github/workflows/stepwatch-compare.yml").read_text())
    (script,) = (
        x["run"] for x in workflow["jobs"]["compare"]["steps"] if x.get("name") == "Compare"
    )
    words = shlex.split(script.replace("\\\n", ""))
    assert [words[i + 1] for i, word in enumerate(words) if word == "--tests"] == ["my tests/unit"]
    report = clone.json(*words[1 : words.index("--markdown")], "--bench", "test_work", status=1)
    assert [each["verdict"] for each in report["rows"] if each["judged"]] == ["slower"]


def test_a_script_and_tests_that_are_named_go_into_the_config(clone):
    files = {"pyproject.toml": PYPROJECT, "tools/train.py": "import toy\ntoy.work()"}
    clone.commit(files=files | {"speed/check.py": "def test_it(benchmark):\n    benchmark(int)"})
    assert "gone.py does not exist" in clone.error("init", "--script", "gone.py", status=2)
    assert not Path("asv.conf.json").exists()
    named = "--script", "tools/train.py -- --steps 5", "--pytest", "speed/check.py"
    clone.json("init", "--no-workflows", *named)
    ours = json.loads(Path("asv.conf.json").read_text())["stepwatch"]
    assert (ours["script"], ours["pytest"]) == (["tools/train.py -- --steps 5"], ["speed/check.py"])
    assert clone.json("init", "--no-workflows", *named)["advice"] == []
    (advice,) = clone.json("init", "--no-workflows", "--script", "speed/check.py")["advice"]
    assert '"script": ["tools/train.py -- --steps 5", "speed/check.py"]' in advice
