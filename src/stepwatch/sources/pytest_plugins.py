"""Which pytest, plugins and other packages a project's pytest benchmarks need.

A name comes from the project's own files or from the table here. None is derived from a module's,
a fixture's or a flag's, since a stranger may have published it.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from stepwatch.config.packaging_files import ini_sections, requirements_in, table, text_of
from stepwatch.config.suite import SuiteSources
from stepwatch.sources.extras import is_imported_as

_ASKED_FOR_BY = {
    "anyio": r"mark\.anyio|\banyio_(backend|mode)",
    "aspectlib": r"benchmark(\.weave|\.patch|_weave)\b",
    "pyfakefs": r"def \w+\([^)]*\bfs\b[,)]",
    "pytest-aiohttp": r"\baiohttp_(client|server)\b",
    "pytest-asyncio": r"mark\.asyncio|\basyncio[_-](mode|default_)",
    "pytest-benchmark": r"--benchmark-(only|skip|enable|disable|timer|columns|sort|warmup|m..-)"
    r"|\bbenchmark(\.stats|\.weave|\.patch|_weave)\b|benchmark\([^)]*\b(disable_gc|min_rounds)=",
    "pytest-codspeed": r"--codspeed|\bcodspeed_benchmark\b|mark\.benchmark\([^)]*\bmax_rounds=",
    "pytest-datadir": r"\b(shared|original|lazy)_datadir\b",
    "pytest-django": r"mark\.django_db|^DJANGO_SETTINGS_MODULE =|--ds\b",
    "pytest-env": r"^env = .*\w=\S",
    "pytest-httpserver": r"\bhttpserver\b[,)]",
    "pytest-httpx": r"\bhttpx_mock\b",
    "pytest-mock": r"\b(\w+_)?mocker\b",
    "pytest-playwright": r"\bbrowser_(name|context_args)\b|import .*\bPage\b",
    "pytest-postgresql": r"\bpostgresql(_proc)?\b[,)]",
    "pytest-qt": r"\b(qtbot|qapp)\b",
    "pytest-regressions": r"\b(data|file|num|dataframe|ndarrays)_regression\b",
    "pytest-trio": r"mark\.trio|^trio_mode =",
    "pytest-xdist": r"def \w+\([^)]*\b(worker_id|testrun_uid)\b|(import|from) xdist",
    "requests-mock": r"\brequests_mock\b",
    "respx": r"\brespx_mock\b",
    "syrupy": r"== snapshot\b",
}
"""Well-known plugins, and what in the tests or in pytest's settings shows that one is used."""
_TOO_COMMON_A_SIGN = {"pyfakefs", "pytest-playwright", "pytest-postgresql", "syrupy"}
"""These are installed only if the project also lists them."""
_IDLE = re.compile(
    r"pytest-(cov|xdist|timeout|randomly|random-order|rerunfailures|forked|testmon|memray"
    r"|profiling|runner|sugar|pretty|html|watch(er)?|mypy.*|flake8|ruff|black|pylint|isort"
    r"|github-actions.*|qt|playwright|postgresql)"
)
"""Listing these is not enough: they do nothing for a benchmark, or fail without their programs."""
_FLOORS = {"pytest": "7.4", "pytest-benchmark": "4", "pytest-codspeed": "2.2.1"}
_WITH_TEARDOWN = {"pytest-benchmark": "5.2"}
_NAMED_MODULES = re.compile(
    r"importorskip\(\s*['\"][\w.]+|pytest_plugins\b.*=\s*(?:[\[(][^\])]*|.*)|(?<!\S)-p ?[\w.]+"
)
_SETTINGS = {
    "pytest.toml": ("pytest",),
    ".pytest.toml": ("pytest",),
    "pytest.ini": ("pytest",),
    ".pytest.ini": ("pytest",),
    "pyproject.toml": ("tool", "pytest"),
    "tox.ini": ("pytest",),
    "setup.cfg": ("tool:pytest",),
}
"""Where pytest looks, in its order."""
_REQUIREMENTS_FILES = ("*requirements*.in", "*requirements*.txt", "requirements/*.txt")


