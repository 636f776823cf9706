"""The manual's commands are real, and its links lead somewhere."""

import re

import pytest
import typer.main
from support.manual import TOP, commands_in

from stepwatch.cli.main import app
from stepwatch.config.settings import NightlySettings, StepwatchSettings

PAGES = [TOP / "README.md", *sorted((TOP / "docs").rglob("*.md"))]

COMMANDS = typer.main.get_command(app).commands
SETTINGS = StepwatchSettings, NightlySettings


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
    keys = [x.alias or key for each in SETTINGS for key, x in each.model_fields.items()]
    assert [key for key in keys if f"`{key}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
