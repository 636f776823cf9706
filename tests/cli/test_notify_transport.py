"""Limits, retries and redirects, and where secrets may go."""

import sys
import time

import pytest
from support.github import HOOK, TOKEN, GitHub
from support.notifying import github, watch  # noqa: F401

from stepwatch.notify.http import PATIENCE
from stepwatch.sources.commands import run_tool
from stepwatch.sources.git.repository import git

# ruff: noqa: F811

CREATE = "POST .*/issues$"
SECONDARY = {"message": "You have exceeded a secondary rate limit."}


@pytest.fixture
def due(watch):
    """Two incidents that GitHub has not heard of."""
    watch.configure(github_issues=True)
    watch.measure(7, time_0=range(4, 9), time_1=range(2, 9))
    return watch


def waits(github):
    return [seconds for seconds in github.waits if seconds]


@pytest.mark.parametrize(
    ("request_", "fault", "expected"),
    [
        (CREATE, (429, {"retry-after": 7}), [7, 7, 1]),
        (CREATE, (403, {"retry-after": 9}, SECONDARY), [9, 9, 1]),
        (CREATE, (403, {}, SECONDARY), [60, 120, 1]),
        ("GET", (503,), [1, 2, 1]),
        ("GET", (None,), [1, 2, 1]),
    ],
)
def test_it_waits_as_long_as_github_asks(due, github, request_, fault, expected):
    github.fail(request_, *fault, times=2)
    assert due.events() == ["github opened"] * 2
    assert waits(github) == expected and len(github.issues) == 2


@pytest.mark.parametrize("status", [200, 403])
def test_a_spent_hourly_limit_ends_the_run_and_the_next_goes_on(due, github, status):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3600}
    github.fail("GET", status, spent, "[]")
    assert "later" in due.notify().failed[0]["error"]
    assert not github.writes() and not waits(github)
    assert due.events() == ["github opened"] * 2


def test_waiting_is_bounded(due, github):
    github.fail(CREATE, 403, body=SECONDARY, times=50)
    assert len(due.notify().failed) == 2
    assert 60 <= sum(github.waits) <= PATIENCE and len(github.writes()) == 3


def test_one_refusal_does_not_hold_up_the_rest(due, github):
    github.fail(CREATE, 422)
    notified = due.notify()
    assert len(notified.failed) == len(notified.sent) == 1


def test_a_renamed_repository_is_followed(due, github):
    github.fail(CREATE, 307, {"Location": f"{github.url}/repositories/1/issues"})
    assert due.events() == ["github opened"] * 2


@pytest.mark.parametrize("header", ["Location", "Link"])
def test_the_token_goes_to_no_other_host(due, github, header):
    with GitHub() as other:
        url = f"{other.url}/repositories/1/issues"
        fault = (
            (301, {header: url}) if header == "Location" else (200, {header: f"<{url}>; rel=next"})
        )
        github.fail("GET", *fault, "[]")
        assert "another host" in due.notify().failed[0]["error"]
        assert not other.requests and not github.writes()


def test_a_webhook_that_cannot_be_reached_is_tried_again_and_never_named(due, github, monkeypatch):
    due.configure(webhook=True)
    with GitHub() as stopped:
        monkeypatch.setenv("STEPWATCH_WEBHOOK_URL", stopped.url + HOOK)
    failed = due.notify().failed
    assert len(failed) == 2 and "hooksecret" not in str(failed)
    monkeypatch.setenv("STEPWATCH_WEBHOOK_URL", github.url + HOOK)
    github.fail(HOOK, 429, {"Retry-After": 30})
    assert due.events() == ["webhook opened"] * 2
    assert waits(github)[-2:] == [30, 1]


def test_a_webhook_that_hangs_up_costs_one_message_at_most(due, github):
    due.configure(webhook=True)
    github.fail(HOOK)
    assert len(due.notify().failed) == 2
    assert due.events() == ["webhook opened"]


@pytest.mark.parametrize("name", ["GITHUB_TOKEN", "GITHUB_REPOSITORY", "STEPWATCH_WEBHOOK_URL"])
@pytest.mark.parametrize("value", ["", "half\nsecret"])
def test_a_bad_variable_is_named_and_stops_only_its_channel(due, monkeypatch, name, value):
    due.configure(github_issues=True, webhook=True)
    monkeypatch.setenv(name, value)
    notified = due.notify()
    (failure,) = notified.failed
    assert name in failure["error"] and "secret" not in failure["error"]
    assert len(notified.sent) == 2


def test_no_secret_reaches_a_build_or_a_benchmark(toy, github):
    secrets = [
        "GH_TOKEN",
        "ACTIONS_RUNTIME_TOKEN",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
        "CI_JOB_TOKEN",
    ]
    toy.variables |= {name: f"hidden-{name}" for name in secrets}
    toy.variables |= {"COPY": f"token {TOKEN}", "GITHUB_ENV": "hidden-file", "HF_TOKEN": "hf_own"}
    dump = "import os; print(dict(os.environ), file=open(os.environ['TRACE'], 'a'))"
    toy.suite(f"{dump}\ndef track_one(): return 1")
    commit = toy.commit(files={"dump.py": f"{dump}\nraise SystemExit('{TOKEN}')"})
    toy.stepwatch("run", commit)
    measured = len(toy.traced())

    done = run_tool(
        [sys.executable, "dump.py"], folder=toy.repo, variables={"TRACE": str(toy.trace)}
    )
    assert done.last_line == "****"
    assert len(toy.traced()) > measured > 0 and "hf_own" in toy.traced()[0]
    assert not [each for each in (TOKEN, HOOK, "hidden-") if each in toy.trace.read_text()]


def test_git_itself_can_still_authenticate(github, tmp_path):
    helper = "credential.helper=!f() { echo username=x; echo password=$GITHUB_TOKEN; }; f"
    asking = ("-c", "credential.helper=", "-c", helper, "credential", "fill")
    assert TOKEN in git(tmp_path, *asking, stdin=f"url={github.url}\n\n".encode()).decode()
