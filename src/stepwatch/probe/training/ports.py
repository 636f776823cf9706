"""Give a distributed script other ports than it asks for, so that two revisions can run at once."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
from typing import Any


def use_private_ports(folder: str) -> None:
    """Ranks meet through torch's TCPStore, whichever way their port was chosen."""
    store = getattr(sys.modules.get("torch.distributed"), "TCPStore", None)
    if store is None:
        return
    connect = store.__init__

    def connect_privately(self: Any, *arguments: Any, **named: Any) -> None:
        named = {**dict(zip(("host_name", "port"), arguments)), **named}
        host, port = named.pop("host_name"), named.pop("port")
        is_bound = not port or named.get("master_listen_fd") is not None
        own = port if is_bound else _stand_in(folder, port, _free_port())
        connect(self, host, own, *arguments[2:], **named)
        _stand_in(folder, self.port, self.port)  # It may now tell others where it really listens.

    store.__init__ = connect_privately


def _stand_in(folder: str, port: int, proposed: int) -> int:
    """The first process to ask decides for all."""
    link = os.path.join(folder, f"port-{port}")
    with contextlib.suppress(FileExistsError):
        os.symlink(str(proposed), link)
    return int(os.readlink(link))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
