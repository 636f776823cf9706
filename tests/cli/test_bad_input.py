"""One message that names the cause and the cure, the documented status, and no traceback."""

import json
import sys

import pytest
from support.toy import write_files


@pytest.mark.parametrize(
    ("arguments", "settings", "status", "words"),
    [
        (["nonesuch"], {}, 2, "Unknown revision 'nonesuch'"),
        (["--", "--output=x"], {}, 2, "Unknown revision '--output=x'"),
        (["main..main"], {}, 2, "OLDER..NEWER"),
        (["--bench", "nonesuch"], {}, 2, "matches no benchmark. Match one of: suite."),
        (["--bench", "work("], {}, 2, "no regular expression"),
        (["--python", "/no/such/python"], {}, 2, "There is no Python at /no/such/python"),
        (["--python", "git"], {}, 2, "does not run as a Python"),
        (["--machine", "../up"], {}, 2, "cannot name a folder"),
        (["--project", "other"], {}, 2, "one of: toy"),
        (["--config", "other.json"], {}, 2, "Cannot read the config other.json"),
        (["--repo", "."], {}, 2, "is not a git repository"),
        (["-a", "round=3"], {}, 2, "Use rounds"),
        (["-a", "rounds=many"], {}, 2, "no usable value"),
        ([], {"stepwatch": {"source_dir": ["src"]}}, 2, "Did you mean `source_dirs`?"),
        ([], {"stepwatch": {"releases": {"dependencies": [{"nodeps": 1}]}}}, 2, "`no_deps`?"),
        ([], {"stepwatch": {"source_dirs": "src"}}, 2, "should be a valid list"),
        ([], {"stepwatch": {"source_dirs": ["../x"]}}, 2, "inside the repository"),
        ([], {"stepwatch": {"source_dirs": ["src"], "preload": ["nope"]}}, 2, "names nope"),
        ([], {"matrix": {"numpy": [1.26]}}, 2, 'in quotes: "1.26"'),
        ([], {"branches": ["trunk"]}, 2, "Correct `branches`"),
        ([], {"benchmark_dir": "nowhere"}, 2, "correct `benchmark_dir`"),
        ([], {"pythons": ["3.99"]}, 3, "Python 3.99, which this machine does not have"),
        ([], {"repo": "file:///no/such/repo.git"}, 3, "Cannot fetch file:///no/such/repo.git"),
        ([], {"environment_type": "conda", "conda_environment_file": "e.yml"}, 2, "e.yml: No such"),
    ],
)
def test_run_refuses(toy, arguments, settings, status, words):
    toy.commit()
    toy.configure(**settings)
    assert words in toy.error("run", *arguments, status=status)
    assert not toy.results.exists()


@pytest.mark.parametrize("package", ["only-on-conda", "cudatoolkit"])
def test_what_wheels_cannot_serve_is_asked_of_the_conda_channels(toy, index, package):
    toy.commit()
    write_files(toy.folder, {"channel/noarch/repodata.json": '{"packages": {}}'})
    toy.configure(environment_type="conda", matrix={package: ""}, conda_channels=["./channel"])
    assert f"conda cannot make the environment conda-py3.{sys.version_info.minor}" in toy.error(
        "run", status=3
    )
    toy.stepwatch("run", "--python", sys.executable)


def test_a_missing_python_does_not_stop_the_others(toy):
    commit = toy.commit()
    toy.configure(pythons=["3.99", "{}.{}".format(*sys.version_info)])
    assert "3.99" in toy.error("run", status=3)
    assert toy.values(commit)["track_cost"] == [10]


def test_reporting_needs_results(toy):
    for command in ("detect", "publish"):
        assert "stepwatch run" in toy.error(command, status=2)
    assert "stepwatch publish" in toy.error("serve", status=2)


def test_configs_as_people_save_them(toy):
    toy.commit()
    config = toy.folder / "asv.conf.json"
    text = json.dumps(json.loads(config.read_text()) | {"stepwach": {}}, indent=2)
    config.write_text(text[:-20])
    assert "not valid JSON (line " in toy.error("run", status=2)
    config.unlink()
    saved = ("// ours\n" + text[:-2] + ",\n}").replace("\n", "\r\n")
    config.with_suffix(".jsonc").write_bytes(saved.encode("utf-8-sig"))
    assert "Did you mean 'stepwatch'?" in toy.stepwatch("run").stderr


def test_project_picks_a_listed_config_whose_paths_are_its_own(toy):
    commit = toy.commit()
    root = toy.root / "asv.conf.json"
    root.write_text(json.dumps({"stepwatch": {"projects": {"small": "watch/asv.conf.json"}}}))
    toy.stepwatch("run", "--config", root, "--project", "small")
    assert toy.values(commit)["track_cost"] == [10]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["detect"], 2, "stepwatch run"),
        (["detect", "--nonesuch"], 2, "No such option"),
        (["compare"], 2, "Missing argument"),
        (["nonesuch"], 2, "No such command"),
        (["import", "\udcff.csv"], 2, "No such file"),
        (["detect", "--repo", "file:///no/such/repo.git"], 3, "Cannot fetch"),
    ],
)
def test_under_json_an_error_is_the_one_object_or_a_part_of_it(toy, arguments, status, words):
    done = toy.stepwatch(*arguments, "--json", status=status)
    report = json.loads(done.stdout)
    assert (report["format"], report["error"]["status"]) == (1, status)
    assert words in report["error"]["message"]
    assert report["error"]["message"] in done.stderr
    assert ("skipped_files" in report) == (arguments[0] == "import")


def test_json_after_two_dashes_is_not_ours(toy):
    assert toy.stepwatch("triage", "accept", "--", "--json", status=2).stdout == ""
