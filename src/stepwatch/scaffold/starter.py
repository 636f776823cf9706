"""The config and the first benchmark that `init` writes."""

import json
import re

from stepwatch.sources.git.checkout import commit_url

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
    name: str,
    *,
    repo: str,
    subdir: str,
    branch: str,
    address: str | None,
    suite: str,
    python: str,
    tests: list[str],
    scripts: list[str],
    preload: list[str],
) -> str:
    ours = {
        "preload": preload,
        "pytest": tests,
        "script": scripts,
        "site_dir": f"{OUTPUT_FOLDER}/site",
    }
    config = {
        "version": 1,
        "project": name,
        "project_url": address,
        "show_commit_url": address and commit_url(address),
        "repo": repo,
        "repo_subdir": None if subdir == "." else subdir,
        "branches": [branch],
        "environment_type": "virtualenv",
        "pythons": [python],
        "benchmark_dir": suite,
        **{f"{name}_dir": f"{OUTPUT_FOLDER}/{name}" for name in ("env", "results", "html")},
        "stepwatch": {key: value for key, value in ours.items() if value},
    }
    text = json.dumps({key: value for key, value in config.items() if value}, indent=4)
    return re.sub(r'\[\n\s+(".*")\n\s+\]', r"[\1]", text) + "\n"
