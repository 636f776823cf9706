"""Where the user's pip and uv look for packages. Our uv reads none of this by itself."""

import ast
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from stepwatch.errors import UsageError
from stepwatch.masking import masked
from stepwatch.sources.commands import inherited_variables
from stepwatch.sources.environments.uv_settings import read_uv_indexes


@dataclass(frozen=True)
class PipSettings:
    index_url: str | None = None
    """None for pip's default."""
    extra_index_urls: tuple[str, ...] = ()
    no_index: bool = False
    find_links: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    trusted_hosts: tuple[str, ...] = ()
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    index_strategy: str | None = None
    """uv's, if its settings name more indexes. By default a private one hides its names' twins."""

    @property
    def has_own_index(self) -> bool:
        """Whoever has set one does not want others asked."""
        return bool(self.no_index or self.index_url)


def read_pip_settings() -> PipSettings:
    """Ask pip for its settings. That takes 0.4 s of CPU, so do it only if an index is needed."""
    listed = _ask_pip()
    values = {
        key.removeprefix(section): value
        for section in ("global.", "install.", ":env:.")  # Later ones win, as in pip.
        for key, value in listed.items()
        if key.startswith(section) and value
    }

    def locations(key: str) -> tuple[str, ...]:
        return tuple(_absolute(item) for item in values.get(key, "").split())

    def file(key: str) -> str | None:
        return _absolute(values[key]) if values.get(key) else None

    uv = read_uv_indexes()
    return PipSettings(
        index_url=file("index-url") or next(iter(uv.defaults), None),
        extra_index_urls=(*uv.extras, *locations("extra-index-url")),
        no_index=values.get("no-index", "").lower() in {"1", "true", "yes", "on", "y", "t"},
        find_links=(*locations("find-links"), *uv.links),
        constraints=locations("constraint"),
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
        cert=file("cert") or os.environ.get("REQUESTS_CA_BUNDLE"),
        client_cert=file("client-cert"),
        proxy=values.get("proxy"),
        index_strategy=(uv.strategy or "first-index") if uv.extras else None,
    )


def _ask_pip() -> dict[str, str]:
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    # Each of these settings would hide some of the others, or add to the list.
    whole_list = {f"PIP_{name}": "0" for name in ("QUIET", "VERBOSE", "USER", "GLOBAL", "SITE")}
    variables = inherited_variables() | whole_list
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        reason = masked((done.stderr or done.stdout).strip())
        raise UsageError(f"pip cannot read its own settings. Correct them: {reason}")
    listed = (line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    return {key: ast.literal_eval(value) for key, value in listed}


def _absolute(location: str) -> str:
    return location if "://" in location else str(Path(location).expanduser().absolute())
