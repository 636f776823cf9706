"""Go to the revision's checkout. The other end is `measure/isolation/private_checkout.py`."""

from __future__ import annotations

import json
import os

from ..channel import Message


def enter(revision: Message, state: str = "") -> None:
    """Undo all that was written, or all since `state` was kept, and go to the user's folder."""
    _ask(revision, "reset", state)
    os.chdir(revision["checkout"]["cwd"])
    os.environ["PWD"] = os.environ["OLDPWD"] = revision["checkout"]["cwd"]


def keep(revision: Message, state: str) -> None:
    """Keep what imports have written, since a round that is forked from them relies on it."""
    _ask(revision, "keep", state)


def _ask(revision: Message, action: str, state: str) -> None:
    requests, name = revision["checkout"]["requests"], os.urandom(6).hex()
    os.mkfifo(path := f"{requests}-{name}")
    reply, request = os.open(path, os.O_RDWR), os.open(requests, os.O_WRONLY)
    try:
        os.write(request, json.dumps([name, action, state]).encode() + b"\n")
        if os.read(reply, 1) != b"y":
            raise OSError("the checkout could not be reset")
    finally:
        os.close(reply)
        os.close(request)
        os.remove(path)
