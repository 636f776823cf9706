"""The packages that scripts ask for themselves: in a header (PEP 723), or by `%pip install`."""

import logging
import re
import shlex
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ValidationError

from stepwatch.config.packaging_files import (
    parse_requirement,
    read_metadata,
    requirement_lines,
    strict,
    text_of,
)
from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.errors import UsageError

log = logging.getLogger(__name__)

_HEADER = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$")
_TAKES_A_VALUE = re.compile(
    r"-[cfit]|--(constraint|find-links|(extra-)?index(-url)?|no-binary|only-binary|prefix|python"
    r"|progress-bar|root-user-action|target|timeout|trusted-host|upgrade-strategy)"
)
_PLACE = re.compile(r"((?:[\w+]+://|[./~]).*?)(\[[\w, .-]*\])?")


class _Source(BaseModel):
    git: str = ""
    url: str = ""
    path: str = ""
    rev: str = ""
    tag: str = ""
    branch: str = ""
    subdirectory: str = ""

    def address(self, folder: Path) -> str:
        if self.path:
            return (folder / self.path).resolve().as_uri()
        at, part = self.rev or self.tag or self.branch, self.subdirectory
        address = f"git+{self.git}" + f"@{at}" * bool(at) if self.git else self.url
        return address and address + f"#subdirectory={part}" * bool(part)


class _Uv(BaseModel):
    sources: dict[str, _Source | list[object]] = {}


class _Tools(BaseModel):
    uv: _Uv = _Uv()


class _Header(BaseModel):
    dependencies: list[str] = []
    tool: _Tools = _Tools()


@dataclass
class InlineRequirements:
    lines: dict[str, str] = field(default_factory=dict)
    """By name. The project is never among them: it comes from the revision."""
    extras: set[str] = field(default_factory=set)
    """Those that are asked of the project."""


def inline_requirements(project: Project) -> InlineRequirements:
    suite, found = SuiteSources.of(project), InlineRequirements()
    own = _names_of(project) if suite.scripts else ()
    for line in dict.fromkeys(x for path in suite.scripts.values() for x in _asked(path, suite)):
        asked = _parsed(line)
        name = canonicalize_name(asked.name) if asked else line
        if asked and name in own:
            found.extras |= asked.extras
        else:
            # Two lines may name one package, as for two versions of Python.
            found.lines[line if name in found.lines or _PLACE.fullmatch(line) else name] = line
    if suite.notebooks and "IPython" in suite.imports():
        found.lines.setdefault("ipython", "ipython")
    return found


def _names_of(project: Project) -> Collection[str]:
    settings = project.settings
    names = settings.project, settings.stepwatch.releases.package
    return {canonicalize_name(x) for x in (*names, read_metadata(project.work_tree).name) if x}


def _asked(script: Path, suite: SuiteSources) -> Iterator[str]:
    for code in suite.code_in(script):
        if found := _HEADER.search(code):
            yield from _of_header(found[1], script)
    for words in suite.notebooks[script].installs if script in suite.notebooks else ():
        yield from _of_pip(words, script.parent)


def _of_header(comment: str, script: Path) -> Iterator[str]:
    try:
        header = _Header.model_validate(tomllib.loads(re.sub(r"(?m)^# ?", "", comment)))
        asked = [Requirement(strict(line)) for line in header.dependencies]
    except (tomllib.TOMLDecodeError, ValidationError, InvalidRequirement) as error:
        reason = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}"
        raise UsageError(
            f"The `# /// script` block of {script} is not valid. Correct it: {reason}"
        ) from None
    sources: Mapping[str, object] = {
        canonicalize_name(name): source for name, source in header.tool.uv.sources.items()
    }
    for each in asked:
        source = sources.get(canonicalize_name(each.name))
        if isinstance(source, _Source) and (address := source.address(script.parent)):
            each.url, each.specifier = address, Requirement(each.name).specifier
        yield str(each)


def _of_pip(words: Sequence[str], folder: Path, read: tuple[Path, ...] = ()) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        if word in ("-r", "--requirement"):
            yield from _of_file((folder / next(remaining, "")).resolve(), read)
        elif _TAKES_A_VALUE.fullmatch(word):
            next(remaining, None)
        elif place := _PLACE.fullmatch(word):
            yield from _of_place(place[1], place[2] or "", folder)
        elif _parsed(word):
            yield word
        elif not word.startswith("-"):
            log.warning("`pip install %s` names no package. Add what it means with --with.", word)


def _of_file(path: Path, read: tuple[Path, ...]) -> Iterator[str]:
    """One that the notebook has yet to download or write is taken for empty."""
    for line in requirement_lines(text_of(path)) if path not in read else ():
        words = shlex.split(line) if line.startswith("-") else [line]
        yield from _of_pip(words, path.parent, (*read, path))


def _of_place(place: str, extras: str, folder: Path) -> Iterator[str]:
    """A path or an address. A folder that the notebook has yet to clone is left out."""
    if "://" in place:
        yield place + extras
    elif (path := (folder / Path(place).expanduser()).resolve()).is_file():
        yield path.as_uri()
    elif name := read_metadata(path).name:
        yield f"{name}{extras} @ {path.as_uri()}"


def _parsed(line: str) -> Requirement | None:
    """An address has the name that pip would find there, as far as the address shows it."""
    if found := _PLACE.fullmatch(line):
        parts = urlsplit(found[1])
        repository = re.split(r"@|/archive/|/zipball|/tarball", parts.path)[0].rstrip("/")
        name = re.sub(r"\.git$|-\d.*\.(whl|zip|tar\.gz)$", "", repository.rpartition("/")[2])
        line = parse_qs(parts.fragment).get("egg", [name])[0] + (found[2] or "")
    return parse_requirement(line)
