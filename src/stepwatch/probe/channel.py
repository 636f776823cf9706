"""JSON lines over a Unix socket, and over files for processes that may die at any moment."""

from __future__ import annotations

import array
import json
import os
import socket
from typing import Any, Dict

Message = Dict[str, Any]


class Channel:
    """A socket of JSON lines. The other end sends one request at a time, so reads never overlap."""

    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        # A daemon that kept it open would hide this process's death from the other end.
        os.register_at_fork(after_in_child=self.socket.close)
        self.descriptors = array.array("i")

    def receive(self) -> Message | None:
        """The next request, or None once the controlling process has gone."""
        data = b""
        while not data.endswith(b"\n"):
            try:
                chunk, attached, _, _ = self.socket.recvmsg(65536, socket.CMSG_SPACE(4))
            except ConnectionError:
                return None
            if not chunk:
                return None
            for _, _, descriptor in attached:
                self.descriptors.frombytes(descriptor)
            data += chunk
        message: Message = json.loads(data)
        return message

    def send(self, message: Message) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")


def write_message(path: str, message: Message) -> None:
    with open(path + ".part", "w", encoding="utf-8") as file:
        json.dump(message, file)
    os.replace(path + ".part", path)


def read_message(path: str) -> Message:
    """What was left at `path`, or an empty message."""
    try:
        with open(path, encoding="utf-8") as file:
            message: Message = json.load(file)
    except FileNotFoundError:
        return {}
    return message
