"""Where something happened: at a revision, or between two with unmeasured ones in between."""

from collections.abc import Callable
from operator import attrgetter

from packaging.version import Version

from stepwatch.model.records import Revision

Naming = Callable[[Revision], str]
_LABEL: Naming = attrgetter("label")


def has_gap(before: Revision, after: Revision) -> bool:
    """Whether other revisions may lie between two. A store lists no releases that it lacks."""
    if before.id == after.id:
        return False
    if not (before.version and after.version):
        return after.depth != before.depth + 1
    old, new = Version(before.version), Version(after.version)
    is_next_patch = (new.major, new.minor, new.micro) == (old.major, old.minor, old.micro + 1)
    return not is_next_patch or old.is_prerelease


def place(before: Revision, after: Revision, named: Naming = _LABEL) -> str:
    """As in "at 1.5.1" or "between 1.5.1 and 1.8.0"."""
    if has_gap(before, after):
        return f"between {named(before)} and {named(after)}"
    return f"at {named(after)}"
