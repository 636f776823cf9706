"""The life of an incident in issues and messages, and that nothing is told twice."""

import json

import pytest
from support.github import BOT, HOOK, TOKEN
from support.notifying import HOSTILE, assert_harmless, github, watch  # noqa: F401
from support.stores import commit_id, write_nights

from stepwatch.jobs.detect import Results
from stepwatch.jobs.triage import triage
from stepwatch.report.notify import notified_lines
from stepwatch.store.notices import Ledger
from stepwatch.store.store import Store

# ruff: noqa: F811

LATER = range(4, 99)
BACK = [*range(4, 8), *range(12, 99)]


def both(event):
    return [f"github {event}", f"webhook {event}"]


def test_an_incident_is_opened_blamed_closed_and_reopened_in_one_issue(watch, github):
    watch.measure(4)
    assert watch.events() == []
    watch.measure(7, time_0=BACK)
    assert watch.events() == both("opened")
    (issue,) = github.issues
    assert issue["title"].startswith("toy: time_0 ") and issue["title"].endswith(" slower")
    assert f"bisect {commit_id(3)}..{commit_id(4)} --bench '^time_0$'" in issue["body"]
    assert "(https://site.invalid/perf/incidents/toy/" in issue["body"]
    assert f"<{issue['html_url']}|Issue>" in github.messages[0]

    watch.blame(4)
    assert watch.events() == both("culprit")
    for text in (issue["body"], github.comments[0]["body"], github.messages[1]):
        assert "Copy the batch" in text and "step (toy.py): 1 → 9 calls" in text
    assert "```diff\n-    pass\n+    copy()" in issue["body"]
    before = github.writes()
    assert watch.notify().sent == [] and github.writes() == before

    watch.measure(11, time_0=BACK)
    assert watch.events() == both("fixed")
    assert (issue["state"], issue["state_reason"]) == ("closed", "completed")
    assert commit_id(8) in github.comments[1]["body"]

    watch.measure(15, time_0=BACK)
    assert watch.events() == both("reopened")
    assert issue["state"] == "open" and "It has come back" in issue["body"]
    assert watch.events() == []
    assert (len(github.issues), len(github.comments), len(github.messages)) == (1, 3, 4)


def test_a_fix_and_a_return_between_two_runs_stay_in_the_issue(watch, github):
    watch.measure(7, time_0=BACK)
    watch.notify()
    watch.measure(15, time_0=BACK)
    assert watch.events() == both("reopened")
    assert watch.events() == []
    assert [issue["state"] for issue in github.issues] == ["open"]


def test_triage_closes_the_issue_and_can_open_it_again(watch, github):
    watch.measure(7, time_0=LATER)
    watch.notify()
    store, ids = Results(Store(watch.toy.results)), [watch.findings().alarms[0].id]
    triage(store, ids, "accept", HOSTILE)
    assert watch.events() == both("accepted")
    assert github.issues[0]["state_reason"] == "not_planned"
    assert_harmless(github.comments[0]["body"])
    triage(store, ids, "reopen", "")
    assert watch.events() == both("reopened")


def test_what_a_person_did_to_an_issue_stands(watch, github):
    watch.configure(github_issues=True)
    watch.measure(7, time_0=BACK, time_1=range(2, 9))
    watch.notify()
    closed, renamed = sorted(github.issues, key=lambda issue: issue["title"])
    closed["state"], renamed["title"] = "closed", "Loading is slow"
    body = closed["body"]
    watch.blame(4)
    watch.measure(11, time_0=BACK, time_1=range(2, 9))
    assert watch.events() == ["github fixed"]
    assert renamed["title"] == "Loading is slow"
    renamed["state"] = "open"
    watch.measure(15, time_0=BACK, time_1=range(2, 9))
    assert watch.events() == ["github opened"]
    assert (closed["state"], closed["body"], renamed["state"]) == ("closed", body, "open")


