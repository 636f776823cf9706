"""How two sets of packages differ."""

from collections.abc import Mapping

from stepwatch.masking import masked
from stepwatch.model.culprits import PackageChange

PYTHON = "python"
"""Among packages, this name stands for the minor version of the interpreter."""


def package_changes(
    before: Mapping[str, str], after: Mapping[str, str]
) -> tuple[PackageChange, ...]:
    names = sorted(before.keys() | after.keys())
    moves = ((name, before.get(name), after.get(name)) for name in names)
    # An address may stand for a version, and hold a password.
    return tuple(
        PackageChange(name, old and masked(old), new and masked(new))
        for name, old, new in moves
        if old != new
    )
