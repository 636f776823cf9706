"""asv's version of a benchmark covers only its own lines, so an edited helper would pass for a
change in the project. These versions cover all of the suite's code that it can reach.

A line that cannot change a value may end with the comment "unversioned", and is then left out.
"""

import ast
import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path


def version_with_helpers(name):
    """Call it with `__name__`, at the end of each module of benchmarks."""
    module = sys.modules[name]
    helpers = "".join(_code(_lines(each)) for each in _imported_by(module, {}).values())
    lines = _lines(module)
    classes = [node for node in _tree(module).body if isinstance(node, ast.ClassDef)]
    for own in (vars(module)[node.name] for node in classes if not node.name.startswith("_")):
        needed = {base.__name__ for base in inspect.getmro(own)}
        others = (x for x in classes if x.name not in needed and not x.name.startswith("_"))
        left_out = {number for x in others for number in range(x.lineno - 1, x.end_lineno)}
        kept = (line for number, line in enumerate(lines) if number not in left_out)
        own.version = hashlib.sha256((own.__name__ + _code(kept) + helpers).encode()).hexdigest()


def _imported_by(module, found):
    for node in ast.walk(_tree(module)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(base, module.__package__)
            for each in _modules_named(base, node):
                if each.__name__ not in {*found, __name__} and getattr(each, "__file__", None):
                    found[each.__name__] = each
                    _imported_by(each, found)
    return found


def _modules_named(base, node):
    parent = importlib.import_module(base)
    named = (getattr(parent, each.name, None) for each in node.names)
    submodules = [x for x in named if inspect.ismodule(x) and x.__name__.startswith(f"{base}.")]
    return [parent, *submodules]


def _lines(module):
    lines = Path(module.__file__).read_text("utf-8").splitlines()
    return ["" if line.endswith("# unversioned") else line for line in lines]


def _tree(module):
    return ast.parse("\n".join(_lines(module)))


def _code(lines):
    return "\n".join(line for line in lines if line.strip() and not line.lstrip().startswith("#"))
