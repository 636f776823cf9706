"""What holds for all of the shipped suites, read from their text."""

import importlib
import runpy
import shutil
import sys

import json5
import pytest
from support.suites import ROOT

MODULES = sorted(ROOT.glob("benchmarks/*_suite/[a-z]*.py"))


@pytest.mark.parametrize("module", MODULES, ids=lambda path: f"{path.parent.name}.{path.stem}")
def test_each_benchmarks_version_covers_its_helpers(module):
    assert module.read_text().endswith("\nversion_with_helpers(__name__)\n")


@pytest.mark.parametrize("line", ["from ._common import aid", "from ._common.aid import SIZE"])
def test_an_edited_helper_makes_a_new_version(tmp_path, monkeypatch, line):
    def version(name, size, more=""):
        (common := tmp_path / name / "_common").mkdir(parents=True)
        shutil.copy(ROOT / "benchmarks/shared/_common/versions.py", common)
        (common / "aid.py").write_text(f"SIZE = {size}\n{more}")
        (common.parent / "rows.py").write_text(
            f"{line}\nfrom ._common.versions import version_with_helpers\n"
            "class Row: pass\nversion_with_helpers(__name__)"
        )
        importlib.invalidate_caches()
        found = importlib.import_module(f"{name}.rows").Row.version
        for loaded in [each for each in sys.modules if each.startswith(name)]:
            del sys.modules[loaded]
        return found

    monkeypatch.syspath_prepend(tmp_path)
    assert version("suite_a", 1) == version("suite_b", 1) != version("suite_c", 2)
    assert version("suite_d", 1) == version("suite_e", 1, "import os  # unversioned")


@pytest.mark.parametrize("config", [".", "benchmarks/torch_suite"])
def test_a_fixture_is_made_once_though_each_revision_has_a_home(tmp_path, monkeypatch, config):
    fixture = runpy.run_path(ROOT / "benchmarks/shared/_common/fixtures.py")["fixture"]
    monkeypatch.delenv("BENCH_FIXTURES", raising=False)
    monkeypatch.setenv("ASV_CONF_DIR", str(tmp_path / config))
    made = []
    for revision in ("before", "after"):
        for name in ("HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(name, str(tmp_path / revision))
        assert fixture("weights", 1, made.append).parent == tmp_path / ".asv/fixtures"
    assert len(made) == 1


def test_no_config_forces_forking_where_that_is_unsafe():
    configs = [ROOT / "asv.conf.json", *ROOT.glob("benchmarks/*/asv.conf.json")]
    assert {json5.loads(each.read_text()).get("launch_method") for each in configs} == {None}
