"""A pytest node id as a benchmark and its parameters, named as the probe names them."""

import re

from stepwatch.store.importers.records import Definition, Value


def value_of_test(node_id: str, seconds: float, revision: str, env: str, measured: int) -> Value:
    name, params = split_node_id(node_id)
    definition = Definition.unversioned(name, "seconds", (*params,))
    return Value(definition, (*params.values(),), revision, env, measured, (seconds,), {})


def split_node_id(node_id: str) -> tuple[str, dict[str, str]]:
    """`a/test_x.py::TestC::test_y[1]` is `a.test_x.TestC.test_y` with the `case` `'1'`."""
    path, found, test = node_id.partition("::")
    if not found:
        path, test = "", node_id
    names, bracket, case = test.partition("[")
    folders = (each for each in re.split(r"[/\\]", path.removesuffix(".py")) if each.strip("."))
    params = {"case": repr(case.removesuffix("]"))} if bracket else {}
    return ".".join([*folders, *names.split("::")]), params
