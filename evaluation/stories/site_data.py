"""Read a published site's data files, as its scripts do. A story has one project and one line."""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

Cell = tuple[str, str, str]
"""A benchmark, a metric and a revision."""


class SiteData:
    def __init__(self, site: Path) -> None:
        (self._folder,) = (path for path in (site / "data").iterdir() if path.is_dir())
        (line,) = map(_read, self._folder.glob("lines/*.js"))
        self._revisions = [name for name, *_ in line["revisions"]]
        self.charted: dict[Cell, list[float]] = defaultdict(list)
        """A value for each version of the benchmark that has one."""
        self.compared: dict[Cell, list[float]] = defaultdict(list)
        """The same, as the compare page has them."""
        self.texts: list[tuple[str, str]] = []
        """What the charts say of each change, with its benchmark."""
        for benchmark in map(_read, self._folder.glob("benchmarks/*.js")):
            for trace in benchmark["traces"]:
                self._read_trace(benchmark["name"], trace)
        self._read_columns()

    def _read_trace(self, name: str, trace: dict[str, Any]) -> None:
        _add(self.charted, name, "value", self._revisions, _decoded(trace["cells"]["levels"]))
        for counter in trace.get("counters", ()):
            _add(self.charted, name, counter["name"], self._revisions, _decoded(counter["cells"]))
        for change in trace["changes"]:
            self.texts.append((name, f"{change['text']}, {change['course'] or ''}"))

    def _read_columns(self) -> None:
        (table,) = map(_read, self._folder.glob("rows/*.js"))
        for path in self._folder.glob("columns/*.js"):
            revisions = self._revisions[int(path.stem.rpartition("-")[2]) :][: table["width"]]
            by_row = _decoded(_read(path)["levels"]).reshape(-1, len(revisions))
            for row, levels in zip(table["rows"], by_row, strict=True):
                _add(self.compared, row["benchmark"], "value", revisions, levels)


def _add(
    cells: dict[Cell, list[float]],
    name: str,
    metric: str,
    revisions: Sequence[str],
    values: np.ndarray,
) -> None:
    for revision, value in zip(revisions, values.tolist(), strict=True):
        if np.isfinite(value):
            cells[name, metric, revision].append(value)


def _read(path: Path) -> Any:
    """Each file is one call, `provide(name, content);`."""
    return json.loads(path.read_text().partition(",")[2].rstrip(");\n"))


def _decoded(encoded: Sequence[Any]) -> np.ndarray:
    """A run of equal values may be stored once, with where it ends."""
    width, text, *runs = encoded
    values = np.frombuffer(base64.b64decode(text), f"<f{width}")
    if not runs:
        return values
    ends = np.frombuffer(base64.b64decode(*runs), "<u4").astype(int)
    return np.repeat(values, np.diff(ends, prepend=0))
