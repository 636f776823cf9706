"""No command touches a store that a later release wrote."""

import sys

import pytest
from support.reading import FORMAT_1, call, contents, copy_of_format_1

from stepwatch.errors import UsageError


@pytest.mark.parametrize(
    "command",
    [
        ["detect"],
        ["export"],
        ["publish"],
        ["growth"],
        ["triage", "accept", "abcd"],
        ["notify"],
        ["merge", FORMAT_1],
        ["run", "--python", sys.executable],
        ["bisect", "main~1..main", "--bench", "work", "--python", sys.executable],
        ["nightly", "--python", sys.executable],
    ],
    ids=lambda command: command[0],
)
def test_a_newer_format_is_refused_and_left_alone(toy, monkeypatch, caplog, command):
    toy.commit()
    toy.commit()
    log = copy_of_format_1(toy.results) / "box/batches/later.jsonl"
    log.write_text('<<<<<<< HEAD\n{"format": 2, "batch": []}\n', "utf-8-sig")
    before = contents(toy.results)
    monkeypatch.chdir(toy.folder)
    monkeypatch.setenv("STEPWATCH_LOCK_FILE", toy.variables["STEPWATCH_LOCK_FILE"])
    if command[0] == "nightly":
        assert "Upgrade stepwatch" in toy.stepwatch(*command, status=2).stderr
    else:
        with pytest.raises(UsageError, match=r"later.jsonl has store format 2.*Upgrade"):
            call(*command)
    assert contents(toy.results) == before
