"""Names what was not measured, and says why."""

from collections import defaultdict
from collections.abc import Iterable, Iterator


def skip_sentences(skipped: Iterable[tuple[str, str]]) -> Iterator[str]:
    """One sentence for each reason, from the rows' labels and their reasons."""
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for label, reason in sorted(set(skipped)):
        groups[reason.rstrip(".") or "no reason given"][label.partition("(")[0]].append(label)
    for reason, benchmarks in groups.items():
        names = (f"{name} ({len(x)} rows)" if x[1:] else x[0] for name, x in benchmarks.items())
        yield f"Skipped {', '.join(names)}: {reason}."
