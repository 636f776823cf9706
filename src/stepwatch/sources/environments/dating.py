"""The dependencies of an earlier day, as far as they can be installed on this Python.

uv's `--exclude-newer` would fail wherever that day had no wheel for it, as with torch before 1.13
on Python 3.11. So the day's versions are preferred, and others are as little newer as will do.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from itertools import compress

import msgspec
from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from stepwatch.errors import BuildError
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.pip_settings import PipSettings
from stepwatch.sources.environments.resolving import Needs
from stepwatch.sources.environments.torch_builds import Resolution

_MOST_PASSES = 6
_AT_ONCE = 8


class DatedNeeds(Needs, frozen=True):
    day: date = date.max


def resolve_as_of(
    needs: DatedNeeds,
    resolve: Callable[[Needs, Sequence[str], bool], Resolution],
    python: Interpreter,
    pip: PipSettings,
) -> Resolution:
    """`resolve` takes the preferred versions, and whether to take the lowest where they fail."""
    calendar, found = _Calendar(needs, python, pip), resolve(needs, (), False)
    wanted: dict[str, Version] = {}
    late: set[str] = set()
    for _ in range(_MOST_PASSES):
        versions = _versions(found)
        newly_late = {n for n, version in versions.items() if version > wanted.get(n, version)}
        new = sorted(versions.keys() - wanted.keys())
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            of_the_day = dict(zip(new, pool.map(calendar.version_of, new), strict=True))
        wanted |= {name: of_the_day[name] or versions[name] for name in new}
        if newly_late <= late and all(wanted[name] == versions[name] for name in new):
            break
        late |= newly_late
        # uv takes the lowest only of what is asked for directly.
        bounds = tuple(f"{name}>={wanted[name]}" for name in sorted(late & versions.keys()))
        preferred = [f"{name}=={version}" for name, version in wanted.items() if name not in late]
        try:
            bounded = msgspec.structs.replace(needs, declared=(*needs.declared, *bounds))
            found = resolve(bounded, preferred, True)
        except BuildError:
            break
    return found


def without_dates(resolution: Resolution, pip: PipSettings) -> list[str]:
    """Its packages that have no upload times. `--exclude-newer` would hide all their versions."""
    from stepwatch.sources.releases.index import offered_files

    def lacks_dates(package: str) -> bool:
        files = offered_files(package, pip)
        return bool(files) and not any(file.upload_time for file in files)

    names = sorted(_versions(resolution))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return [*compress(names, pool.map(lacks_dates, names))]


def _versions(resolution: Resolution) -> dict[str, Version]:
    parts = (line.partition("==") for line in resolution.lines)
    return {name: Version(Version(version).public) for name, _, version in parts if version}


class _Calendar:
    def __init__(self, needs: DatedNeeds, python: Interpreter, pip: PipSettings) -> None:
        self._day, self._pip, self._python = needs.day, pip, python.lock.python
        minor = tuple(map(int, python.minor_version.split(".")))
        self._tags = {*tags.cpython_tags(minor), *tags.compatible_tags(minor)}
        self._limits: dict[str, SpecifierSet] = {}
        for line in (*needs.pins.values(), *needs.declared):
            with suppress(InvalidRequirement):
                asked = Requirement(line)
                if not asked.marker or asked.marker.evaluate(
                    {"python_version": python.minor_version}
                ):
                    name = canonicalize_name(asked.name)
                    self._limits[name] = self._limits.get(name, SpecifierSet()) & asked.specifier

    def version_of(self, package: str) -> Version | None:
        """The day's newest wheel that fits, or else the first after it."""
        from stepwatch.sources.releases.index import offered_files

        days: dict[Version, date] = {}
        for file in offered_files(package, self._pip):
            with suppress(InvalidWheelFilename, InvalidSpecifier):
                _, version, _, offered = parse_wheel_filename(file.filename)
                fits = SpecifierSet(file.requires_python or "").contains(self._python)
                if file.upload_time and fits and offered & self._tags and not file.is_yanked:
                    days[Version(version.public)] = file.upload_time.date()
        allowed = self._limits.get(package, SpecifierSet())
        versions = [*allowed.filter(each for each in days if not each.is_prerelease)]
        earlier = (each for each in versions if days[each] <= self._day)
        return max(earlier, default=None) or min(versions, default=None)
