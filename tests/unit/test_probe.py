"""The probe must load in any benchmark's environment."""

import ast
import sys
from pathlib import Path

import stepwatch

BORROWED = {"suites": {"pytest"}, "profiling": {"memray"}, "startup": {"stepwatch_probe"}}


def test_the_probe_is_python_3_8_and_imports_nothing_foreign():
    for path in Path(stepwatch.__file__).with_name("probe").rglob("*.py"):
        allowed = sys.stdlib_module_names | {"asv_runner"} | BORROWED.get(path.parent.name, set())
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                assert {alias.name.partition(".")[0] for alias in node.names} <= allowed
            elif isinstance(node, ast.ImportFrom) and not node.level:
                assert node.module.partition(".")[0] in allowed
