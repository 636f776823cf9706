"""What a project's packaging files say. Nothing of the project is run."""

import ast
import configparser
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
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
    """Those of its extras and dependency groups."""
    entry_points: dict[str, dict[str, str]]
    """By group and name."""
    script_files: tuple[str, ...]
    text: str
    """What the packaging files say to a build. Empty if they describe none."""


def read_metadata(folder: Path) -> Metadata:
    return parse_metadata({name: text_of(folder / name) for name in METADATA_FILES}, str(folder))


def text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""


def strict(requirement: str) -> str:
    """Old metadata has `>=1.7.*`, which today's rules refuse."""
    return re.sub(r"([<>]=?\s*[\d.]*\d)\.\*", r"\1", requirement)


def parse_metadata(files: Mapping[str, str], place: str) -> Metadata:
    texts = [files.get(name, "") for name in PACKAGING_FILES]
    try:
        pyproject = tomllib.loads(texts[0])
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{place}/pyproject.toml is not valid: {error}. Correct it.") from None
    project, tool = pyproject.get("project", {}), pyproject.get("tool", {})
    setup_cfg = _sections(texts[1])
    setup: dict[str | None, Any] = {
        "name": setup_cfg.get("metadata", {}).get("name"),
        "version": re.sub(r"^(attr|file):.*", "", setup_cfg.get("metadata", {}).get("version", "")),
        "entry_points": setup_cfg.get("options.entry_points"),
        "install_requires": setup_cfg.get("options", {}).get("install_requires", ""),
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
        _optional(pyproject, setup),
        _groups(setup) | _entry_points(pyproject, "\n".join(texts[1:])),
        tuple(tool.get("setuptools", {}).get("script-files") or setup.get("scripts") or ()),
        repr(tables).replace("\\n", " ") + texts[2] if can_be_built else "",
    )


def _for_a_build(tables: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in tables.items() if not _NO_PART_OF_A_BUILD.match(name)}


def _requirements(lines: str | Sequence[str] | None) -> tuple[Requirement, ...] | None:
    """None if a line is more than a package's name, versions and marker."""
    if lines is None:
        return None
    listed = lines.splitlines() if isinstance(lines, str) else lines
    bare = (re.sub(r"(^|\s)#.*", "", line).strip() for line in listed)
    try:
        parsed = [Requirement(strict(line)) for line in bare if line]
    except InvalidRequirement:
        return None
    return None if any(each.url for each in parsed) else tuple(parsed)


def _sections(setup_cfg: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        parser.read_string(setup_cfg)
    return {name: dict(parser[name]) for name in parser.sections()}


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


def _optional(pyproject: Mapping[str, Any], setup: Mapping[Any, Any]) -> tuple[Requirement, ...]:
    groups: Iterable[Any] = (
        *pyproject.get("project", {}).get("optional-dependencies", {}).values(),
        *pyproject.get("dependency-groups", {}).values(),
        *(setup.get("extras_require") or {}).values(),
    )
    lines = (line for group in groups for line in group if isinstance(line, str))
    return tuple(each for line in lines for each in _requirements([line]) or ())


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
