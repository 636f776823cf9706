"""How two sets of packages differ."""

from collections.abc import Mapping

from stepwatch.model.culprits import PackageChange

PYTHON = "python"
"""Among packages, this name stands for the minor version of the interpreter."""


def package_changes(
    before: Mapping[str, str], after: Mapping[str, str]
) -> tuple[PackageChange, ...]:
    names = sorted(before.keys() | after.keys())
    changes = (PackageChange(name, before.get(name), after.get(name)) for name in names)
    return tuple(change for change in changes if change.before != change.after)
