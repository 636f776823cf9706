import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import typer.main
import yaml
from support.workflows import OURS, THEIRS, TOP, steps, workflows

from stepwatch.cli.main import app
from stepwatch.scaffold.workflows import FOLDER

COMMANDS = typer.main.get_command(app).commands


def step_named(workflow, name):
    return next(step for step in steps(workflows()[workflow]) if step.get("name") == name)


def run(script, folder, status=0, **variables):
    """As a runner would, with a stepwatch that only notes its arguments. Also the exit status."""
    calls = folder / "calls"
    calls.write_text("")
    fake = f'stepwatch() {{ printf "%s\\0" "$@" "" >> "$CALLS"; return {status}; }}\n'
    unset = dict.fromkeys(re.findall(r"\$\{?(\w+)", script), "1")
    done = subprocess.run(
        [shutil.which("bash"), "-e", "-c", fake + script],
        cwd=folder,
        env=unset | {"CALLS": calls, "RUNNER_TEMP": folder, "HOME": folder} | variables,
    )
    return [call.split("\0") for call in calls.read_text().split("\0\0")[:-1]], done.returncode


def parsed(arguments):
    """Raises if the real command line would refuse them."""
    return COMMANDS[arguments[0]].make_context(arguments[0], arguments[1:]).params


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_them(tmp_path):
    for path, text in THEIRS.files().items():
        (tmp_path / Path(path).name).write_text(text)
    files = [*tmp_path.iterdir(), *(TOP / FOLDER).iterdir()]
    done = subprocess.run(["actionlint", *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def documented_commands():
    text = (TOP / "docs/ci.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL))
    for job in yaml.safe_load(blocks["yaml"]).values():
        yield from job.get("script", []) + job.get("after_script", [])
    yield "stepwatch" + blocks["crontab"].partition('/stepwatch"')[2]


def test_every_command_in_workflows_and_recipes_is_one_that_stepwatch_takes(tmp_path):
    every = (*workflows(OURS).values(), *workflows(THEIRS).values())
    scripts = [step.get("run", "") for workflow in every for step in steps(workflow)]
    used = set()
    for script in (*scripts, *documented_commands()):
        if re.search(r"(^|\s)stepwatch \w", script):
            (call,), _ = run(script, tmp_path)
            parsed(call)
            used.add(call[0])
    assert used >= {"nightly", "pack", "merge", "sync", "bisect", "compare", "comment"}


def test_what_is_typed_into_the_bisect_form_stays_text(tmp_path):
    script = step_named("bisect", "Bisect")["run"]
    typed = '--help "a b" * $(echo c); `echo d`'
    (call,), _ = run(script, tmp_path, TARGET=typed, BENCH=typed, PROJECT="")
    given = parsed(call)
    assert (given["target"], list(given["bench"]), given["project"]) == (typed, [typed], None)
    assert str(given["config"]) == THEIRS.config
    for workflow in workflows().values():
        assert not any("${{" in step.get("run", "") for step in steps(workflow))


def test_a_comparison_fails_its_job_only_without_an_answer(tmp_path):
    script = step_named("compare", "Compare")["run"]
    passing = [status for status in (0, 1, 2, 3, 4, 70) if not run(script, tmp_path, status)[1]]
    assert passing == [0, 1, 4]


def test_git_gets_the_token_wherever_results_travel_and_only_for_its_own_host(tmp_path):
    def password(step, host):
        variables = {
            name: str(value).replace("${{ github.server_url }}", "https://ours.invalid")
            for name, value in step["env"].items()
        }
        variables |= {"GITHUB_TOKEN": "t0ken", "GIT_TERMINAL_PROMPT": "0"}
        done = subprocess.run(
            ["git", "credential", "fill"],
            input=f"url=https://{host}/a/b\n",
            cwd=tmp_path,
            env=variables | {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"},
            capture_output=True,
            text=True,
        )
        return done.stdout.partition("password=")[2].strip()

    every = [step for workflow in workflows().values() for step in steps(workflow)]
    syncing = [s for s in every if re.match("stepwatch (sync|nightly|bisect)", s.get("run", ""))]
    assert {password(step, "ours.invalid") for step in syncing} == {"t0ken"}
    assert password(syncing[0], "other.invalid") == ""
