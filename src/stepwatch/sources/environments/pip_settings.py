"""Where the user's pip looks for packages. uv reads none of this by itself."""

import ast
import configparser
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from stepwatch.errors import UsageError
from stepwatch.sources.commands import inherited_variables, without_credentials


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


def read_pip_settings() -> PipSettings:
    try:
        # Starting pip takes as long as all the rest of a small run.
        listed = _read_as_on_linux() if sys.platform == "linux" else _ask_pip()
    except (OSError, ValueError, configparser.Error):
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

    uv_index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    return PipSettings(
        index_url=file("index-url") or uv_index,
        extra_index_urls=locations("extra-index-url"),
        no_index=values.get("no-index", "").lower() in {"1", "true", "yes", "on", "y", "t"},
        find_links=locations("find-links"),
        constraints=locations("constraint"),
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
        cert=file("cert") or os.environ.get("REQUESTS_CA_BUNDLE"),
        client_cert=file("client-cert"),
        proxy=values.get("proxy"),
    )


def _read_as_on_linux() -> dict[str, str]:
    """What `pip config list` would say, by the rules in pip's manual."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    shared = os.environ.get("XDG_CONFIG_DIRS", "").strip() or "/etc/xdg"
    own = os.environ.get("XDG_CONFIG_HOME", "").strip() or "~/.config"
    folders = [*(f"{each}/pip" for each in shared.split(os.pathsep)), "/etc"]
    if not os.path.exists(named):
        folders += ["~/.pip", f"{own}/pip"]
    files = [*(os.path.expanduser(f"{each}/pip.conf") for each in (*folders, sys.prefix)), named]
    sections = []
    for file in files if named != os.devnull else ():
        parser = configparser.RawConfigParser()
        parser.read(file)
        sections += [(name, parser.items(name)) for name in parser.sections()]
    variables = [(k[4:], value) for k, value in os.environ.items() if k.startswith("PIP_")]
    return {
        f"{section}.{key.lower().replace('_', '-').removeprefix('--')}": value
        for section, items in (*sections, (":env:", variables))
        for key, value in items
    }


def _ask_pip() -> dict[str, str]:
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    done = subprocess.run(command, env=inherited_variables(), capture_output=True, text=True)
    if done.returncode:
        reason = without_credentials((done.stderr or done.stdout).strip())
        raise UsageError(f"pip cannot read its own settings. Correct them: {reason}")
    listed = (line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    return {key: ast.literal_eval(value) for key, value in listed}


def _absolute(location: str) -> str:
    return location if "://" in location else str(Path(location).expanduser().absolute())
