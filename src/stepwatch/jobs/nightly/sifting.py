"""Which rows to measure at a commit between two that were measured in full."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from stepwatch.analysis.findings import Findings
from stepwatch.fleet.shards import SAME_NIGHT
from stepwatch.model.footprints import UNSEEN, Footprint
from stepwatch.model.records import Row
from stepwatch.sources.edits.revisions import Edits, edits_along
from stepwatch.sources.git.repository import Repository
from stepwatch.store.history import Setting
from stepwatch.store.log import now
from stepwatch.store.store import Store

LONGEST_SIFTED = 200
"""A longer gap is first surveyed in all rows, since today's footprints say little of it."""
Wanted = dict[str, set[str]]
"""The labels of rows, by commit."""


@dataclass
class Sieve:
    """Holds the edits of commits against what the rows use."""

    repository: Repository
    footprints: dict[str, Footprint]
    """By the row's label."""
    _edits: dict[str, Edits] = field(default_factory=dict)

    def touched(self, commits: Sequence[str], labels: Collection[str], until: float) -> Wanted:
        """Say what each commit after the first touches, from the newest, while there is time."""
        if not self._edits.keys() >= {*commits[1:]}:
            self._edits |= zip(commits[1:], edits_along(self.repository, commits), strict=True)
        used = {label: self.footprints.get(label, UNSEEN) for label in labels}
        return {
            commit: {
                label for label, each in used.items() if any(self._edits[commit].touching(each))
            }
            for commit in reversed(commits[1:])
            if time.monotonic() < until
        }

    def overlooked(
        self, store: Store, setting: Setting, line: Sequence[str], labels: Collection[str]
    ) -> Wanted:
        """Say which rows tonight's commits touch and lack, as after a shard was lost."""
        coverage = store.coverage(setting)
        wanted: Wanted = {}
        for parent, commit in pairwise(line[-LONGEST_SIFTED:]):
            known = coverage.get(commit)
            if known and known.own and now() - known.began < SAME_NIGHT:
                lacking = [x for x in labels if not _was_tried(store, setting, x, commit)]
                wanted |= self.touched([parent, commit], lacking, math.inf) if lacking else {}
        return wanted


def unplaced(
    findings: Findings, store: Store, setting: Setting, lines: Sequence[Sequence[str]]
) -> Wanted:
    """Say where to measure each row that has stepped somewhere among commits that it left out."""
    wanted: Wanted = defaultdict(set)
    places = [{commit: number for number, commit in enumerate(line)} for line in lines]
    for change in findings.changes:
        is_step = change.matters and not (change.is_counter or change.gradual or change.retired)
        if is_step and change.series.setting == setting and change.cause in ("code", "unknown"):
            label, ends = change.series.row.label, (change.before.id, change.after.id)
            between = _between(*ends, lines, places)
            if left := [each for each in between if not _was_tried(store, setting, label, each)]:
                # The later end was most often measured because it touches the row.
                for commit in (left[-1], left[len(left) // 2]):
                    wanted[commit].add(label)
    return wanted


def _between(
    before: str, after: str, lines: Sequence[Sequence[str]], places: Sequence[Mapping[str, int]]
) -> Sequence[str]:
    for line, place in zip(lines, places, strict=True):
        if before in place and after in place:
            return line[place[before] + 1 : place[after]]
    return ()


def _was_tried(store: Store, setting: Setting, label: str, commit: str) -> bool:
    history, coverage = store.history, store.coverage(setting).get(commit)
    if coverage and label in _labels(coverage.rows):
        return True
    is_attempted = commit in history.attempts.get(setting, {})
    return is_attempted and label not in (history.offered(setting, commit) or ())


@lru_cache(maxsize=16)
def _labels(rows: frozenset[Row]) -> frozenset[str]:
    return frozenset(row.label for row in rows)
