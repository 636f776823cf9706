"""HTTP for one service: slow enough for its limits, and within a bounded time."""

import logging
import time
from collections.abc import Mapping
from urllib.parse import urljoin, urlsplit

import requests
from urllib3.exceptions import MaxRetryError

from stepwatch._version import __version__
from stepwatch.errors import CannotMeasureError
from stepwatch.masking import masked
from stepwatch.report.formats.gfm import one_line

log = logging.getLogger(__name__)

PATIENCE = 300.0
"""The seconds that one run spends on one service, asking and waiting."""
TIMEOUT = 30.0

_ATTEMPTS = 4
_REDIRECTS = 3
_BETWEEN_WRITES = 1.0
_PAUSE_AFTER_RATE_LIMIT = 60.0
_PAUSE_AFTER_UNCERTAIN_WRITE = 5.0
"""Time for a write to take effect, before anyone looks whether it did."""


class DeliveryError(CannotMeasureError):
    def __init__(self, message: str, *, code: int = 0, may_have_arrived: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.may_have_arrived = may_have_arrived


class HttpClient:
    """A client with retries. Its errors omit addresses and library messages, which can leak."""

    def __init__(
        self, service: str, home: str, headers: Mapping[str, str], cures: Mapping[int, str]
    ) -> None:
        self._service, self._home, self._cures = service, home, cures
        self._headers = {"User-Agent": f"stepwatch/{__version__}", **headers}
        self._left = PATIENCE
        self._pause = 0.0
        self._has_written = False
        self._given_up: str | None = None

    def send(
        self, method: str, url: str, body: object = None, *, reads: bool = False
    ) -> requests.Response:
        """Send with retries. A POST is retried only if it surely had no effect, or only `reads`."""
        reads = reads or method == "GET"
        repeatable = reads or method != "POST"
        if self._given_up:
            raise DeliveryError(self._given_up)
        if not reads:
            self._pause = max(self._pause, _BETWEEN_WRITES * self._has_written)
            self._has_written = True
        problem = f"{self._service} has used up its time or its rate limit."
        for attempt in range(_ATTEMPTS):
            if not self._wait():
                break
            try:
                response = self._follow(method, url, body)
            except (requests.RequestException, ValueError) as error:
                problem = f"{self._service} did not answer ({type(error).__name__})."
                unsent = any(isinstance(each, MaxRetryError) for each in error.args)
                if not (repeatable or unsent):
                    self._pause = _PAUSE_AFTER_UNCERTAIN_WRITE
                    raise DeliveryError(problem, may_have_arrived=True) from None
                self._pause = 2.0**attempt
                continue
            code, self._pause = response.status_code, _pause_asked(response)
            if code < 300:
                return response
            problem = self._refusal(response)
            if _is_limited(response):
                self._pause = self._pause or _PAUSE_AFTER_RATE_LIMIT * 2**attempt
            elif code >= 500 and repeatable:
                self._pause = self._pause or 2.0**attempt
            else:
                self._pause = self._pause or _PAUSE_AFTER_UNCERTAIN_WRITE * (code >= 500)
                # A gateway does not know what the server behind it has done.
                raise DeliveryError(problem, code=code, may_have_arrived=code in (502, 504))
        self._given_up = f"{problem} Try again later."
        raise DeliveryError(self._given_up)

    def _wait(self) -> bool:
        if self._pause >= self._left:
            return False
        if self._pause > _BETWEEN_WRITES:
            log.info("Waiting %.0f s for %s", self._pause, self._service)
        time.sleep(self._pause)
        self._left -= self._pause
        self._pause = 0.0
        return True

    def _follow(self, method: str, url: str, body: object) -> requests.Response:
        started = time.monotonic()
        try:
            for _ in range(_REDIRECTS + 1):
                if urlsplit(url)[:2] != urlsplit(self._home)[:2]:
                    raise DeliveryError(f"{self._service} pointed to another host. Not following.")
                response = requests.request(
                    method,
                    url,
                    json=body,
                    auth=self._add_headers,
                    timeout=TIMEOUT,
                    allow_redirects=False,
                )
                if response.status_code not in (301, 302, 307, 308) or not response.is_redirect:
                    break
                url = urljoin(url, response.headers["location"])
            return response
        finally:
            self._left -= time.monotonic() - started

    def _add_headers(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Add the headers. Passed as `auth`, or a ~/.netrc would replace the token."""
        request.headers.update(self._headers)
        return request

    def _refusal(self, response: requests.Response) -> str:
        try:
            said = str(response.json()["message"])
        except (ValueError, LookupError, TypeError):
            # An error page may repeat the address. Slack answers with one word.
            said = response.text if response.text.isidentifier() else ""
        said = one_line(masked(said), 200)
        cure = "" if _is_limited(response) else self._cures.get(response.status_code, "")
        reason = f" ({said})" if said else ""
        return f"{self._service} answered {response.status_code}{reason}. {cure}".rstrip()


def _is_limited(response: requests.Response) -> bool:
    hinted = _pause_asked(response) > 0 or "rate limit" in response.text.lower()
    return response.status_code == 429 or (response.status_code == 403 and hinted)


def _pause_asked(response: requests.Response) -> float:
    headers = response.headers
    if (seconds := headers.get("retry-after", "")).isdecimal():
        return max(float(seconds), _BETWEEN_WRITES)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time.time(), 0) + 1
    return 0.0
