"""The secrets that this user has: in variables, and in the files that tools log in from."""

import base64
import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from stepwatch.masking.shapes import is_distinctive, is_secret, is_secret_name, secret_spans

_LARGEST_FILE = 100_000
_SHORTEST_LINE = 16
_SETTING = re.compile(
    r"""([\w-]+)["']?[ \t]*[:=][ \t]*["']?([^\s"']+)|\b(password)\s+"?([^\s"=:][^\s"]*)"""
)
# An address may hold these beside a secret or in its place, and ordinary text holds them too.
_NAME_OR_DATE = re.compile(r"[a-z][a-z._-]{,14}|[\dTZ:-]+")
_TOKEN_FILES = ("{HF_HOME}/token", "~/.huggingface/token")
_LOGIN_FILES = (
    *("{NETRC}", "{HF_HOME}/stored_tokens", "~/.git-credentials", "~/.pypirc", "~/.condarc"),
    *("{PIP_CONFIG_FILE}", "{XDG_CONFIG_HOME}/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"),
    *("/etc/xdg/pip/pip.conf", "~/Library/Application Support/pip/pip.conf", "{prefix}/pip.conf"),
    *("{UV_CONFIG_FILE}", "{XDG_CONFIG_HOME}/uv/uv.toml", "uv.toml", ".env"),
    *("{AWS_SHARED_CREDENTIALS_FILE}", "{XDG_CONFIG_HOME}/gh/hosts.yml"),
)


def secrets_in(text: str) -> Iterator[str]:
    """Those that show by their look. A login yields its password, and its form in a header."""
    for start, end in secret_spans(text):
        shown = text[start:end]
        user, colon, password = shown.partition(":")
        if colon and text.startswith("@", end):
            yield user if password in ("", "x-oauth-basic") else password
            yield base64.b64encode(unquote(shown).encode(errors="replace")).decode()
        elif not _NAME_OR_DATE.fullmatch(shown):
            yield shown


def secrets_of(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        yield from secrets_in(value)
        if is_secret(name, value.strip()):
            yield value.strip()
            yield from (x for x in value.split() if "\n" in value and len(x) >= _SHORTEST_LINE)


def secrets_in_files(variables: Mapping[str, str]) -> Iterator[str]:
    """A variable such as HF_TOKEN_PATH names a file that holds one."""
    places = {
        "NETRC": "~/.netrc",
        "HF_HOME": f"{variables.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface",
        "XDG_CONFIG_HOME": "~/.config",
        "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
        **dict.fromkeys(("PIP_CONFIG_FILE", "UV_CONFIG_FILE"), ""),
        **{name: value for name, value in variables.items() if value},
        "prefix": sys.prefix,
    }
    named = [v for k, v in variables.items() if is_secret_name(re.sub("_(FILE|PATH)$", "", k))]
    for file in (*named, *(each.format_map(places) for each in _TOKEN_FILES)):
        words = (text := _read(file)).split()
        yield from words if len(words) == 1 else _in_settings(text)
    for file in _LOGIN_FILES:
        yield from _in_settings(_read(file.format_map(places)))


def spellings_of(secret: str) -> set[str]:
    """As it is, and as an address, JSON or a `repr` would write it."""
    secret = secret.encode(errors="replace").decode()
    plain = {secret, unquote(secret)}
    writers = (quote, quote_plus, lambda x: json.dumps(x)[1:-1], lambda x: repr(x)[1:-1])
    written = {write(each) for each in plain for write in writers} | {quote(secret, safe="")}
    return plain | written if is_distinctive(secret) else set()


def _in_settings(text: str) -> Iterator[str]:
    yield from secrets_in(text)
    for found in _SETTING.finditer(text):
        yield from secrets_of({found[1] or found[3]: found[2] or found[4]})


def _read(file: str) -> str:
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(file).expanduser()
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            content = path.read_bytes()
            is_wide = content[:2] in (b"\xff\xfe", b"\xfe\xff")
            return content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    return ""
