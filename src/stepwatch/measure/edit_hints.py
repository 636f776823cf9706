"""How likely each commit of a search is to have changed a row, going by what it edits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stepwatch.measure.opening import Subject
from stepwatch.measure.sampler import Sampler
from stepwatch.model.footprints import UNSEEN, Footprint, joined
from stepwatch.model.records import Row
from stepwatch.sources.edits.revisions import Edits, edits_along
from stepwatch.sources.git.repository import Repository
from stepwatch.stats.bisection.observations import Link
from stepwatch.stats.robust import Values

_UNLIKELY = 0.03
"""The weight of a commit that touches nothing. A footprint rules none out."""
_MOST_PARSED = 40
"""In a longer stretch the names of the files must do, since parsing takes long."""


@dataclass
class EditHints:
    sampler: Sampler
    row: Row
    line: Sequence[Subject]
    repository: Repository | None
    _known: dict[tuple[int, bool], bool] = field(default_factory=dict)

    def weights(self, stretch: Link) -> Values:
        """Return one for each position after the stretch's first."""
        positions = range(stretch[0] + 1, stretch[1] + 1)
        if not self._edits:
            return np.ones(len(positions))
        parses = len(positions) <= _MOST_PARSED
        return np.array([1 if self._touches(at, parses) else _UNLIKELY for at in positions], float)

    def _touches(self, position: int, parses: bool) -> bool:
        if (position, parses) not in self._known:
            edits = self._edits.get(position)
            look = edits and (edits.touching if parses else edits.files_near)
            self._known[position, parses] = not look or any(look(self._used))
        return self._known[position, parses]

    @cached_property
    def _edits(self) -> dict[int, Edits]:
        """By position. A line of commits may begin or end with a release."""
        commits = {
            position: each.revision.id
            for position, each in enumerate(self.line)
            if not each.revision.package and each.packages is None
        }
        if not (self.repository and len(commits) > 1):
            return {}
        edits = edits_along(self.repository, [*commits.values()])
        return dict(zip([*commits][1:], edits, strict=True))

    @cached_property
    def _used(self) -> Footprint:
        ends = self.line[0], self.line[-1]
        return joined(self.sampler.footprint(self.row, each.key) or UNSEEN for each in ends)
