"""The config and the first benchmark that `init` writes."""

import json
import re
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stepwatch.sources.git.checkout import commit_url
from stepwatch.sources.survey import Survey

OUTPUT_FOLDER = ".asv"

_FIRST_BENCHMARK = '''\
"""An asv suite: every `time_`, `timeraw_`, `peakmem_` and `track_` function is a benchmark.

Add what your users wait for. `setup` is not timed:

    class Parse:
        def setup(self):
            self.text = make_text(lines=1000)

        def time_parse(self):
            {module}.parse(self.text)
"""


def timeraw_import():
    """The code that it returns is timed in a new interpreter."""
    return "import {module}"


timeraw_import.repeat = 5
'''


def first_benchmark(module: str) -> str:
    return _FIRST_BENCHMARK.format(module=module)


def first_config(
    survey: Survey,
    *,
    repo: str,
    subdir: str,
    branch: str,
    address: str | None,
    suite: str,
    python: str,
    tests: list[str],
    preload: list[str],
) -> str:
    ours: dict[str, Any] = {}
    matrix = {}
    if not survey.why_built:
        matrix = {"req": {_matrix_key(each): "" for each in survey.requirements}}
        ours["source_dirs"] = [survey.source_dir]
        ours["sparse"] = list(survey.paths) if survey.source_dir == "." else None
    ours |= {
        "preload": preload,
        "pytest": tests,
        "site_dir": f"{OUTPUT_FOLDER}/site",
    }
    config = {
        "version": 1,
        "project": survey.name,
        "project_url": address,
        "show_commit_url": address and commit_url(address),
        "repo": repo,
        "repo_subdir": None if subdir == "." else subdir,
        "branches": [branch],
        "environment_type": "virtualenv",
        "pythons": [python],
        "matrix": matrix,
        "benchmark_dir": suite,
        **{f"{name}_dir": f"{OUTPUT_FOLDER}/{name}" for name in ("env", "results", "html")},
        "stepwatch": {key: value for key, value in ours.items() if value},
    }
    text = json.dumps({key: value for key, value in config.items() if value}, indent=4)
    return re.sub(r'\[\n\s+(".*")\n\s+\]', r"[\1]", text) + "\n"


def _matrix_key(requirement: Requirement) -> str:
    """A matrix key that holds the upper limits, as stock asv reads a value as a pin.

    Lower limits are left out: raising one would rename the environment, and so end its series.
    """
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    limits = sorted(
        f"~={each.version[:-1]}0" if each.version.endswith("*") else str(each)
        for each in requirement.specifier
        if each.operator in ("<", "<=", "==", "~=")
    )
    return canonicalize_name(requirement.name) + extras + ",".join(limits)
