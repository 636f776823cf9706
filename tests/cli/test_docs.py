"""The manual's commands are real, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from stepwatch.cli.main import app
from stepwatch.config.settings import NightlySettings, StepwatchSettings

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").rglob("*.md"))]
COMMANDS = typer.main.get_command(app).commands


def commands_in(text):
    """Those in blocks of code and in spans, as lists of arguments."""
    text = text.replace("\\\n", " ")
    blocks = "\n".join(re.findall(r"```(?:sh)?\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^(?:\$ )?stepwatch ([a-z].*)", blocks, re.MULTILINE)
    spans = re.findall(r"`stepwatch ([a-z][^`]*)`", text)
    return [shlex.split(line, comments=True) for line in lines], [*map(shlex.split, spans)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_on_a_page_is_one_that_stepwatch_takes(page):
    lines, spans = commands_in(page.read_text())
    for name, *arguments in lines:
        COMMANDS[name].make_context(name, arguments)
    for name, *arguments in spans:
        flags = {flag for each in COMMANDS[name].params for flag in each.opts + each.secondary_opts}
        assert {each for each in arguments if re.match(r"--?\w", each)} <= flags, (name, arguments)


def test_every_command_flag_and_config_key_is_documented():
    manual = "\n".join(page.read_text() for page in PAGES)
    reference = (TOP / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in reference] == []
    options = (each for command in COMMANDS.values() for each in command.params)
    flags = {(*each.opts, *each.secondary_opts) for each in options if each.opts[0][0] == "-"}
    assert [names for names in flags if not any(name in manual for name in names)] == []
    keys = [*StepwatchSettings.model_fields, *NightlySettings.model_fields]
    assert [key for key in keys if f"`{key}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_readmes_commands_work_in_order_on_a_new_project(toy):
    toy.folder = toy.repo
    toy.commit(10, files={"pyproject.toml": '[project]\nname = "toy"\nversion = "1"\n'})
    toy.git("tag", "v1.0")
    *_, culprit, _ = [toy.commit(cost) for cost in (10, 10, 20, 20)]
    toy.git("remote", "add", "origin", "https://example.invalid/toy.git")
    suite = (toy.root / "watch/benchmarks/suite.py").read_text()
    toy.suite(suite.replace("time_work", "time_fit"))

    said = {}
    for name, *arguments in commands_in((TOP / "README.md").read_text())[0]:
        # init would otherwise build a wheel of this checkout for the workflows.
        more = ["--no-workflows"] if name == "init" else []
        machine = [] if name in ("init", "detect", "publish") else ["--machine", "box"]
        said[name] = toy.stepwatch(name, *arguments, *more, *machine).stdout
    assert "1 open regression" in said["detect"]
    assert f"{culprit[:10]}: 2.0× slower" in said["bisect"]
    assert f"Bisection found {culprit[:10]}" in said["nightly"]
    assert "index.html" in said["publish"]
