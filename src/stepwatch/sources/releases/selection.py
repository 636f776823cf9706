"""Which published releases the arguments of a command name."""

import functools
import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import InvalidVersion, Version

from stepwatch.errors import UsageError
from stepwatch.model.records import Revision
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git.selection import Selection

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

log = logging.getLogger(__name__)


def release_id(package: str, version: Version) -> str:
    """A release's id: it looks like a commit hash to asv, and depends on no other release."""
    name = f"{canonicalize_name(package)}=={canonicalize_version(version)}"
    return hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()


def select_releases(
    package: str,
    uv: Uv,
    python: str,
    selection: Selection,
    stored: Mapping[str, Revision],
    measured: Collection[str],
) -> list[Revision]:
    """The selected releases in version order. The index is asked only if the store lacks them."""
    exact = {spec: version for spec in selection.specs if (version := _version(spec))}
    ranges = [spec for spec in selection.specs if spec not in exact] if selection.specs else [""]
    chosen = [release_id(package, version) for version in exact.values()]
    releases = dict(stored)
    if ranges or not all(release in stored for release in chosen):
        from stepwatch.sources.releases.index import offered_files

        catalogue = _Catalogue(package, offered_files(package, uv.pip))
        releases = catalogue.releases() | releases
        for version in exact.values():
            if release_id(package, version) not in releases:
                raise catalogue.unknown(version)
            if catalogue.is_yanked(version):
                log.warning("%s %s was yanked, and is measured as it was named.", package, version)
        for spec in ranges:
            line = catalogue.within(spec, python)
            chosen += line[-1:] if selection.tips_only else selection.thin(line, measured)
    return sorted((releases[each] for each in set(chosen)), key=lambda r: Version(r.name))


def installed_release(package: str, python: Interpreter | None) -> Revision:
    """The release that `python` holds, dated by its installation since no index is asked."""
    if python is None:
        raise UsageError("--installed needs an existing environment. Name it with --python PATH.")
    name = canonicalize_name(package)
    found = _version(python.lock.packages.get(name, ""))
    if found is None:
        raise UsageError(
            f"{python.executable} has no {package} installed. Install it, or correct --package."
        )
    version, date = Version(found.public), int(python.metadata[name].stat().st_mtime * 1000)
    return Revision(release_id(name, version), date, package=name, version=str(version))


class _Catalogue:
    def __init__(self, package: str, files: list["DistributionPackage"]) -> None:
        self._package = canonicalize_name(package)
        self._files: dict[Version, list[DistributionPackage]] = defaultdict(list)
        for file in files:
            if version := _version(file.version or ""):
                self._files[Version(version.public)].append(file)
        if not self._files:
            raise UsageError(
                f"No index in pip's settings offers {package!r}. If the project is published under "
                "another name, give it with --package or as `stepwatch.releases.package`."
            )

    def releases(self) -> dict[str, Revision]:
        releases = {}
        for version, files in self._files.items():
            uploads = [file.upload_time.timestamp() for file in files if file.upload_time]
            name = release_id(self._package, version)
            date = int(min(uploads, default=0) * 1000)
            releases[name] = Revision(name, date, package=self._package, version=str(version))
        return releases

    def is_yanked(self, version: Version) -> bool:
        return version in self._files and all(file.is_yanked for file in self._files[version])

    def within(self, spec: str, python: str) -> list[str]:
        """The release ids in a range, without pre-releases, yanked ones or other Pythons'."""
        contains = _range(spec)
        versions = [
            version
            for version, files in sorted(self._files.items())
            if contains(version) and any(_installable(file, python) for file in files)
        ]
        if not versions:
            raise UsageError(
                f"No release of {self._package} for Python {python} lies in {spec!r}. "
                f"The index has {min(self._files)} to {max(self._files)}."
            )
        return [release_id(self._package, version) for version in versions]

    def unknown(self, version: Version) -> UsageError:
        versions = sorted(self._files)
        below, above = [v for v in versions if v < version], [v for v in versions if v > version]
        nearest = below[-2:] + above[:2]
        return UsageError(
            f"Unknown revision: the index has no release {version} of {self._package}. "
            f"The nearest are {', '.join(map(str, nearest))}."
        )


def _range(spec: str) -> Callable[[Version], bool]:
    start, dots, end = spec.partition("..")
    try:
        if dots:
            low, high = (Version(text) if text else None for text in (start, end))
            return lambda v: (
                (not v.is_prerelease or v == high)
                and (low is None or v > low)
                and (high is None or v <= high)
            )
        specifiers = SpecifierSet(f"=={spec}" if spec[:1].isdigit() else spec)
    except (InvalidVersion, InvalidSpecifier):
        raise UsageError(
            f"Unknown revision {spec!r}. With --releases, give a version (1.6.0), "
            "a range (1.5.10..1.6.5) or a specifier ('>=1.5,<2')."
        ) from None
    return lambda v: specifiers.contains(v, prereleases=bool(specifiers.prereleases))


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _installable(file: "DistributionPackage", python: str) -> bool:
    try:
        # The newest patch stands for a minor version such as 3.11.
        fits = SpecifierSet(file.requires_python or "").contains(f"{python}.99")
    except (InvalidSpecifier, InvalidVersion):
        fits = True
    return fits and not file.is_yanked and _runs_on(file.filename, python)


def _runs_on(filename: str, python: str) -> bool:
    """Whether a file may run on this Python: any source archive, or a wheel whose tags fit."""
    minor = re.fullmatch(r"3\.(\d+)(\.\d+)?", python)
    offered = re.fullmatch(r".*-([^-]+-[^-]+-[^-]+)\.whl", filename)
    return not (minor and offered and _tags(int(minor[1])).isdisjoint(tags.parse_tag(offered[1])))


@functools.cache
def _tags(minor: int) -> frozenset[tags.Tag]:
    cpython = tags.cpython_tags((3, minor), [f"cp3{minor}", f"cp3{minor}t"])
    return frozenset([*cpython, *tags.compatible_tags((3, minor), f"cp3{minor}")])
