"""What the workflows may do, read from their text."""

import re

import yaml
from support.workflows import OURS, TOP, steps, workflows

from stepwatch.scaffold.workflows import FOLDER


def test_our_own_workflows_are_those_that_init_writes():
    """To renew them, delete them and run `stepwatch init --install .` with Python 3.11."""
    in_use = {f"{FOLDER}/{p.name}": p.read_text() for p in (TOP / FOLDER).glob("stepwatch-*")}
    assert in_use == OURS.files()


def test_code_from_forks_gets_no_secret_no_right_to_write_and_no_runner_of_ours():
    every = [*workflows().values(), yaml.safe_load((TOP / FOLDER / "tests.yml").read_text())]
    # YAML reads the key `on` as True.
    assert not any("pull_request_target" in workflow[True] for workflow in every)
    exposed = [workflow for workflow in every if "pull_request" in workflow[True]]
    assert len(exposed) == 2
    for workflow in exposed:
        assert not re.search(r"secrets\.|github\.token", str(workflow))
        for job in workflow["jobs"].values():
            assert job["permissions"] == {"contents": "read"}
            assert job["runs-on"].startswith("ubuntu-")
    checkouts = [s for each in every for s in steps(each) if "/checkout@" in s.get("uses", "")]
    assert {step["with"]["persist-credentials"] for step in checkouts} == {False}


def test_the_trusted_job_takes_nothing_from_a_pull_request_but_the_report():
    comment = workflows()["comment"]
    assert comment[True]["workflow_run"]["workflows"] == [workflows()["compare"]["name"]]
    inputs = {s["uses"].partition("@")[0]: s["with"] for s in steps(comment) if "uses" in s}
    assert inputs.pop("actions/checkout") == {"persist-credentials": False}
    assert inputs.pop("actions/download-artifact")["path"].startswith("${{ runner.temp }}/")
    assert inputs == {"actions/setup-python": {"python-version": "3.9\n3.12"}}


def test_every_job_is_bounded_and_asks_for_its_own_permissions():
    for workflow in workflows().values():
        assert workflow["permissions"] == {}
        assert workflow["concurrency"]["group"]
        assert all(j["timeout-minutes"] and j["permissions"] for j in workflow["jobs"].values())


def test_only_a_whole_report_is_deployed_and_each_attempt_has_its_own_artifact():
    report, deploy = (workflows()["nightly"]["jobs"][name] for name in ("report", "deploy"))
    assert "needs.report.result == 'success'" in deploy["if"]
    (upload,) = (x for x in report["steps"] if "upload-pages" in x.get("uses", ""))
    assert upload["with"]["name"] == report["outputs"]["site"]
    assert "run_attempt" in report["outputs"]["site"]
    assert deploy["steps"][0]["with"] == {"artifact_name": "${{ needs.report.outputs.site }}"}
