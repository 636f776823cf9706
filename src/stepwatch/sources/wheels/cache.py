"""Builds a wheel only for a commit that no earlier wheel can stand for."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from stepwatch.model.records import digest
from stepwatch.sources.cache import holding, last_used_first
from stepwatch.sources.commit_sources import CommitSources
from stepwatch.sources.distribution import Distribution, console_scripts, launchers
from stepwatch.sources.environments import building
from stepwatch.sources.requirements import requires_dist
from stepwatch.sources.wheels import versions
from stepwatch.sources.wheels.record import Wheel, WheelRecord, fits, learn, read_wheel

_RECORD = "record.json"
_MOST_TRIED = 20


def from_wheel(
    commit: CommitSources, folder: str, cache: Path, build: Callable[[Path], None]
) -> Distribution:
    """The project in `folder`. `build` is to put the commit's own wheel into a given place."""

    def make(place: Path) -> None:
        build(place)
        record = learn(_wheel_in(place), commit, folder)
        (place / _RECORD).write_text(json.dumps(msgspec.to_builtins(record)))

    packaging = digest(ascii((folder, commit.metadata(folder).text)))
    own = cache / f"{packaging}-{commit.id}"
    alike = [each for each in last_used_first(cache) if each.name.startswith(packaging)]
    records = ((each, _record_in(each)) for each in (own, *alike[:_MOST_TRIED]))
    fitting = (each for each, record in records if record and fits(record, commit, folder))
    with holding(next(fitting, own), make, _is_whole) as place:
        record, wheel = _record_in(place), _wheel_in(place)
    assert record
    return _distribution(record, wheel, commit, folder)


def _distribution(
    record: WheelRecord, wheel: Wheel, commit: CommitSources, folder: str
) -> Distribution:
    files = wheel.info | {path: wheel.files[path] for path in record.generated}
    requirements = requires_dist(wheel.info[wheel.metadata_path])
    if commit.id != record.commit:
        files = _restamped(files, wheel.metadata_path, record, commit)
    sources = commit.read(".", [*record.scripts.values()])
    copied = {name: sources[path] for name, path in record.scripts.items() if path in sources}
    return Distribution(
        record.name,
        folder,
        record.links,
        requirements,
        files,
        frozenset(wheel.executable),
        wheel.scripts | copied | launchers(console_scripts(wheel.info)),
    )


def _restamped(
    files: dict[str, bytes], metadata: str, record: WheelRecord, commit: CommitSources
) -> dict[str, bytes]:
    """What another commit's build made, with this one's version."""
    version = None
    if record.version_file:
        version = versions.version_in(commit, record.version_file)
    elif record.follows_tags:
        version = versions.version_by_tags(commit, record.name, record.version)
    version = version or record.version
    for path in (metadata, *record.stamps):
        if version != record.version:
            files[path] = versions.restamped(files[path], record.version, version)
        files[path] = versions.with_commit(files[path], record.commit, commit.id)
    folder = re.compile(r"^([^/-]+-)[^/]+(?=\.dist-info/)")
    return {folder.sub(rf"\g<1>{version}", path): content for path, content in files.items()}


def _wheel_in(place: Path) -> Wheel:
    return read_wheel(next(place.glob("*.whl")))


def _record_in(place: Path) -> WheelRecord | None:
    try:
        return msgspec.convert(json.loads((place / _RECORD).read_text()), WheelRecord)
    except (OSError, ValueError):
        return None


def _is_whole(place: Path) -> bool:
    return bool(_record_in(place)) and any(place.glob("*.whl")) and building.wheels_are_whole(place)