def pytest_requirements(
    suite: SuiteSources, work_tree: Path, optional: Iterable[Requirement], own_name: str
) -> dict[str, str]:
    """Requirement lines by name. `optional` are those of the project's extras and groups."""
    paths = [Path(each.partition("::")[0]) for each in suite.tests]
    settings = [*map(_settings_for, paths)]
    words = " ".join(each.get("required_plugins", "") for each in settings).split()
    required = [*requirements_in(each.strip("\"'") for each in words)]
    listed = _by_name([*optional, *_listed_elsewhere(work_tree, paths), *required])
    lines = (f"{key} = {value}" for each in settings for key, value in each.items())
    text = "\n".join([*lines, *map(text_of, suite.other_files)])
    named = re.findall(r"\w+", " ".join(_NAMED_MODULES.findall(text)))
    modules = {str(canonicalize_name(each)) for each in (*suite.imports(), *named)}

    known = listed.keys() | (_ASKED_FOR_BY.keys() - _TOO_COMMON_A_SIGN)
    signs = {name: _ASKED_FOR_BY[name] for name in known & _ASKED_FOR_BY.keys()}
    names = {"pytest", *(x for x in known if any(is_imported_as(x, each) for each in modules))}
    names |= {name for name, sign in signs.items() if re.search(sign, text, re.MULTILINE)}
    names |= {x for x in listed if x.startswith("pytest-") and not _IDLE.fullmatch(x)}
    names |= {x for x in _by_name(required) if not _IDLE.fullmatch(x)}
    if "pytest-codspeed" not in names:
        names.add("pytest-benchmark")
    names -= {canonicalize_name(own_name), *(_from_elsewhere(work_tree) - _FLOORS.keys())}
    floors = _FLOORS | (_WITH_TEARDOWN if "pedantic(" in text and "teardown=" in text else {})
    return {name: _line(name, listed.get(name), floors.get(name)) for name in sorted(names)}


def _line(name: str, listed: Requirement | None, floor: str | None) -> str:
    """The tests are the work tree's, so its limits on pytest and the plugins hold.

    Those on other packages do not, as they may clash with what an older revision asks for.
    """
    limits = listed.specifier if listed and name.startswith("pytest") else SpecifierSet()
    if floor:
        edges = (floor, *(each.version.removesuffix(".*") for each in limits))
        limits &= f">={floor}"
        if not any(limits.filter([*edges, *(f"{each}.1" for each in edges if each[-1].isdigit())])):
            limits = SpecifierSet(f">={floor}")
    return f"{name}{limits}"


def _settings_for(path: Path) -> dict[str, str]:
    """The settings that pytest takes for these tests, with each value as text."""
    for folder in (path, *path.parents):
        for name, keys in _SETTINGS.items():
            if found := table(_read(folder / name), *keys):
                found = {**found, **found.get("ini_options", {})}
                return {
                    key: " ".join(map(str, value)) if isinstance(value, list) else str(value)
                    for key, value in found.items()
                }
    return {}


def _listed_elsewhere(work_tree: Path, paths: list[Path]) -> Iterator[Requirement]:
    """What tox and the requirements files list."""
    above = (x for path in paths for x in (path, *path.parents) if x.is_relative_to(work_tree))
    folders = dict.fromkeys((work_tree, *above))
    files = (
        x for folder in folders for each in _REQUIREMENTS_FILES for x in sorted(folder.glob(each))
    )
    of_tox = (each.get("deps", "") for each in _read(work_tree / "tox.ini").values())
    return requirements_in([*map(text_of, files), *of_tox])


def _from_elsewhere(work_tree: Path) -> set[str]:
    """The names that uv is told to find elsewhere. On the index they may be anyone's."""
    sources = table(_read(work_tree / "pyproject.toml"), "tool", "uv", "sources")
    return {*map(canonicalize_name, sources)}


def _by_name(requirements: Iterable[Requirement]) -> dict[str, Requirement]:
    """The first of each name that applies here."""
    found: dict[str, Requirement] = {}
    for each in requirements:
        if not each.marker or each.marker.evaluate({"extra": ""}):
            found.setdefault(canonicalize_name(each.name), each)
    return found


def _read(file: Path) -> Mapping[str, Any]:
    """Empty if it is not there or not valid. pytest says what is wrong with a file of its own."""
    with suppress(tomllib.TOMLDecodeError):
        return (tomllib.loads if file.suffix == ".toml" else ini_sections)(text_of(file))
    return {}
