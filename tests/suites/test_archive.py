"""The repository as a zip that Python unpacked, which turns a symlink into a line of text."""

import json
import os
import stat
import subprocess
import sys
import zipfile

import pytest
from support.suites import ROOT
from support.toy import write_files

# What each suite's environment has. A suite must not import the shared files that need more.
PACKAGES = {
    "accelerate_suite": ["torch", "safetensors", "accelerate"],
    "lightning_suite": ["torch", "pytorch_lightning", "rich", "tqdm"],
    "rasa_suite": ["rasa", "tensorflow"],
    "safetensors_suite": ["torch", "safetensors", "mfusepy"],
    "torch_suite": ["torch", "safetensors", "transformers"],
    "transformers_suite": ["torch", "safetensors", "transformers"],
}

DISCOVER_WITH_STAND_INS = """
import importlib.machinery, sys

class Anything(type):
    def __getattr__(cls, name):
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return "3" if name == "__version__" else Anything(name, (), {})

    def __call__(cls, *arguments, **options):
        return cls

class StandIns:
    packages = sys.argv.pop().split()

    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in self.packages:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__getattr__ = lambda name: getattr(Anything("module", (), {}), name)

from asv_runner.discovery import _discover
sys.meta_path.insert(0, StandIns())
_discover(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Of the files as they are now, through a repository of its own: ROOT need not be one."""
    folder = tmp_path_factory.mktemp("archive")
    subprocess.run(["git", "init", "-q", "--bare", folder], check=True)
    git = ["git", "--git-dir", folder, "--work-tree", ROOT, "-C", ROOT]
    subprocess.run([*git, "add", "--all"], check=True)
    tree = subprocess.check_output([*git, "write-tree"], text=True).strip()
    subprocess.run([*git, "archive", "--format=zip", "-o", folder / "all.zip", tree], check=True)
    with zipfile.ZipFile(folder / "all.zip") as opened:
        yield opened


def test_the_repository_holds_no_symlink(archive):
    assert "benchmarks/shared/_common/checks.py" in archive.namelist()
    links = [x.filename for x in archive.infolist() if stat.S_ISLNK(x.external_attr >> 16)]
    assert links == []


@pytest.mark.parametrize("name", sorted(x.name for x in ROOT.glob("benchmarks/*_suite")))
def test_asv_discovers_every_module_of_an_unpacked_suite(archive, name, tmp_path):
    archive.extractall(tmp_path, [x for x in archive.namelist() if x.startswith("benchmarks/")])
    write_files(tmp_path, {"pytorch_lightning/__init__.py": ""})  # Its suite looks for this file.
    suite, found = tmp_path / "benchmarks" / name, tmp_path / "found.json"
    command = [sys.executable, "-c", DISCOVER_WITH_STAND_INS, suite, found]
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([*command, " ".join(PACKAGES[name])], cwd=tmp_path, env=variables, check=True)
    modules = {each["name"].partition(".")[0] for each in json.loads(found.read_text())}
    assert modules == {file.stem for file in suite.glob("[!_]*.py")} != set()
