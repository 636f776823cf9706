"""What a project's packaging files say. Nothing of the project is run."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from stepwatch.errors import UsageError

PACKAGING_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
METADATA_FILES = (*PACKAGING_FILES, "requirements.txt")

_ENTRY_POINT = re.compile(r"""(?m)(?:^|["'])\s*([\w.-]+) *= *([\w.]+:[\w.]+)""")
_NO_PART_OF_A_BUILD = re.compile(
    r"(tool:)?(bandit|black|codespell|coverage|flake8|isort|mypy|pycodestyle|pydocstyle|pylint"
    r"|pyright|pytest|ruff|towncrier|tox|ty|typos)\b"
)


@dataclass(frozen=True)
class Metadata:
    name: str | None
    version: str | None
    requirements: tuple[Requirement, ...] | None
    """None if only a build can tell."""
    optional: tuple[Requirement, ...]
    """Those of its extras and dependency groups, with those of Poetry, uv, PDM and Hatch."""
    entry_points: dict[str, dict[str, str]]
    """By group and name."""
    script_files: tuple[str, ...]
    computed: frozenset[str]
    """The keywords of `setup()` whose values only a run can tell. "**" stands for any."""
    text: str
    """What the packaging files say to a build. Empty if they describe none."""


def read_metadata(folder: Path) -> Metadata:
    return parse_metadata({name: text_of(folder / name) for name in METADATA_FILES}, str(folder))


def text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""


def strict(requirement: str) -> str:
    """Old metadata has `>=1.7.*`, which today's rules refuse."""
    return re.sub(r"([<>]=?\s*[\d.]*\d)\.\*", r"\1", requirement)


def requirement_lines(text: str) -> list[str]:
    """The lines of a requirements file, each whole, and without comments and hashes."""
    whole = re.sub(r"(?m)(^|[ \t])#.*", "", text).replace("\\\n", " ").splitlines()
    return [*filter(None, (re.sub(r"\s--hash.*", "", line).strip() for line in whole))]


def parse_requirement(line: str) -> Requirement | None:
    """None for an option, a path and whatever else names no package."""
    try:
        return Requirement(strict(line))
    except InvalidRequirement:
        return None


def requirements_in(texts: Iterable[str]) -> Iterator[Requirement]:
    """Yield those that an index can meet."""
    parsed = (parse_requirement(line) for text in texts for line in requirement_lines(text))
    return (each for each in parsed if each and not each.url)


def ini_sections(text: str, delimiters: str = "=:") -> dict[str, dict[str, str]]:
    """As much as is valid. Names keep their case."""
    parser = configparser.ConfigParser(delimiters=delimiters, interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def table(within: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    """Empty where a key is missing."""
    for key in keys:
        within = within.get(key, {})
    return within


def parse_metadata(files: Mapping[str, str], place: str) -> Metadata:
    texts = [files.get(name, "") for name in PACKAGING_FILES]
    try:
        pyproject = tomllib.loads(texts[0])
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{place}/pyproject.toml is not valid: {error}. Correct it.") from None
    project, tool = pyproject.get("project", {}), pyproject.get("tool", {})
    setup_cfg = ini_sections(texts[1])
    about = {key.lower(): text for key, text in table(setup_cfg, "metadata").items()}
    setup: dict[str | None, Any] = {
        "name": about.get("name"),
        "version": re.sub(r"^(attr|file):.*", "", about.get("version", "")),
        "entry_points": setup_cfg.get("options.entry_points", {}),
        "install_requires": table(setup_cfg, "options").get("install_requires", ""),
        "extras_require": setup_cfg.get("options.extras_require", {}),
    }
    setup |= _setup_py(texts[2])
    poetry = tool.get("poetry", {})
    name = project.get("name") or poetry.get("name") or setup.get("name")
    # Poetry wants a version even where a plugin computes it, and is then given zeros.
    version = project.get("version") or setup["version"] or poetry.get("version", "")
    can_be_built = bool(name or texts[2] or "build-system" in pyproject)
    lines = setup["install_requires"]
    if project:
        dynamic = "dependencies" in project.get("dynamic", ())
        lines = None if dynamic else project.get("dependencies", [])
    elif {"poetry", "flit"} & tool.keys() or "pbr" in setup or None in setup:
        lines = None
    elif not can_be_built:
        lines = files.get("requirements.txt", "")
    tables = (pyproject.get("build-system"), project, *map(_for_a_build, (tool, setup_cfg)))
    return Metadata(
        name,
        version if str(version).strip("0.") else None,
        _requirements(lines),
        tuple(requirements_in(_optional(pyproject, setup))),
        _groups(setup) | _entry_points(pyproject, "\n".join(texts[1:])),
        tuple(tool.get("setuptools", {}).get("script-files") or setup.get("scripts") or ()),
        frozenset(key or "**" for key, value in setup.items() if value is None),
        repr(tables).replace("\\n", " ") + texts[2] if can_be_built else "",
    )


def _for_a_build(tables: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in tables.items() if not _NO_PART_OF_A_BUILD.match(name)}


def _requirements(lines: str | Sequence[str] | None) -> tuple[Requirement, ...] | None:
    """None if a line is more than a package's name, versions and marker."""
    if lines is None:
        return None
    listed = requirement_lines(lines if isinstance(lines, str) else "\n".join(lines))
    parsed = tuple(requirements_in(listed))
    return parsed if len(parsed) == len(listed) else None


def _setup_py(text: str) -> dict[str | None, Any]:
    """The keywords of `setup()`. One that is computed has the value None, and `**` the key None."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:
        return {None: None}
    keywords: dict[str | None, Any] = {}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] == "setup":
            for keyword in call.keywords:
                keywords[keyword.arg] = None
                with suppress(ValueError, TypeError):
                    keywords[keyword.arg] = ast.literal_eval(keyword.value)
    return keywords


def _optional(pyproject: Mapping[str, Any], setup: Mapping[Any, Any]) -> Iterator[str]:
    """Yield the lines of the extras and groups, also of those that are one tool's."""
    tool = table(pyproject, "tool")
    poetry, hatch = table(tool, "poetry"), table(tool, "hatch", "envs").values()
    of_poetry = (table(each, "dependencies") for each in table(poetry, "group").values())
    groups: Iterable[Any] = (
        *table(pyproject, "project", "optional-dependencies").values(),
        *table(pyproject, "dependency-groups").values(),
        *(setup["extras_require"] or {}).values(),
        *map(_from_an_index, (table(poetry, "dev-dependencies"), *of_poetry)),
        table(tool, "uv").get("dev-dependencies", []),
        *table(tool, "pdm", "dev-dependencies").values(),
        *(each.get(key, []) for each in hatch for key in ("dependencies", "extra-dependencies")),
    )
    for group in groups:
        yield from [group] if isinstance(group, str) else (x for x in group if isinstance(x, str))


def _from_an_index(group: Mapping[str, Any]) -> list[str]:
    """The names in one of Poetry's groups that have no source of their own."""
    return [
        name
        for name, x in group.items()
        if isinstance(x, str) or ("version" in x and "source" not in x)
    ]


def _groups(setup: Mapping[Any, Any]) -> dict[str, dict[str, str]]:
    """The entry points that setuptools is given in so many words."""
    groups = setup["entry_points"] if isinstance(setup["entry_points"], dict) else {}
    texts = {name: x if isinstance(x, str) else "\n".join(x) for name, x in groups.items()}
    return {name: dict(re.findall(r"(\S+) *= *(\S+)", text)) for name, text in texts.items()}


def _entry_points(pyproject: Mapping[str, Any], older_files: str) -> dict[str, dict[str, str]]:
    """setup.py often builds its entry points in variables, so its text is searched."""
    older = _ENTRY_POINT.findall(older_files) if "console_scripts" in older_files else []
    tool, project = pyproject.get("tool", {}), pyproject.get("project", {})
    named = dict(older) | tool.get("poetry", {}).get("scripts", {}) | project.get("scripts", {})
    scripts = {name: target for name, target in named.items() if ":" in str(target)}
    return {**project.get("entry-points", {}), "console_scripts": scripts}
