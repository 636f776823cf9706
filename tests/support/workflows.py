"""The workflows that `init` writes, for this repository and for an awkward one."""

import functools
import re
from pathlib import Path

import yaml

from stepwatch.scaffold.workflows import Workflows

TOP = Path(__file__).parents[2]

OURS = Workflows(".", ("3.11",), watched_branch="master")

THEIRS = Workflows(
    "git+https://example.invalid/stepwatch@1234#subdirectory=a",
    ("3.9", "3.12"),
    config="asv bench/asv.conf.json",
    project="it's",
)


@functools.cache
def workflows(plan=THEIRS):
    names = (re.fullmatch(r".*stepwatch-(\w+)\.yml", path)[1] for path in plan.files())
    return dict(zip(names, map(yaml.safe_load, plan.files().values()), strict=True))


def steps(workflow):
    return [step for job in workflow["jobs"].values() for step in job["steps"]]
