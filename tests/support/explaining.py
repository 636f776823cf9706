"""Compare two versions of a toy's source, and read why they differ."""

import json
import textwrap

from stepwatch.model.culprits import OPERATORS

TRACKED = "import toy\ndef track_work():\n    toy.work()\n    return toy.COST"
"""The verdict comes from an exact value, and only the explanation from real times."""
TIMED = "import toy\ndef time_work():\n    toy.work()"


def commit_both(toy, before, after, files=None, costs=(1, 2)):
    sources = (textwrap.dedent(each) for each in (before, after))
    return [
        toy.commit(files={"src/toy/__init__.py": f"{source}\nCOST = {cost}", **(files or {})})
        for source, cost in zip(sources, costs, strict=True)
    ]


def explained(toy, source, old, new, *flags, suite=TRACKED, files=None):
    """The row of `compare`, once `old` is replaced by `new` in the source."""
    assert old in source
    toy.suite(suite)
    commits = commit_both(toy, source, source.replace(old, new), files)
    return toy.json("compare", *commits, "--explain", *flags, status=1)["rows"][0]


def names(row):
    return [each["function"] for each in row["explanation"]]


def claimed(row):
    return sum(each["seconds"] for each in row["explanation"] if each["file"] != OPERATORS)


def stacks_in(path):
    """The stacks of a speedscope file, as (profile's name, function names, weight)."""
    with open(path) as file:
        content = json.load(file)
    frames = [each["name"] for each in content["shared"]["frames"]]
    return [
        (profile["name"], [frames[i] for i in sample], weight)
        for profile in content["profiles"]
        for sample, weight in zip(profile["samples"], profile["weights"], strict=True)
    ]
