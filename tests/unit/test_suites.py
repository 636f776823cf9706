"""What holds for all of the shipped suites, read from their text."""

import json5
import pytest
from support.suites import ROOT

MODULES = sorted(ROOT.glob("benchmarks/*_suite/[a-z]*.py"))


@pytest.mark.parametrize("module", MODULES, ids=lambda path: f"{path.parent.name}.{path.stem}")
def test_each_benchmarks_version_covers_its_helpers(module):
    assert module.read_text().endswith("\nversion_with_helpers(__name__)\n")


def test_no_config_forces_forking_where_that_is_unsafe():
    configs = [ROOT / "asv.conf.json", *ROOT.glob("benchmarks/*/asv.conf.json")]
    assert {json5.loads(each.read_text()).get("launch_method") for each in configs} == {None}
