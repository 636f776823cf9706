"""Watch a look from outside, where all its threads and children can be seen."""

import time
from pathlib import Path

from stepwatch.measure.family import Family, Moment
from stepwatch.measure.processes import Message

_MOMENTS_FOR_EACH_LISTING = 5
_FEWEST_MOMENTS = 8


class FamilyWatch:
    def __init__(self, worker: int, own_folder: Path) -> None:
        self._family = Family(worker)
        self._own_folder = own_folder.resolve()
        self._moments: list[tuple[float, Moment]] = []
        self._written: set[str] = set()

    def glance(self) -> None:
        self._moments.append((time.perf_counter(), self._family.moment()))
        if not len(self._moments) % _MOMENTS_FOR_EACH_LISTING:
            self._written |= self._family.written_by_children()

    def added_to(self, look: Message) -> Message:
        """The look's reply, with what its family did in the counted call."""
        if "again" not in look:
            return look
        start, end = look["again"]["start"], look["again"]["end"]
        moments = [moment for when, moment in self._moments if start < when < end]
        claims = [x for x in self._written if not Path(x).is_relative_to(self._own_folder)]
        seen: Message = {"claims": [*look["claims"], *claims]}
        if len(moments) >= _FEWEST_MOMENTS:
            seen["family"] = {
                "waiting": sum(each.is_waiting for each in moments) / len(moments),
                "parallel": sum(each.runnable > 1 for each in moments) / len(moments),
            }
        return look | seen
