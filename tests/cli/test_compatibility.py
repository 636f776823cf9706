"""A store of an earlier release goes on as it was, and one of a later release is left alone."""

import shutil
import sys

import pytest
from support.notifying import github, watch  # noqa: F401
from support.reading import FORMAT_1, call, contents, copy_of_format_1, detected

from stepwatch import load_results
from stepwatch.errors import UsageError

# ruff: noqa: F811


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


# What each commit's own `nightly` and `triage` wrote about one toy project. Never regenerate them.
TOLD = {
    "bba08ec6": ("suite.track_step", "open"),
    "10e84243": ("suite.track_mended", "fixed"),
    "9a3596ab": ("suite.time_work", "accepted"),
    "bf2ad962": ("suite.track_dismissed", "dismissed"),
}
CREEP = "suite.track_creep"


@pytest.mark.parametrize(
    ("writer", "told", "unknown"),
    [("fb32a67", TOLD, [CREEP]), ("1eaedd3", TOLD | {"d1acb9b3": (CREEP, "open")}, [])],
)
def test_an_earlier_store_keeps_its_ids_and_decisions_and_nothing_is_told_again(
    watch, writer, told, unknown
):
    """Only a row whose regression the writer could not find may be news."""
    toy = watch.toy
    stored = contents(shutil.copytree(FORMAT_1.with_name(writer), toy.results))
    watch.configure(webhook=True)
    for allowed in (unknown, []):
        sent = watch.notify().sent
        report = detected(toy.results)
        found = {each["id"]: each for each in report["incidents"]}
        assert [x for each in sent for x in found[each["incident"]]["benchmarks"]] in (allowed, [])
        assert {x: (*found[x]["benchmarks"], found[x]["state"]) for x in told} == told
    assert all(found[name]["culprit"] for name in TOLD)
    assert found["9a3596ab"]["note"] == "We accept this, café"
    assert sorted(x["benchmarks"] for x in found.values() if x["alarms"]) == [
        [CREEP],
        ["suite.track_step"],
    ]
    values = load_results(toy.results).query("metric == 'value'")
    assert (report["skipped_files"], len(values)) == ([], 16 * 5)
    assert stored.items() <= contents(toy.results).items()
