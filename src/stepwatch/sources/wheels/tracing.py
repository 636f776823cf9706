"""Where in a commit each file of its wheel came from, as the files' contents show."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple

from stepwatch.sources.commit_sources import inside


class Origins(NamedTuple):
    links: dict[str, str]
    """The source of each file or folder of the wheel that its parent's source does not hold."""
    generated: list[str]
    """The wheel's files that the commit lacks."""
    doubtful: list[str]
    """Sources so alike that the wheel may have come from either."""


def source_of(path: str, links: Mapping[str, str]) -> str | None:
    """Where a path of the wheel belongs in the repository."""
    whole = PurePosixPath(path)
    linked = next((each for each in (whole, *whole.parents) if str(each) in links), None)
    return str(PurePosixPath(links[str(linked)], whole.relative_to(linked))) if linked else None


def trace(files: Mapping[str, bytes], blobs: Mapping[str, str], project_dir: str) -> Origins:
    origins, matches = Origins({}, [], []), _matches(files, blobs)
    for path in sorted({*files, *matches}, key=lambda path: (path.count("/"), path)):
        inherited, counts = source_of(path, origins.links), matches[path]
        if inherited and files.get(path) == b"":  # All empty files are alike.
            counts = Counter({inherited: 1} if inherited in counts else {})
        ranks = {
            source: (count, source == inherited, _name(source) == _name(path))
            for source, count in counts.items()
        }
        best = max(ranks.values(), default=None)
        likeliest = sorted(source for source, rank in ranks.items() if rank == best)
        if not likeliest and path in files:
            origins.generated.append(path)
        elif likeliest and likeliest != [inherited]:
            origins.links[path] = max(likeliest, key=lambda each: inside(each, project_dir))
            origins.doubtful.extend(likeliest if len(likeliest) > 1 else ())
    return origins


def _matches(files: Mapping[str, bytes], blobs: Mapping[str, str]) -> dict[str, Counter[str]]:
    """For each file and folder of the wheel, how many of its files each possible source holds."""
    tracked = defaultdict(list)
    for path, blob in blobs.items():
        tracked[_name(path), blob].append(path)
    algorithm = "sha1" if len(next(iter(blobs.values()))) == 40 else "sha256"
    matches: dict[str, Counter[str]] = defaultdict(Counter)
    for path, content in files.items():
        blob = hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()
        for source in tracked[_name(path), blob]:
            ours, theirs = path, source
            while ours and _name(ours) == _name(theirs):
                matches[ours][theirs] += 1
                ours, theirs = ours.rpartition("/")[0], theirs.rpartition("/")[0]
            if ours and content:  # A folder may have another name in the wheel.
                matches[ours][theirs or "."] += 1
    return matches


def _name(path: str) -> str:
    return path.rpartition("/")[2]