def test_an_earlier_incident_takes_neither_the_id_nor_the_issue_of_an_announced_one(watch, github):
    def measure(steps):
        def cost(name, commit, _):
            return 2 ** sum(commit >= step for step in steps) if name == "time_0" else 1

        write_nights(watch.toy.results, 14, cost, lambda night: 1)
        return {each.after.id: each.id for each in watch.findings().alarms}

    ids = measure([10])
    watch.notify()
    assert measure([3, 10])[commit_id(10)] == ids[commit_id(10)]
    assert watch.events() == both("opened")
    assert f"..{commit_id(10)} " in github.issues[0]["body"]
    assert f"..{commit_id(3)} " in github.issues[1]["body"]


def test_an_incident_is_withdrawn_only_by_a_store_that_has_its_results(watch, github):
    watch.measure(7, time_0=LATER)
    watch.notify()
    watch.measure(3)
    assert watch.events() == []
    watch.measure(7)
    assert watch.events() == both("withdrawn")
    assert github.issues[0]["state"] == "closed" and "To reproduce" in github.issues[0]["body"]
    assert watch.events() == []


def test_a_change_that_may_be_the_runner_waits_for_a_bisection(watch, github, store):
    for index in range(30):
        store.write(index, {"time_0": store.noisy(2 if index >= 15 else 1)})
    assert [each.cause for each in watch.findings().alarms] == ["unknown"]
    assert watch.events() == []
    watch.blame(15)
    assert watch.events() == both("opened")


def test_a_first_run_on_a_long_history_tells_a_few_at_a_time(watch, github):
    watch.configure(github_issues=True, webhook=True, max_new=2)
    watch.measure(12, width=8, **{f"time_{i}": range(2 + 3 * i, 99) for i in range(3)})
    notified = watch.notify()
    assert len(github.issues) == len(github.messages) == 2
    assert "1 more incident will follow" in notified_lines(notified)[-1]
    assert ["will follow" in text for text in github.messages] == [False, True]
    assert watch.events() == both("opened")


def test_nothing_is_sent_unless_it_is_configured_and_asked_for(watch, github):
    watch.measure(7, time_0=LATER)
    assert watch.notify(send=False).sent == []
    watch.configure()
    assert watch.events() == []
    assert not github.requests and not (watch.toy.results / "notified").exists()


def test_a_lost_record_is_made_good_from_the_issues(watch, github):
    for _ in range(120):
        github.add_issue("Another workflow's", "Text", BOT)
    watch.measure(7, time_0=LATER)
    watch.notify()
    watch.lose_record()
    assert watch.events() == watch.events() == []
    watch.blame(4)
    assert watch.events() == both("culprit")
    assert len(github.issues) == 121


def test_the_record_covers_issues_whose_marker_is_out_of_reach(watch, github):
    watch.configure(github_issues=True)
    watch.measure(7, time_0=range(4, 8), time_1=range(2, 9))
    watch.notify()
    github.deleted.add(1)
    github.login = "another-account"
    assert watch.events() == []
    watch.measure(12, time_0=range(4, 8), time_1=range(2, 9))
    assert watch.events() == ["github fixed"]
    assert [issue["state"] for issue in github.issues] == ["open", "closed"]


def test_a_marker_that_someone_else_wrote_counts_for_nothing(watch, github):
    watch.configure(github_issues=True)
    watch.measure(7, time_0=LATER)
    watch.notify()
    watch.lose_record()
    github.issues[0]["user"]["login"] = "stranger"
    github.add_issue("Quoted", f"Someone said: {github.issues[0]['body']}", BOT)
    assert watch.events() == ["github opened"]


@pytest.mark.parametrize("status", [None, 502])
def test_a_post_that_arrived_without_an_answer_is_not_repeated(watch, github, status):
    watch.measure(7, time_0=LATER)
    github.fail("POST .*/issues$", status, applied=True)
    github.fail(HOOK, status, applied=True)
    assert len(watch.notify().failed) == 2
    assert watch.events() == []
    watch.blame(4)
    github.fail("POST .*/comments", status, applied=True)
    assert len(watch.notify().failed) == 1
    assert watch.events() == ["github culprit"]
    assert (len(github.issues), len(github.comments), len(github.messages)) == (1, 1, 2)


