"""The repository's own configs and suites, run from a toy's folder."""

import os
import shutil
from pathlib import Path

import json5
import pytest

ROOT = Path(__file__).parent.parent.parent
ONCE = ("-a", "rounds=1", "-a", "repeat=1", "-a", "max_rounds=0")
GPU_PYTHON = os.environ.get("GPU_PYTHON")
NEEDS_A_CARD = [
    pytest.mark.gpu,
    pytest.mark.skipif(not GPU_PYTHON, reason="needs a GPU: run ci/gpu"),
]


def use_real_torch(toy):
    """With Lightning's packages, whose environment other tests build anyway."""
    matrix = json5.loads((ROOT / "asv.conf.json").read_text())["matrix"]
    ours = {"source_dirs": ["src"], "preload": ["torch"]}
    toy.configure(matrix=matrix, env_dir=str(ROOT / ".asv/env"), stepwatch=ours)


def use_suite(toy, config, **variables):
    """Give `toy` the config at ROOT/config, and a copy of its suite at the smallest size.

    Environments are slow to build, so they stay where the config keeps them.
    """
    config = ROOT / config
    settings = json5.loads(config.read_text())
    suite = (config.parent / settings["benchmark_dir"]).resolve()
    (shared,) = ((config.parent / x).resolve() for x in settings["stepwatch"]["suite_dirs"])
    for folder in (suite, shared):
        shutil.copytree(folder, toy.folder / folder.name, dirs_exist_ok=True)
    settings["benchmark_dir"] = suite.name
    settings["stepwatch"]["suite_dirs"] = [shared.name]
    settings["env_dir"] = str((config.parent / settings["env_dir"]).resolve())
    settings["results_dir"] = "results"
    settings["html_dir"] = "html"
    settings["stepwatch"].pop("projects", None)
    settings["stepwatch"].pop("site_dir", None)
    toy.configure(**settings)
    kept = {name: value for name, value in toy.variables.items() if not name.startswith("BENCH_")}
    defaults = {"BENCH_SIZE": "smallest", "BENCH_FIXTURES": str(toy.root / "fixtures")}
    toy.variables = kept | defaults | variables
    return toy


def measured(toy, benchmark):
    """The last round of each row of a benchmark, by release and the `repr`s of its parameters."""
    versions = {revision["id"]: revision["version"] for revision in toy.logged("revision")}
    return {(versions[r["revision"]], *r["row"][2]): r for r in toy.rounds(benchmark)}
