"""The benchmarks that a project names: an asv suite, scripts, command lines and pytest tests."""

import ast
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from stepwatch.config.notebooks import Notebook, is_notebook, read_notebook
from stepwatch.config.packaging_files import text_of
from stepwatch.config.project import Project
from stepwatch.config.settings import script_and_arguments
from stepwatch.errors import UsageError
from stepwatch.model.records import digest

TEST_FOLDER = re.compile(r"tests?|testing|bench(es|marks?)?|perf(ormance)?")


@dataclass(frozen=True)
class SuiteSources:
    folders: list[Path]
    """The asv suite's own, then the others that it takes files from. Empty without one."""
    scripts: dict[str, Path]
    """By the name that their rows begin with."""
    arguments: dict[str, list[str]]
    """Each script's, by the same name."""
    commands: list[str]
    tests: list[str]
    """Absolute paths, which may go on with `::` and a test's name."""
    ordinary_tests: tuple[str, ...]
    """Those of them that hold no benchmarks, but tests to choose from."""
    workplace: Path
    """The folder whose files the scripts, commands and tests find around them."""

    @classmethod
    def of(cls, project: Project) -> Self:
        ours = project.settings.stepwatch
        scripts: dict[str, Path] = {}
        arguments: dict[str, list[str]] = {}
        for file, words in map(script_and_arguments, ours.script):
            path = project.path(file)
            name = re.sub(r"\W", "_", path.stem)
            if scripts.get(name) == path and arguments[name] != words:
                name += f"_{digest(words)[:6]}"
            arguments[name] = words
            if scripts.setdefault(name, path) != path:
                raise UsageError(f"{scripts[name]} and {path} would share rows. Rename one.")
        parts = (each.partition("::") for each in ours.pytest)
        tests = [f"{project.path(path)}{colons}{name}" for path, colons, name in parts]
        ordinary = tuple(each for each in project.ordinary_tests if each not in tests)
        tests += ordinary
        has_asv_suite = (project.benchmark_dir / "__init__.py").is_file() and not project.given_in
        is_asv = has_asv_suite or not (scripts or tests or ours.command)
        folders = [project.benchmark_dir, *map(project.path, ours.suite_dirs)] if is_asv else []
        commands = list(dict.fromkeys(ours.command))
        workplace = project.given_in or project.folder
        return cls(folders, scripts, arguments, commands, tests, ordinary, workplace)

    def check(self) -> None:
        if self.folders and not (self.folders[0] / "__init__.py").is_file():
            raise UsageError(
                f"No asv suite in {self.folders[0]}: it has no __init__.py. "
                "Add an empty one, or correct `benchmark_dir`."
            )
        for folder in (each for each in self.folders if not each.is_dir()):
            raise UsageError(f"{folder} is not a folder. Correct `suite_dirs`.")
        for script in (each for each in self.scripts.values() if not each.is_file()):
            raise UsageError(
                f"The script {script} is no file. Correct its path, put its arguments "
                "after ` -- `, or use --command."
            )
        for path in (each for each in self._test_paths() if not each.exists()):
            raise UsageError(f"There are no tests at {path}. Correct the path.")
        self.notebooks  # noqa: B018  # Reading them says what is wrong with them.

    @cached_property
    def notebooks(self) -> dict[Path, Notebook]:
        found = (path for path in self.scripts.values() if is_notebook(path) and path.is_file())
        return {path: read_notebook(path) for path in found}

    def code_in(self, file: Path) -> list[str]:
        """A Python file's text, or each cell of a notebook."""
        return [*self.notebooks[file].cells.values()] if file in self.notebooks else [text_of(file)]

    def script_details(self) -> dict[str, dict[str, object]]:
        """What the probe needs of each script besides its path."""
        cells = {path: [*each.cells.items()] for path, each in self.notebooks.items()}
        return {
            name: {"arguments": self.arguments[name], "cells": cells.get(path)}
            for name, path in self.scripts.items()
        }

    @cached_property
    def other_files(self) -> list[Path]:
        """The Python files of the scripts and tests, with each conftest.py above them."""
        files = list(self.scripts.values())
        for path in self._test_paths():
            above = (folder / "conftest.py" for folder in path.parents)
            files += [*filter(Path.is_file, (path, *above)), *sorted(path.rglob("*.py"))]
        return list(dict.fromkeys(files))

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in (*self._texts, *self.commands))

    @property
    def text(self) -> str:
        return "\n".join((*self._texts, *self.commands))

    def imports(self) -> set[str]:
        """The packages that the scripts and tests import, other than in a `try`."""
        texts = (text for file in self.other_files for text in self.code_in(file))
        return {name.partition(".")[0] for text in texts for name in _imported(text)}

    @cached_property
    def packages(self) -> dict[str, Path]:
        """The modules that are the user's and not the revision's, and the folder of each."""
        found = {folder.name: folder.parent for folder in self.folders[:1]}
        for file in set(self.other_files) - set(self.scripts.values()):
            line = [file.with_suffix("")]
            while (line[0].parent / "__init__.py").is_file():
                line.insert(0, line[0].parent)
            depth = next(
                (i for i, x in enumerate(line) if TEST_FOLDER.fullmatch(x.name)), len(line) - 1
            )
            if line[depth].name not in ("__init__", "conftest"):
                found[".".join(each.name for each in line[: depth + 1])] = line[depth].parent
        return found

    @cached_property
    def _texts(self) -> list[str]:
        in_folders = (file for folder in self.folders for file in folder.rglob("*.py"))
        code = (text for file in (*in_folders, *self.other_files) for text in self.code_in(file))
        return [*code, *map(shlex.join, self.arguments.values())]

    def _test_paths(self) -> list[Path]:
        return [Path(each.partition("::")[0]) for each in self.tests]


def _imported(text: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # Running it will say so.
        nodes: list[ast.AST] = [ast.parse(text)]
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module
            elif not (isinstance(node, ast.Try) and node.handlers):
                nodes += ast.iter_child_nodes(node)
