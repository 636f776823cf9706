"""A pytest node id as a benchmark and its parameters, named as the probe names them."""

import re


def split_node_id(node_id: str) -> tuple[str, dict[str, str]]:
    """`a/test_x.py::TestC::test_y[1]` is `a.test_x.TestC.test_y` with the `case` `'1'`."""
    path, found, test = node_id.partition("::")
    if not found:
        path, test = "", node_id
    names, bracket, case = test.partition("[")
    folders = (each for each in re.split(r"[/\\]", path.removesuffix(".py")) if each.strip("."))
    params = {"case": repr(case.removesuffix("]"))} if bracket else {}
    return ".".join([*folders, *names.split("::")]), params