@pytest.mark.parametrize("channel", ["github", "webhook"])
def test_dying_between_sending_and_recording(watch, github, monkeypatch, channel):
    append = Ledger.append

    def die(ledger, name, outcome, notice):
        if outcome == "sent" and name.startswith(channel):
            raise KeyboardInterrupt
        append(ledger, name, outcome, notice)

    watch.measure(7, time_0=LATER)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "append", die)
        watch.notify()
    with next(watch.toy.results.glob("notified/*.jsonl")).open("a") as record:
        record.write('{"format":1,"chan')
    watch.notify()
    assert len(github.issues) == len(github.messages) == 1


def test_what_failed_is_sent_by_the_next_run_and_only_that(watch, github):
    watch.measure(7, time_0=LATER)
    github.fail(HOOK, 500, body="rollup_error")
    assert "500 (rollup_error)" in watch.notify().failed[0]["error"]
    assert watch.events() == ["webhook opened"]
    watch.measure(11, time_0=range(4, 8))
    github.fail("PATCH", 403, body={"message": "Resource not accessible by integration"})
    assert "issues: write" in watch.notify().failed[0]["error"]
    assert watch.events() == ["github fixed"]
    assert (len(github.comments), len(github.messages)) == (1, 2)


def test_a_record_from_a_newer_stepwatch_stops_all_sending(watch, github):
    watch.measure(7, time_0=LATER)
    (watch.toy.results / "notified").mkdir()
    (watch.toy.results / "notified" / "a.jsonl").write_text('{"format": 2}\n')
    assert "Upgrade stepwatch" in watch.notify().failed[0]["error"]
    assert not github.requests


def test_users_text_stays_text_everywhere(watch, github, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))

    def cost(name, commit, _):
        return 2 if name == "time_0" and commit >= 4 else 1

    write_nights(watch.toy.results, 7, cost, lambda night: 1, prefix=HOSTILE)
    watch.notify()
    watch.blame(4, HOSTILE + "\n# @team" + "x" * 100_000, HOSTILE + "time_0")
    assert len(watch.notify(remarks=[HOSTILE]).sent) == 2
    for text in (github.issues[0]["body"], github.comments[0]["body"], summary.read_text()):
        assert_harmless(text)
    assert not set(github.issues[0]["title"]) & set("@#<`")
    for text in github.messages:
        assert "&lt;!channel&gt;" in text and "@team" not in text and len(text) <= 4000
        assert "<!" not in text and "<img" not in text and text.count("`") % 2 == 0


@pytest.mark.parametrize("room", [10, 600, 1024 * 1024])
def test_the_job_summary_keeps_within_what_others_left(watch, monkeypatch, tmp_path, room):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))
    summary.write_text("x" * (1024 * 1024 - room))
    watch.measure(7, time_0=LATER)
    watch.notify(send=False, remarks=["Shard 2/3 is missing."])
    text = summary.read_text()
    assert summary.stat().st_size <= 1024 * 1024
    assert ("Shard 2/3" in text and "1 open regression" in text) == (room > 10)
    assert ("left out" in text, "To reproduce" in text) == (room == 600, room > 600)


def test_the_command_serves_listed_projects_and_keeps_secrets_out(watch, github):
    toy = watch.toy
    watch.measure(7, time_0=LATER)
    watch.config.rename(toy.folder / "inner.json")
    ours = {"projects": {"inner": "inner.json"}, "notify": {"github_issues": True, "webhook": True}}
    toy.configure(project="root", results_dir="none", stepwatch=ours)
    assert len(toy.json("notify", "--dry-run")["sent"]) == 2
    assert not github.requests and not (toy.results / "notified").exists()

    github.fail(HOOK, 404, body={"message": f"No {github.url}{HOOK} for {TOKEN}"})
    done = toy.stepwatch("notify", "--json", status=3)
    report = json.loads(done.stdout)
    assert [each["url"] for each in report["sent"]] == [github.issues[0]["html_url"]]
    assert "Check STEPWATCH_WEBHOOK_URL" in report["failed"][0]["error"]
    assert "--project inner" in github.issues[0]["body"]
    stored = "".join(path.read_text() for path in toy.results.glob("notified/*"))
    assert stored and not [s for s in (TOKEN, HOOK) if s in done.stdout + done.stderr + stored]
