"""In which order and groups packages can go from one environment to another, and always fit."""

import email
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from stepwatch.config.packaging_files import text_of
from stepwatch.model.package_diff import PYTHON, package_changes
from stepwatch.sources.environments.cache import unmet
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.requirements import applies, package_in, without_marker
from stepwatch.stats.bisection.subsets import closure


class PackageSet(NamedTuple):
    packages: Mapping[str, str]
    python: Interpreter | None
    """One that has them, if they could be installed."""

    def requirements_of(self, name: str) -> Iterator[str]:
        if self.python and (folder := self.python.metadata.get(name)):
            lines = email.message_from_string(text_of(folder / "METADATA")).get_all("Requires-Dist")
            yield from (without_marker(x) for x in lines or () if applies(x, self.python))

    def meets(self, line: str) -> bool:
        installed = self.python.lock.packages if self.python else {}
        return package_in(line) in installed and not unmet(line, installed)


class PackageMoves:
    def __init__(self, old: PackageSet, new: PackageSet) -> None:
        self._old, self._new = old, new
        changed = {each.name for each in package_changes(old.packages, new.packages)}
        self._first: dict[str, set[str]] = defaultdict(set)
        """The packages that must have moved by the time that each one does."""
        for name in changed:
            for line in new.requirements_of(name):
                if new.meets(line) and not old.meets(line):
                    self._first[name] |= {package_in(line)} & changed
            for line in old.requirements_of(name):
                if old.meets(line) and not new.meets(line):
                    self._first[package_in(line)].add(name)
        needs = {name: self.with_needed([name]) for name in changed}

        def order(name: str) -> tuple[object, ...]:
            # Old packages may have no build for a new Python, and an import need not be declared.
            is_last, is_added = name == PYTHON, name not in old.packages
            removes = any(each not in new.packages for each in needs[name])
            return is_last, removes, len(needs[name]), not is_added, name

        cycles = (
            tuple(sorted(each for each in needs[name] if name in needs[each]))
            for name in sorted(changed, key=order)
        )
        self.groups = [*dict.fromkeys(cycles)]

    def with_needed(self, names: Iterable[str]) -> frozenset[str]:
        return closure(names, self._first)

    def after(self, moved: Iterable[str]) -> dict[str, str]:
        """Return the old packages, with these as they are in the new."""
        mixed = {**self._old.packages, **{name: self._new.packages.get(name) for name in moved}}
        return {name: version for name, version in sorted(mixed.items()) if version}

    def leader(self, group: Iterable[str]) -> str:
        """Return the member that brings the others with it."""
        required = {package_in(x) for name in group for x in self._new.requirements_of(name)}
        return min(group, key=lambda name: (name in required, name))
