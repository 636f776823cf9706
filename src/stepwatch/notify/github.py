"""As much of GitHub's API as issues and comments need."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
import requests

from stepwatch.errors import UsageError
from stepwatch.notify.http import DeliveryError, HttpClient
from stepwatch.report.formats.gfm import is_web

_T = TypeVar("_T")

BODY_LIMIT = 65_536

_CURES = {
    401: "Check GITHUB_TOKEN.",
    403: "Give the token `issues: write`, or `pull-requests: write` for a comment.",
    404: "Check GITHUB_REPOSITORY, and that the token may see it.",
    410: "Check that the repository has issues turned on.",
}


class Account(msgspec.Struct):
    login: str


class Post(msgspec.Struct):
    """An issue or a comment."""

    id: int
    html_url: str
    user: Account | None = None
    body: str | None = None


class _Viewer(msgspec.Struct):
    viewer: Account


class _Answer(msgspec.Struct):
    data: _Viewer


def repository_name() -> str:
    name = os.environ.get("GITHUB_REPOSITORY", "")
    if not re.fullmatch(r"[\w-]+/[\w.-]+", name):
        raise UsageError("GITHUB_REPOSITORY names no repository. Set it to OWNER/NAME.")
    return name


class GitHub:
    """A client for one repository. Paths are relative to it."""

    def __init__(self) -> None:
        token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN", "")).strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise UsageError("GITHUB_TOKEN holds no token. Set it to one that may write issues.")
        self._api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        if not is_web(self._api):
            raise UsageError("GITHUB_API_URL is no web address. Begin it with https://.")
        self._root = f"{self._api}/repos/{repository_name()}"
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        self._client = HttpClient("GitHub", self._api, headers, _CURES)

    @cached_property
    def login(self) -> str:
        """The token's login, by GraphQL, as /user refuses the tokens of workflows and apps."""
        url = f"{self._api.removesuffix('/v3')}/graphql"
        response = self._client.send("POST", url, {"query": "{ viewer { login } }"}, reads=True)
        return _decoded(response, _Answer).data.viewer.login

    def is_ours(self, post: Post) -> bool:
        return post.user is not None and post.user.login == self.login

    def ask(self, method: str, path: str, answer: type[_T], body: object = None) -> _T:
        return _decoded(self._client.send(method, f"{self._root}/{path}", body), answer)

    def listed(self, path: str, item: type[_T], **query: str) -> Iterator[_T]:
        url: str | None = f"{self._root}/{path}?{urlencode(query | {'per_page': '100'})}"
        while url:
            response = self._client.send("GET", url)
            yield from _decoded(response, list[item])  # type: ignore[valid-type]
            url = response.links.get("next", {}).get("url")

    def find_comment(self, number: int, marker: str) -> Post | None:
        """Our own comment that starts with `marker`. Anyone else could write a marker too."""
        comments = self.listed(f"issues/{number}/comments", Post)
        marked = (each for each in comments if (each.body or "").startswith(marker))
        return next(filter(self.is_ours, marked), None)

    def add_comment(self, number: int, body: str) -> Post:
        return self.ask("POST", f"issues/{number}/comments", Post, {"body": body})


def _decoded(response: requests.Response, shape: type[_T]) -> _T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except ValueError:
        raise DeliveryError("The answer is not GitHub's. Check GITHUB_API_URL.") from None
