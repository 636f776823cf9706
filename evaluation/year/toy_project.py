"""The source of the watched project and of its suite. Work takes time only on their own clock."""

from collections.abc import Mapping

from year.story import ROWS, Edition
from year.truth import Commit

# `time_save` and `time_load` stand for native code, whose calls tell nothing.
_PACKAGE = """
from .costs import COSTS


def step():
    pass


def work(row):
    if row in ("time_fit", "time_predict", "time_parse"):
        for _ in range(round(200 * COSTS[row])):
            step()
    return COSTS[row]
"""

_RUNNER = '''
"""Tonight's runner. The nth round of a row at a commit always draws the same noise."""
import json
import os
import random

import toy.costs
import toy.notes

with open(os.environ["YEAR_RUNNER"]) as file:
    TONIGHT = json.load(file)
elapsed = 0.0
chance = luck = None


def begin_round(row):
    global chance, luck
    if chance is None:
        cell = f"{row} {toy.notes.LATEST} {toy.costs.CHANGES}"
        with open(os.path.join(TONIGHT["tallies"], cell), "ab") as tally:
            chance = random.Random(f"{TONIGHT['seed']} {cell} {tally.tell()}")
            tally.write(b".")
        luck = chance.lognormvariate(0, TONIGHT["noise"])
        if chance.random() < 0.03:
            luck *= chance.uniform(1.1, 1.6)


def spend(benchmark, cost):
    global elapsed
    jitter = chance.lognormvariate(0, TONIGHT["noise"] / 2)
    elapsed += 0.01 * cost * TONIGHT["slowness"][benchmark] * luck * jitter


def on_our_clock(benchmark, row):
    benchmark.setup = lambda *params: begin_round(f"{row}{params}")
    benchmark.timer = lambda: elapsed
    benchmark.number, benchmark.repeat, benchmark.warmup_time = 1, 5, 0
'''

_TIMED = """
def {name}():
    _runner.spend("{first}", {work} * toy.work("{first}"))

_runner.on_our_clock({name}, "{first}")
"""

_TIMED_WITH_PARAMS = """
def {name}(how):
    _runner.spend("{first}", {work} * toy.work(f"{first}({{how}})"))

{name}.params, {name}.param_names = {params}, ["how"]
_runner.on_our_clock({name}, "{first}")
"""

_COUNTED = """
def {name}():
    return round(10_000 * {work} * toy.work("{first}"))

{name}.unit = "queries"
"""


def project_files(commit: Commit) -> dict[str, str]:
    """A commit that costs something edits one file, and a harmless one another."""
    history = list(commit.ancestry())
    latest_harmless = next((each.number for each in history if not each.factors), 0)
    costs = "".join(f"    {str(row)!r}: {cost!r},\n" for row, cost in commit.costs.items())
    changes = sum(bool(each.factors) for each in history)
    return {
        "src/toy/__init__.py": _PACKAGE,
        "src/toy/costs.py": f"CHANGES = {changes}\nCOSTS = {{\n{costs}}}\n",
        "src/toy/notes.py": f"LATEST = {latest_harmless}\n",
    }


def suite_files(suite: Mapping[str, Edition]) -> dict[str, str]:
    source = "import toy\n\nfrom . import _runner\n"
    for first, edition in suite.items():
        params = [row.param for row in ROWS if row.benchmark == first and row.param]
        timed = _TIMED_WITH_PARAMS if params else _TIMED
        template = timed if first.startswith("time_") else _COUNTED
        source += template.format(first=first, params=params, **edition._asdict())
    return {"suite.py": source, "_runner.py": _RUNNER}
