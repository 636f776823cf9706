"""Recognise a full disk or a network failure in a tool's output or in a benchmark's failure."""

import re

from stepwatch.errors import CannotMeasureError
from stepwatch.model.records import Failure

NETWORK_CURE = "Check the network, and the index, proxy and certificate in `pip config list`."

_FULL_DISK = re.compile(r"(?m)^.*(?:No space left on device|Disk quota exceeded).*")
_UV_OFFLINE = re.compile(
    r"error sending request|dns error|Request failed after|invalid peer certificate"
    r"|HTTP status server error|operation timed out|Network is unreachable"
    r"|429 Too Many Requests|401 Unauthorized"
)
# pip only warns of the connection, and then says that there is no such package.
_PIP_OFFLINE = re.compile(
    r"Retry\(total=0.*connection broken by (.*)(?s:.*)No matching distribution"
    r"|(HTTPS?ConnectionPool\(.*(?:Max retries exceeded|Read timed out))"
)
_GIT_OFFLINE = re.compile(
    r"fatal: unable to access (?!.*returned error: 4(?!08|29)).*|error: RPC failed.*|.*early EOF"
    r"|ssh: (?:Could not resolve hostname|connect to host).*|fatal: unable to (?:connect|look up).*"
    r"|.*Permission denied \(publickey.*|Host key verification failed"
)
_CARGO_OFFLINE = re.compile(r"Could not resolve host: [\w.-]+")
_LAST_WORDS = 600
_IN_PYTHON = re.compile(
    r"Connection(Refused|Reset|Aborted)?Error|Connect(Error|Timeout)|ReadTimeout|gaierror|URLError"
    r"|Max retries exceeded|Connection (refused|reset)|Could(n't| not) (connect|resolve host)"
    r"|(Network is|Host is) unreachable|No route to host|Temporary failure in name resolution"
    r"|(HTTP Error|status) (429|50[234])|(429|50[234]) (Client|Server) Error"
    r"|Input/output error|Stale file handle|Read-only file system"
)


def may_be_the_machines(failure: Failure) -> bool:
    """Whether it speaks of the disk or the network. Only a partner can show whose fault that is."""
    text = f"{failure.message}\n{failure.output[-_LAST_WORDS:]}"
    return bool(_FULL_DISK.search(text) or _IN_PYTHON.search(text))


def blame_the_machine(output: str) -> None:
    """Raise CannotMeasureError for a disk or network error, which is no revision's failure."""
    if found := _FULL_DISK.search(output):
        raise CannotMeasureError(f"The disk is full ({found[0].strip()}). Free some space.")
    if found := _GIT_OFFLINE.search(output):
        raise CannotMeasureError(f"git cannot fetch ({found[0]}). Check the network.")
    if found := _CARGO_OFFLINE.search(output):
        raise CannotMeasureError(f"The build cannot download ({found[0]}). Check the network.")
    if found := _PIP_OFFLINE.search(output):
        reason = found[1] or found[2]
    elif _UV_OFFLINE.search(output):
        reason = _first_and_last(output)
    else:
        return
    raise CannotMeasureError(f"Cannot reach the package index ({reason}). {NETWORK_CURE}")


def _first_and_last(output: str) -> str:
    errors = re.findall(r"^\s*(?:error|cause|Caused by): (.*)", output, re.MULTILINE)
    fetched = [error for error in errors if "://" in error]
    last_line = output.strip().rpartition("\n")[2].strip()
    return "; ".join(dict.fromkeys(fetched[:1] + errors[-1:])) or last_line
