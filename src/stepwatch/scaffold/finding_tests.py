"""Where a project keeps its pytest benchmarks, and its ordinary tests."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from stepwatch.config.packaging_files import text_of

_TEST_FILE = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$")
_PYTEST_BENCHMARK = re.compile(r"def test\w*\([^)]*\b(codspeed_)?benchmark\b|mark\.benchmark\b")
_NOT_OF_THE_CODE = re.compile(r"\..*|docs?|examples?|bench(es|marks?)|third_party|vendor(ed)?")
_MOST_FOLDERS = 4


class PlacesOfTests(NamedTuple):
    benchmarks: list[Path]
    """The folders that hold them, or their files where other tests lie beside them."""
    ordinary: list[Path]


def find_tests(root: Path, files: Sequence[str]) -> PlacesOfTests:
    """`files` and the result are relative to `root`."""
    tests = {Path(each) for each in files if _TEST_FILE.search(each)}
    benchmarks = {each for each in tests if _PYTEST_BENCHMARK.search(text_of(root / each))}
    mixed = {folder for file in tests - benchmarks for folder in file.parents} | {Path()}
    places = {file if file.parent in mixed else file.parent for file in benchmarks}
    ordinary = (x for x in tests - benchmarks if not _NOT_OF_THE_CODE.fullmatch(x.parts[0]))
    folders = _highest({_folder_of(each) for each in ordinary})
    if len(folders) > _MOST_FOLDERS:
        folders = _highest({Path(*each.parts[:1]) for each in folders})
    return PlacesOfTests(_highest(places), folders)


def _folder_of(test: Path) -> Path:
    return next((x for x in reversed(test.parents) if x.name.startswith("test")), test.parent)


def _highest(places: Collection[Path]) -> list[Path]:
    return sorted(each for each in places if {*places}.isdisjoint(each.parents))
