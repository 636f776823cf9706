"""Which of the user's paths must be guarded, so that nothing lent can be written to."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from stepwatch.measure.isolation.layout import is_within

_MOST_GUARDED_SINGLY = 50
# Listing a whole data set can take minutes, and links such as `latest` lie near its top.
_ENTRIES_SEARCHED = 100_000


def covering(paths: Collection[str]) -> list[str]:
    """Few paths that hold all of these, since each costs a mount or a rule."""
    siblings = Counter(map(os.path.dirname, paths))
    found = {*paths, *(x for x, count in siblings.items() if count > _MOST_GUARDED_SINGLY)}
    return sorted(each for each in found if not is_within(os.path.dirname(each), found))


def ways_out(folder: str) -> Iterator[str]:
    """What a folder's links lead to, other than by a relative path within it."""
    for found in islice(_breadth_first(folder), _ENTRIES_SEARCHED):
        if found.is_symlink():
            target = os.readlink(found)
            place = os.path.normpath(os.path.join(os.path.dirname(found), target))
            leaves = os.path.isabs(target) or not is_within(place, [folder])
            if leaves and (os.path.isfile(found) or os.path.isdir(found)):
                yield os.path.realpath(found)


def scan(folder: str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as listing:  # What cannot be read is no input.
        yield from listing


def _breadth_first(top: str) -> Iterator[os.DirEntry[str]]:
    folders = [top]
    for folder in folders:
        for found in scan(folder):
            yield found
            if found.is_dir(follow_symlinks=False):
                folders.append(found.path)
