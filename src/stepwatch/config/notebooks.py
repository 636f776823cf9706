"""A Jupyter notebook as plain Python, cell by cell. Every line keeps its number.

IPython's own syntax becomes calls of `__notebook__`, which is `probe/suites/notebooks.py`.
"""

import getopt
import json
import re
import shlex
import textwrap
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from pydantic import BaseModel, ValidationError

from stepwatch.errors import UsageError

_ESCAPE = re.compile(r"(\s*)([\w.,\[\]() ]+=\s*)?(!!?|%(?=[A-Za-z]))(.*)")
_HELP = re.compile(r"(\s*)(\?\??[\w.%*]*|[\w.%*]+\?\??)\s*")
_BARE_MAGIC = re.compile(r"(pip|conda|cd|ls|pwd)( +[^\s=(].*)?|matplotlib \w+")
_INSTALLER = re.compile(
    r"\s*(?:sudo )?(?:\S+ -m )?(?:uv )?(pip[\d.]*|uv|conda|mamba|micromamba|apt|apt-get|brew)"
    r"(?: +-\S+)* +(install|add|uninstall|remove|update|upgrade)\b(.*)"
)
_OPTIONS = re.compile(r"(?:-(?:[nrplsTDvif] *[\w.]+|[qotc]+|-[\w-]+)(?:\s+|$))*")
_AROUND_CODE = {"time", "prun", "lprun", "mprun", "memit", "capture", "snakeviz", "pyinstrument"}
_FOR_THE_READER = {
    *("aimport", "autoreload", "autosave", "clear", "colors", "config", "history", "html", "HTML"),
    *("javascript", "js", "latex", "load_ext", "lsmagic", "markdown", "matplotlib", "pdb", "pinfo"),
    *("precision", "reload_ext", "reset", "svg", "tensorboard", "watermark", "who", "whos"),
    "xmode",
}
_PROGRAMS = {"cat", "conda", "cp", "ls", "mamba", "mkdir", "mv", "pip", "pwd", "rm", "rmdir", "uv"}
_IN_THE_PROBE = {"cd", "env", "run", "set_env"}
_SHELLS = {"bash", "sh"}


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str] = ""
    metadata: dict[str, object] = {}


class _Kernel(BaseModel):
    language: str = "python"


class _About(BaseModel):
    kernelspec: _Kernel = _Kernel()


class _File(BaseModel):
    cells: list[_Cell]
    metadata: _About = _About()


