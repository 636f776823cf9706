"""The ids on a site that was published before its store kept a record of them."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from stepwatch.store.identities import FORMAT, Identity

log = logging.getLogger(__name__)

_Change = dict[str, Any]


def published_ids(site: Path) -> list[Identity]:
    """Of all its projects."""
    changes: dict[tuple[Path, str], list[_Change]] = defaultdict(list)
    try:
        for project in sorted(site.glob("data/*/")):
            for change in _changes(project):
                changes[project, PurePosixPath(change["incident"]).stem].append(change)
        return [_identity(name, each) for (_, name), each in changes.items()]
    except (OSError, ValueError, LookupError, TypeError) as error:
        log.warning("The ids on the site at %s cannot be read, and so may change: %r", site, error)
        return []


def _changes(project: Path) -> Iterator[_Change]:
    for rows in sorted(project.glob("rows/*.js")):
        revisions = [each[0] for each in _provided(project / "lines" / rows.name)["revisions"]]
        for row in _provided(rows)["rows"]:
            for change in (*row["changes"], *row["growthChanges"]):
                if change["incident"]:
                    span = revisions[change["since"]], revisions[change["x"]]
                    yield change | {"benchmark": row["benchmark"], "span": span}


def _provided(script: Path) -> Any:
    """The second argument of its one call."""
    arguments = script.read_text("utf-8").strip().removeprefix("provide(").rstrip(");")
    return json.loads(f"[{arguments}]")[1]


def _identity(name: str, changes: list[_Change]) -> Identity:
    spans = Counter(each["span"] for each in changes)
    lead = max(changes, key=lambda each: (spans[each["span"]], abs(each["size"] or 0)))
    return Identity(
        format=FORMAT,
        id=name,
        kind=lead["kind"],
        span=lead["span"],
        benchmarks=tuple(sorted({each["benchmark"] for each in changes})),
        size=max(abs(each["size"] or 0) for each in changes) or None,
        artefact=lead["runner"],
        alarmed=any(each["open"] for each in changes),
    )
