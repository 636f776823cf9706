"""The trusted job's comment, from a report that nobody vouches for."""

import json

import pytest
from support.github import BOT
from support.notifying import HOSTILE, assert_harmless, github  # noqa: F401

from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.jobs.comment import comment

# ruff: noqa: F811

HEAD = "a" * 40
ROW = {"benchmark": "suite.time_work", "verdict": "slower", "ratio": 1.3, "interval": [1.2, 1.4]}
REPORT = {"format": 1, "verdict": "slower", "before": "b" * 40, "after": HEAD, "rows": [ROW]}


@pytest.fixture
def post(github, toy, tmp_path, monkeypatch):
    """Comments as the job does that a fork's run on pull request 7 has started."""
    github.add_pull(5, "someone-else", "main", HEAD)
    head = github.add_pull(7, "fork", "main", HEAD)["head"]
    run = {"head_sha": HEAD, "head_branch": "main", "head_repository": head["repo"]}
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"workflow_run": run | {"pull_requests": []}}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(event))
    toy.variables["GITHUB_EVENT_PATH"] = str(event)

    def post(number=None, project=None, **keys):
        (tmp_path / "report.json").write_text(json.dumps(REPORT | keys))
        return comment(tmp_path / "report.json", number, project)["action"]

    return post


def test_a_real_comparison_reaches_the_pull_request_of_the_event(toy, github, post):
    report = toy.json("compare", toy.commit(100), toy.commit(130), "--explain", status=1)
    (toy.folder / "report.json").write_text(json.dumps(report | {"pull_request": 5}))
    assert toy.json("comment", "report.json")["pull_request"] == 7
    (posted,) = github.comments
    assert posted["on"] == 7 and "is slower than" in posted["body"]
    assert "| `suite.time_work` | **30 % slower" in posted["body"]
    assert "`100 ms → 130 ms` | `calls " in posted["body"]
    assert "Why `suite.time_work` changed" in posted["body"]


def test_a_change_of_growth_has_a_row_of_its_own(github, post):
    growth = ROW | {"metric": "growth", "exponents": [1, 2], "levels": [1, 2]}
    post(rows=[growth, ROW | {"verdict": "same", "params": {"n": "100"}}])
    body = github.comments[0]["body"]
    assert "1 slower, 1 the same" in body
    assert "| `suite.time_work` | **growth n^1.0 → n^2.0** |" in body


def test_more_memory_is_not_called_slower(github, post):
    post(rows=[ROW | {"benchmark": "suite.peakmem_work"}])
    body = github.comments[0]["body"]
    assert "is worse than" in body and "1 worse" in body and "slower" not in body


def test_our_one_comment_is_updated_in_place(github, post):
    github.add_comment(7, "<!-- stepwatch compare --> Forged", "stranger")
    for _ in range(130):
        github.add_comment(7, "Quoting <!-- stepwatch compare -->", BOT)
    assert [post(), post(), post(verdict="same")] == ["created", "unchanged", "updated"]
    assert len(github.comments) == 132 and "is level with" in github.comments[-1]["body"]
    assert post(project="other") == "created"


def test_a_report_of_an_older_push_is_dropped(github, post):
    github.pulls[1]["head"]["sha"] = "c" * 40
    assert post() == "outdated" and not github.writes()
    assert post(7) == "created"


def test_the_event_of_a_pull_request_serves_too(github, post, tmp_path):
    (tmp_path / "event.json").write_text(json.dumps({"pull_request": github.pulls[0]}))
    assert post() == "created" and github.comments[0]["on"] == 5
    github.pulls[0]["head"]["sha"] = "c" * 40
    assert post() == "outdated"
    (tmp_path / "event.json").write_text("{}")
    with pytest.raises(UsageError, match="--pr N"):
        post()


@pytest.mark.parametrize("applied", [True, False])
def test_a_post_with_no_answer_ends_in_one_comment(github, post, applied):
    github.fail("POST .*/comments", applied=applied)
    assert post() == "created" and len(github.comments) == 1


def test_a_lasting_failure_is_an_error(github, post):
    github.fail("POST .*/comments", 500, times=9)
    with pytest.raises(CannotMeasureError, match="500"):
        post()


def test_a_hostile_report_stays_text_and_fits(github, post):
    text = f"{HOSTILE}\n\n{HOSTILE} \\| 😀" * 3
    suspect = {"function": text, "file": text, "calls_before": 1, "calls_after": 2, "seconds": 1}
    row = ROW | {"benchmark": text, "params": {"a": text}, "env": text, "levels": [-1e308, 0]}
    rows = [
        row | {"failure": {"cause": "exception", "message": text}, "explanation": [suspect]},
        row | {"metric": text},
        row | {"ratio": 1e-320, "interval": [0, None]},
        row | {"ratio": 0.5, "interval": [-1, 1e308], "verdict": "same"},
    ]
    for copies in (1, 300):
        post(before=text, after=text, notes=[text], rows=rows * copies)
        assert_harmless(body := github.comments[0]["body"])
    assert 30_000 < len(body) <= 65_536 and " more." in body and "left out" in body


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        json.dumps(REPORT | {"format": 2}),
        json.dumps(REPORT | {"verdict": "##[error]injected"}),
        json.dumps(REPORT | {"rows": [ROW | {"ratio": "injected"}]}),
        '{"x": ' + "[" * 200_000,
        json.dumps(REPORT) + " " * 9_000_000,
    ],
    ids=range(7),
)
def test_a_bad_report_is_refused_and_not_quoted(github, tmp_path, content):
    (path := tmp_path / "report.json").write_text(content)
    with pytest.raises(UsageError, match=r"report\.json") as refusal:
        comment(path, 7, None)
    assert "injected" not in str(refusal.value) and not github.requests


def test_a_link_is_not_followed(github, post, tmp_path):
    post()
    (tmp_path / "link.json").symlink_to(tmp_path / "report.json")
    with pytest.raises(UsageError, match="no plain file"):
        comment(tmp_path / "link.json", 7, None)
