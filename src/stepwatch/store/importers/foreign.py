"""Say what a file is that `import` does not read."""

import re
from collections.abc import Mapping
from typing import Any

READ = (
    "pytest-benchmark's JSON, pytest-codspeed's wall times, github-action-benchmark's data.js "
    "and the CSV of `stepwatch export`"
)

_UNPACK = "an archive. Unpack it, and import the folder"
_SPREADSHEET = "a spreadsheet. Save it as CSV in UTF-8"
_BY_BEGINNING = {
    rb"PK\x03\x04.*?(xl/workbook|opendocument\.spreadsheet)": _SPREADSHEET,
    rb"\xd0\xcf\x11\xe0": _SPREADSHEET,
    rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar[\0 ]": _UNPACK,
    rb"PAR1": "a Parquet table. Export it again with --format csv",
    rb"SQLite format 3": "an SQLite database",
    rb"\x89PNG|\xff\xd8\xff|%PDF": "a picture or a PDF",
    rb"version https://git-lfs": "a pointer of Git LFS. Get its content with `git lfs pull`",
    rb"(?i:\s*<(!doctype html|html))": "a web page. Download the raw file",
    rb"\s*<(\?xml|testsuite|svg)": "XML",
    rb'\{"format":\s*\d+,\s*"batch"': "a log of stepwatch's. Add its folder with `stepwatch merge`",
    rb"command,mean,stddev": "hyperfine's CSV",
    rb"([^\n]*\n){0,20}?name,iterations,real_time": "Google Benchmark's CSV",
    rb"name,min,max,": "pytest-benchmark's CSV, which names no commit. Import its JSON",
    rb"goos: |Benchmark\S+\s+\d+\s": "the output of Go's benchmarks",
}
_ASV = "asv's, and needs no import. Name its results folder with --results"
# The keys that a document has, or else the first entry of its list under the first key.
_BY_KEYS = {
    ("commit_hash",): _ASV,
    ("machine", "cpu", "version"): _ASV,
    ("version", "project", "repo"): "an asv config. Name it with --config",
    ("benchmarks", "runs"): "pyperf's JSON",
    ("benchmarks", "real_time"): "Google Benchmark's JSON",
    ("results", "command", "mean"): "hyperfine's JSON",
    ("mean", "median", "std_dev"): "Criterion's JSON",
    ("cells", "nbformat"): "a notebook. Measure it with --script",
    ("format", "verdict"): "a report of stepwatch's. Use `stepwatch export` for its values",
}


class ForeignFileError(ValueError):
    """A file of another kind, and not a damaged one of a kind that is read."""

    def __init__(self, what: str) -> None:
        super().__init__(f"it is {what}. `import` reads {READ}")


def refuse_by_beginning(content: bytes) -> None:
    for pattern, what in _BY_BEGINNING.items():
        if re.match(pattern, content, re.DOTALL):
            raise ForeignFileError(what)


def refuse_by_keys(document: Mapping[str, Any]) -> None:
    for (first, *others), what in _BY_KEYS.items():
        if first not in document:
            continue
        listed = document[first] if isinstance(document[first], list) else []
        entries = (each for each in (document, *listed[:1]) if isinstance(each, dict))
        if any(each.keys() >= set(others) for each in entries):
            raise ForeignFileError(what)
    if any(isinstance(x, dict) and x.keys() >= {"code", "param_names"} for x in document.values()):
        raise ForeignFileError(_ASV)
