"""Requirement lines. They stay text for uv, which accepts the loose versions of old releases."""

import email
import re
from collections.abc import Collection, Iterable

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from stepwatch.sources.environments.interpreters import Interpreter


def requires_dist(metadata: bytes) -> tuple[str, ...]:
    return tuple(sorted(email.message_from_bytes(metadata).get_all("Requires-Dist", [])))


def package_in(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line.strip())[0])


def extras_in(line: str) -> set[str]:
    found = re.match(r"\s*[\w.-]+\s*\[(.*?)\]", line)
    return set(re.findall(r"[\w.-]+", found[1])) if found else set()


def extras_named(line: str) -> set[str]:
    """The extras of its own project that a line belongs to."""
    return set(re.findall(r"\bextra *== *.([\w.-]+)", _split(line)[1]))


def without_marker(line: str) -> str:
    return _split(line)[0]


def applies(line: str, python: Interpreter, extras: Collection[str] = ()) -> bool:
    """Whether its marker holds for this Python, with no extra or with one of these."""
    if not (marker := _split(line)[1]):
        return True
    version = python.lock.python
    facts = {"python_version": python.minor_version, "python_full_version": version}
    try:
        return any(Marker(marker).evaluate(facts | {"extra": extra}) for extra in ("", *extras))
    except InvalidMarker:
        return "extra" not in marker


def needed(lines: Iterable[str], python: Interpreter, extras: Collection[str] = ()) -> list[str]:
    """The lines to install with these extras. uv evaluates the markers that name none."""
    return [
        without_marker(line) if _names_an_extra(line) else line
        for line in lines
        if not _names_an_extra(line) or applies(line, python, extras)
    ]


def _names_an_extra(line: str) -> bool:
    return "extra" in _split(line)[1]


def _split(line: str) -> tuple[str, str]:
    # An address may hold a semicolon, so its marker follows a space.
    requirement, *marker = re.split(r"\s;" if "://" in line else ";", line, maxsplit=1)
    return requirement.strip(), "".join(marker).strip()
