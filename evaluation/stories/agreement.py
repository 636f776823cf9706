"""Hold every number that the terminal, the Markdown and the site show against the JSON.

Wording is free: a number agrees if it is one of the JSON's for that incident and row, rounded.
"""

import html
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from stories.judge import Json, changes_of, spans_a_step
from stories.site_data import Cell, SiteData

_SCALES = {"s": 1, "ms": 1e-3, "µs": 1e-6, "queries": 1, "items/s": 1}
_NUMBER = r"(?<![\w.,])-?\d[\d,]*(?:\.\d+)?"
_VALUE = re.compile(rf"(?:({_NUMBER}) → )?({_NUMBER}) ({'|'.join(_SCALES)})(?![\w/])")
_CALLS = re.compile(rf"calls ({_NUMBER}) → ({_NUMBER})")
_SIZE = re.compile(rf"({_NUMBER})( %|×)(?: \w+ \(({_NUMBER})(?: %|×)? to ({_NUMBER})(?: %|×)?\))?")
_MARKDOWN = re.compile(r'class="command report"><pre[^>]*>(.*?)</pre>', re.DOTALL)


class _Shown(NamedTuple):
    text: str
    unit: str

    def is_rounded(self, numbers: Iterable[float]) -> bool:
        digits = self.text.replace(",", "")
        whole, _, decimals = digits.partition(".")
        step = 10.0 ** -len(decimals)
        if self.unit == "×" and not decimals:  # Large factors have two digits.
            step = 10.0 ** max(0, len(whole) - 2)
        return any(abs(abs(float(digits)) - abs(each)) <= step * 0.5001 for each in numbers)

    def is_among(self, values: Sequence[float], ratios: Sequence[float]) -> bool:
        if self.unit == "×":
            return self.is_rounded([*ratios, *(1 / each for each in ratios)])
        if self.unit == " %":
            return self.is_rounded(100 * (each - 1) for each in ratios)
        return self.is_rounded(each / _SCALES.get(self.unit, 1) for each in values)


def _shown_in(line: str) -> Iterator[_Shown]:
    for *numbers, unit in _VALUE.findall(line):
        yield from (_Shown(each, unit) for each in numbers if each)
    for counts in _CALLS.findall(line):
        if "largest parts" in line.lower() or line.startswith("- "):  # The JSON has only the ratio.
            before, after = (int(each.replace(",", "")) for each in counts)
            yield _Shown(f"{after / before:.6f}", "×")
        else:
            yield from (_Shown(each, "") for each in counts)
    for size, unit, *ends in _SIZE.findall(line):
        yield from (_Shown(each, unit) for each in (size, *ends) if each)


def _numbers_of(objects: Iterable[Json]) -> tuple[list[float], list[float]]:
    """The values and the ratios, with those of the objects within."""
    values, ratios = [], []
    for each in filter(None, objects):
        values += filter(None, [*(each.get("levels") or ()), each.get("value"), each.get("was")])
        ratios += filter(
            None, [each.get("ratio"), each.get("later"), *(each.get("interval") or ())]
        )
        inner = _numbers_of([each.get("now"), *each.get("contributors", ())])
        values, ratios = values + inner[0], ratios + inner[1]
    return values, ratios


def _disagreements_in(text: str, incident: Json, changes: Sequence[Json]) -> Iterator[str]:
    objects = [incident, incident["culprit"], *changes, *incident["unchanged"]]
    for line in text.splitlines():
        rows = set(re.findall(r"suite\.\w+", line))
        is_of_one_row = len(rows) == 1 and line.lstrip("|` ").startswith(*rows)
        about = (
            [x for x in objects if x and x.get("benchmark") in rows] if is_of_one_row else objects
        )
        numbers = _numbers_of(about)
        if line.strip("` ").startswith("Undoing "):
            numbers = _numbers_of([incident["culprit"]["lines"]["undoing"]])
        for shown in _shown_in(line):
            if not shown.is_among(*numbers):
                yield f"{shown.text}{shown.unit} in {line.strip()!r}"
    shown = [*_shown_in(text)]
    for change in (each for each in changes if each["ratio"] == incident["ratio"]):
        for lacking in ([], [change["ratio"]]), *(([level], []) for level in change["levels"]):
            if not any(each.is_among(*lacking) for each in shown):
                yield f"it lacks {lacking}"


def _values_in(change: Json, is_whole: bool) -> Iterator[tuple[Cell, float]]:
    for end, value in zip(("before", "after")[: 2 - is_whole], change["levels"], strict=False):
        yield (change["benchmark"], change["metric"], change[end]), value
    if now := change["now"]:
        yield (now["benchmark"], change["metric"], now["revision"]), now["value"]


def _disagreements_on(
    site: SiteData, changes: Sequence[Json], commits: Mapping[str, int]
) -> Iterator[tuple[str, str]]:
    values = (_values_in(each, spans_a_step(each, changes, commits)) for each in changes)
    for cell, value in chain.from_iterable(values):
        if not any(math.isclose(value, each, rel_tol=1e-6) for each in site.charted[cell]):
            yield cell[0], f"the chart has {site.charted[cell]} for {cell}, and not {value}"
    for cell, values in site.compared.items():
        if sorted(values) != sorted(site.charted[cell]):
            yield cell[0], f"the compare page has {values} for {cell}, and not {site.charted[cell]}"
    for name, text in site.texts:
        numbers = _numbers_of(each for each in changes if each["benchmark"] == name)
        if not all(shown.is_among(*numbers) for shown in _shown_in(text)):
            yield name, f"the chart says {text!r}"


def disagreements(
    report: Json, terminal: str, site: Path, commits: Mapping[str, int]
) -> Iterator[tuple[str, str]]:
    """Each comes with the name of a benchmark. `terminal` is what `detect --all` printed."""
    for incident in report["incidents"]:
        id, changes = incident["id"], changes_of(incident, report["changes"], commits)
        (block,) = (x for x in terminal.split("\n\n") if f"[{id}]" in x.partition("\n")[0])
        (page,) = (path.read_text() for path in site.glob(f"incidents/*/{id}.html"))
        markdown = html.unescape(_MARKDOWN.search(page)[1])
        for output, text in {"terminal": block, "Markdown": markdown}.items():
            for each in _disagreements_in(text, incident, changes):
                yield incident["benchmarks"][0], f"the {output} of {id}: {each}"
    yield from _disagreements_on(SiteData(site), report["changes"], commits)
