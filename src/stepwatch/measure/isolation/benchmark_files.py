"""Which of the user's files are the benchmark itself, and which others it names."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from stepwatch.config.locating import clone_around
from stepwatch.config.packaging_files import PACKAGING_FILES, text_of
from stepwatch.config.suite import TEST_FOLDER, SuiteSources
from stepwatch.sources.git.checkout import Checkout

# These decide how pytest runs the tests, and what it calls them.
_PYTEST_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
    *PACKAGING_FILES,
)
_TEST_FILE = re.compile(r"(test|bench).*\.py|.*_(test|bench\w*)\.py|conftest\.py")
_REACHES_UP = re.compile(r"""\.\.[/"']|\b(parents?|dirname|pardir)\b""")
_GOES_UP = re.compile(r"\b(cd|pushd) +\.\.")
_SHELL_WORD = r"""[^/"'\s;&|<>()=]+"""
_LONGEST_TEXT = 1 << 20


class BenchmarkFiles:
    def __init__(self, suite: SuiteSources) -> None:
        self._suite = suite
        self.workplace = suite.workplace
        self.top = clone_around(suite.workplace) or suite.workplace
        """The clone that the user works in, or else their folder."""
        self._tests = [Path(each.partition("::")[0]) for each in suite.tests]

    @cached_property
    def own(self) -> set[str]:
        """The files and folders that every revision takes from the work tree, or lacks with it."""
        paths = [*self._suite.scripts.values()]
        for test in self._tests:
            paths += self._code_of(test)
            above = (each for each in (test, *test.parents) if each.is_relative_to(self.top))
            paths += (folder / name for folder in above for name in _PYTEST_FILES)
        paths += (each for each in self._suite.other_files if each.name == "conftest.py")
        return set(map(str, paths))

    @cached_property
    def folders(self) -> list[str]:
        """Where the benchmark looks for what lies beside it."""
        files = (*self._suite.scripts.values(), *self._tests)
        beside = (each if each.is_dir() else each.parent for each in files)
        outside = (each for each in beside if not each.is_relative_to(self.top))
        return [*dict.fromkeys(map(str, (self.top, *outside)))]

    def names(self, name: str) -> bool:
        """Whether the benchmark's text has all the words of a file's name."""
        return self._words.issuperset(re.findall(r"\w+", name))

    def names_above(self, name: str) -> bool:
        """Whether the benchmark, or the project's files, may look for it above the project."""
        return name in self._names_above or any(fnmatchcase(name, x) for x in self._patterns_above)

    @cached_property
    def _names_above(self) -> set[str]:
        in_project = Checkout(self.top).ask("grep", "-hoIE", r"""\.\./[^/"' ]+(/[^/"' ]+)?""")
        text = f"{self._text if _REACHES_UP.search(self._text) else ''}\n{in_project}"
        words = re.findall(_SHELL_WORD, self._text) if _GOES_UP.search(self._text) else []
        return {*re.split(r"""[/"'\n]""", text), *re.findall(f"(?<=/){_SHELL_WORD}", text), *words}

    @cached_property
    def _patterns_above(self) -> set[str]:
        """Such as `../*.csv`, or `../part{i}` with a field that is filled in later."""
        text = re.sub(r"\$?\{\w*\}|\$\w+", "*", self._text)
        found = re.findall(rf"(?<=\.\./){_SHELL_WORD}", text)
        return {each for each in found if re.search(r"\w", each)}

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", self._text))

    @cached_property
    def _text(self) -> str:
        """With that of the files which it names, such as a command's script or a config."""
        text = self._suite.text
        places = {str(self.workplace), *self.folders}
        names = {*re.findall(r"[\w./-]+", text), *(f"{x}.py" for x in self._suite.imports())}
        files = {os.path.join(place, x) for place in places for x in names if "." in x}
        small = (x for x in files if os.path.isfile(x) and os.path.getsize(x) < _LONGEST_TEXT)
        return "\n".join([text, *(text_of(Path(x)) for x in small if os.access(x, os.R_OK))])

    def _code_of(self, test: Path) -> Iterator[Path]:
        """The folder of tests that a path lies in. Among the project's code, only its tests."""
        inside = (x for x in (*reversed(test.parents), test) if self.top in x.parents)
        if folder := next((x for x in inside if TEST_FOLDER.fullmatch(x.name)), None):
            yield folder
        elif test.is_file() or not (test == self.top or _holds_a_project(test)):
            yield test
        else:
            for each in test.iterdir():
                is_entered = each.is_dir() and not (each.is_symlink() or each.name[0] == ".")
                if is_entered and any(_TEST_FILE.fullmatch(x.name) for x in each.rglob("*.py")):
                    yield from self._code_of(each)
                elif _TEST_FILE.fullmatch(each.name):
                    yield each


def _holds_a_project(folder: Path) -> bool:
    signs = (*PACKAGING_FILES, "pyvenv.cfg", "__init__.py", "*/__init__.py")
    return any(next(folder.glob(each), None) for each in signs)