@dataclass
class Notebook:
    cells: dict[int, str] = field(default_factory=dict)
    """The code, by the cell's place among all cells, from 1."""
    installs: list[list[str]] = field(default_factory=list)
    """The words after each `pip install`. No round runs them: its environment is shared."""


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_notebook(path: Path) -> Notebook:
    try:
        file = _File.model_validate(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        reason = "it has no list of cells" if isinstance(error, ValidationError) else error
        raise UsageError(
            f"{path} is no notebook of format 4 ({reason}). Open it in Jupyter, and save it again."
        ) from None
    if not (language := file.metadata.kernelspec.language).lower().startswith("python"):
        raise UsageError(f"{path} is a notebook in {language}. Time it with --command.")
    notebook = Notebook()
    for number, cell in enumerate(file.cells, 1):
        text = re.sub(r"\r\n?", "\n", "".join(cell.source))
        is_skipped = "skip-execution" in str(cell.metadata.get("tags"))
        if cell.cell_type == "code" and text.strip() and not is_skipped:
            try:
                notebook.cells[number] = _Translator(notebook.installs).cell(text)
            except (ValueError, getopt.GetoptError) as error:
                raise UsageError(
                    f"{path}, cell {number}: {error}. "
                    "Write it as Python, or give the cell the tag skip-execution."
                ) from None
    if not notebook.cells:
        raise UsageError(f"{path} has no code to run. Name another notebook.")
    return notebook


@dataclass
class _Translator:
    installs: list[list[str]]

    def cell(self, text: str) -> str:
        if re.match(r"\s*[ \t]\S", text):
            text = textwrap.dedent(text)
        if _BARE_MAGIC.fullmatch(text.strip()):
            text = f"%{text.strip()}"
        if found := re.match(r"((?:\s*#.*\n)*\s*)%%(\w+)(.*)\n?", text):
            return found[1] + self._cell_magic(found[2], found[3].strip(), text[found.end() :])
        done: list[str] = []
        lines = iter(text.split("\n"))
        for line in lines:
            escape, asks = _ESCAPE.fullmatch(line), _HELP.fullmatch(line)
            if escape and _begins_a_statement(done):
                indent, target, sign, rest = escape.groups("")
                more = 0
                while rest.endswith("\\"):
                    rest, more = f"{rest[:-1]} {next(lines, '')}", more + 1
                code = self._magic(rest) if sign == "%" else self._shell(rest, bool(target))
                done += [indent + target + code, *[""] * more]
            else:
                done.append(f"{asks[1]}pass" if asks and _begins_a_statement(done) else line)
        return "\n".join(done)

    def _magic(self, line: str) -> str:
        name, rest = (*line.split(maxsplit=1), "")[:2]
        if name == "timeit":
            options, statement = _with_options(rest)
            return _timeit(options, statement, "")
        if name in _AROUND_CODE:
            return self.cell(_with_options(rest)[1]) or "None"
        if name in _PROGRAMS:
            return self._shell(line, False)
        if name in _IN_THE_PROBE:
            return f"__notebook__.{name.removeprefix('set_')}({rest.strip()!r}, globals())"
        if name in _FOR_THE_READER or name.endswith("?"):
            return "None"
        raise ValueError(f"%{name} works only in IPython")

    def _cell_magic(self, name: str, line: str, body: str) -> str:
        if name == "timeit":
            options, setup = _with_options(line)
            return _timeit(options, self.cell(body), setup)
        if name == "capture" and (into := _with_options(line)[1]):
            return f"{into} = __notebook__.Captured()\n{self.cell(body)}"
        if name in _AROUND_CODE:
            return f"\n{self.cell(body)}"
        if name in ("writefile", "file"):
            return f"__notebook__.write({line!r}, {body!r})"
        if name in _SHELLS:
            lines = map(self._without_installing, body.replace("\\\n", " ").split("\n"))
            name, line, body = "script", f"{name} {line}", "\n".join(lines)
        if name == "script":
            return f"__notebook__.feed({line!r}, {body!r})"
        if name in _FOR_THE_READER:
            return ""
        raise ValueError(f"%%{name} works only in IPython")

    def _shell(self, line: str, captures: bool) -> str:
        if (line := self._without_installing(line)) == ":":
            return "None"
        return f"__notebook__.shell({line!r}, {{**globals(), **locals()}}, {captures})"

    def _without_installing(self, line: str) -> str:
        """The command line, with the shell's `:` in place of each command that installs."""
        parts = re.split(r"(&&|\|\||;(?=(?:[^'\"]|'[^']*'|\"[^\"]*\")*$))", line)
        for i, part in enumerate(parts):
            if found := _INSTALLER.fullmatch(part):
                parts[i] = ":"
                if found[1].startswith(("pip", "uv")) and found[2] in ("install", "add"):
                    words = shlex.split(found[3])
                    own = takewhile(lambda word: not re.match(r"[\d&]?>|[|#]", word), words)
                    self.installs.append([*own])
        return "".join(parts)


def _begins_a_statement(before: list[str]) -> bool:
    """False inside brackets or a string, and after a backslash."""
    lines: Iterator[str] = (f"{line}\n" for line in before)
    try:
        list(tokenize.generate_tokens(lines.__next__))
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def _with_options(line: str) -> tuple[list[str], str]:
    """A magic's leading options, and the code after them."""
    found = _OPTIONS.match(line)
    assert found
    return found[0].split(), line[found.end() :].strip()


def _timeit(options: list[str], statement: str, setup: str) -> str:
    given = dict(getopt.getopt(options, "n:r:p:v:qotc")[0])
    timer = f"{statement!r}, {setup!r}, {{**globals(), **locals()}}"
    if number := int(given.get("-n", 0)):
        return f"__notebook__.repeat({timer}, {int(given.get('-r', 7))}, {number})"
    return f"__notebook__.autorange({timer})"
