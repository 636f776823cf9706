"""A small project, for measuring a runner's noise where there is none at hand."""

import json
from pathlib import Path

from stepwatch.sources.git.repository import commit_index, git

_PACKAGE = """
def compute():
    return sum(number * number for number in range(50_000))


def allocate():
    return sorted({str(number): [number] for number in range(10_000)})


def copy(buffer):
    return bytes(buffer)
"""

_SUITE = """
import workload


class Python:
    repeat = 5
    warmup_time = 0.01

    def time_compute(self):
        workload.compute()

    def time_allocate(self):
        workload.allocate()


class Memory:
    repeat = 5
    warmup_time = 0.01

    def setup(self):
        self.buffer = bytearray(b"x") * (16 << 20)

    def time_copy(self):
        workload.copy(self.buffer)
"""

_CONFIG = {
    "project": "workload",
    "repo": ".",
    "pythons": ["same"],
    "stepwatch": {"source_dirs": ["src"]},
}


def write_workload(folder: Path) -> Path:
    """Write the project and its repository into `folder`, and return the config's path."""
    files = {
        "src/workload.py": _PACKAGE,
        "suite/__init__.py": "",
        "suite/builtin.py": _SUITE,
        "asv.conf.json": json.dumps(_CONFIG | {"benchmark_dir": "suite"}),
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    git(folder, "init")
    git(folder, "add", "--force", "src")
    git(folder, "update-ref", "HEAD", commit_index(folder, "Workload"))
    return folder / "asv.conf.json"
