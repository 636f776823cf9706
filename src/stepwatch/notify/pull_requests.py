"""Find a pull request from the event that started this job, and keep one comment on it."""

import os
from pathlib import Path
from typing import Literal

import msgspec

from stepwatch.errors import UsageError
from stepwatch.notify.github import Account, GitHub, Post
from stepwatch.notify.http import DeliveryError

_ATTEMPTS = 3

Action = Literal["created", "updated", "unchanged"]


class _Repository(msgspec.Struct):
    id: int
    owner: Account


class _Head(msgspec.Struct):
    sha: str
    repo: _Repository | None = None


class Pull(msgspec.Struct):
    number: int
    head: _Head


class _Run(msgspec.Struct):
    head_sha: str
    head_branch: str
    head_repository: _Repository


class _Event(msgspec.Struct):
    workflow_run: _Run | None = None
    pull_request: Pull | None = None


def pull_of_event(github: GitHub) -> Pull | None:
    """The event's pull request. None if none is still at the commit that was measured."""
    event = _read_event()
    if event.pull_request:
        pull = github.ask("GET", f"pulls/{event.pull_request.number}", Pull)
        return pull if pull.head.sha == event.pull_request.head.sha else None
    if not (run := event.workflow_run):
        raise UsageError("The event is no workflow_run or pull_request. Pass --pr N.")
    # The event's own list of pull requests is empty for a fork.
    fork = run.head_repository
    pulls = [
        pull
        for pull in github.listed(
            "pulls", Pull, state="open", head=f"{fork.owner.login}:{run.head_branch}"
        )
        if pull.head.sha == run.head_sha and pull.head.repo and pull.head.repo.id == fork.id
    ]
    if len(pulls) > 1:
        numbers = " and ".join(str(pull.number) for pull in pulls)
        raise UsageError(f"Pull requests {numbers} share that branch. Choose one with --pr N.")
    return pulls[0] if pulls else None


def keep_comment(github: GitHub, number: int, marker: str, text: str) -> tuple[Action, Post]:
    body = f"{marker}\n\n{text}".rstrip()
    attempts_left = _ATTEMPTS
    while not (comment := github.find_comment(number, marker)):
        try:
            return "created", github.add_comment(number, body)
        except DeliveryError as error:
            # No later run makes up for this one, so look whether it arrived, and try again.
            passing = error.may_have_arrived or error.code >= 500
            if not (passing and (attempts_left := attempts_left - 1)):
                raise
    if comment.body == body:
        return "unchanged" if attempts_left == _ATTEMPTS else "created", comment
    return "updated", github.ask("PATCH", f"issues/comments/{comment.id}", Post, {"body": body})


def _read_event() -> _Event:
    if not (path := os.environ.get("GITHUB_EVENT_PATH")):
        raise UsageError("GITHUB_EVENT_PATH is not set, so no pull request is known. Pass --pr N.")
    try:
        return msgspec.json.decode(Path(path).read_bytes(), type=_Event)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the event in {path} ({error}). Pass --pr N.") from None
