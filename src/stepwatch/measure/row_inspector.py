"""Run rows untimed (looks and glances), and remember what each did at each revision."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from stepwatch.measure import capacity
from stepwatch.measure.deadline import Budget
from stepwatch.measure.executor import Executor, Task
from stepwatch.measure.lanes import in_lanes
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.options import Options
from stepwatch.measure.processes import Message
from stepwatch.measure.replies import footprint_from
from stepwatch.measure.sharing import OWN_LENGTH, Look, Sharing, is_isolated, look_from, sharing_for
from stepwatch.measure.turns import Turn
from stepwatch.model.footprints import Footprint
from stepwatch.model.records import Round, Row

_UNCOUNTED = (
    f"{OWN_LENGTH}, in code that it imports. Give it a fixed amount of work, or move the loop "
    "that reads the clock into the script."
)


class Inspected(NamedTuple):
    round: Round
    """It has no samples: only counters and a duration, or else a failure or a skip."""
    collects: bool
    """Whether the call runs a full garbage collection."""
    footprint: Footprint | None


class RowInspector:
    def __init__(self, executor: Executor, options: Options, lanes: int, budget: Budget) -> None:
        self._executor = executor
        self._options = options
        self._lanes = lanes
        self._budget = budget
        self._glances_together: dict[str, bool] = {}
        """By benchmark: whether its last row showed that both sides may run at once."""
        self._looks: dict[Row, dict[str, Look | None]] = defaultdict(dict)
        """By subject's key. None where only the first of a look's two calls worked."""
        self._counts_repeat: dict[Row, bool | None] = {}

    def looks(self, row: Row, keys: Collection[str] | None = None) -> list[Look]:
        """The complete looks at a row, for the given subjects in their order, or for all."""
        known = self._looks[row]
        return [look for key in (known if keys is None else keys) if (look := known.get(key))]

    def sharing(self, looks: Sequence[Look]) -> Sharing:
        return sharing_for(looks, capacity.free_memory(), self._lanes)

    def stretches(
        self, row: Row, keys: list[str], sharing: Sharing
    ) -> Iterator[tuple[list[str], Sharing]]:
        """Split a chain, so that revisions with no helpers are spared the coarser family timing."""
        if not sharing.as_family:
            yield keys, sharing
            return
        delegating = {key for key, look in self._looks[row].items() if look and look.delegates}
        for _, links in groupby(pairwise(keys), delegating.isdisjoint):
            stretch = [*dict.fromkeys(chain(*links))]
            yield stretch, self.sharing(self.looks(row, stretch))

    def look_at(self, turn: Turn, revisions: Mapping[str, OpenRevision]) -> dict[str, Inspected]:
        """Look at the revisions that have had no look yet, or that are to be counted again."""
        row, known = turn.row, self._looks[turn.row]
        lacking = [key for key in revisions if key not in known or key in turn.recount]
        inspected, together = {}, True
        # A second count is asked for where the first is in doubt, so it takes no short cut.
        in_full = {key for key in lacking if key in known}
        while lacking:
            looks = self.looks(row)
            tried = [x.clock_reads for x in looks if x.passed_a_trial_of_its_clock]
            for look in (each for each in looks if each.counts_repeat is not None):
                self._counts_repeat.setdefault(row, look.counts_repeat)
            repeat = self._counts_repeat.get(row)
            job = {"job": "look", "count": True, "harmless_reads": tried}
            # The first runs alone, and shows whether the others may run at the same time.
            is_parallel = together and looks and self.sharing(looks).may_look_together
            lanes = self._lanes if is_parallel else 1
            keys = {
                Task(
                    revisions[key], row, job | {"counts_repeat": key not in in_full and repeat}
                ): key
                for key in lacking[:lanes]
            }
            for task, reply in in_lanes(self._executor.perform, list(keys), lanes, self._budget):
                key, found = keys[task], look_from(reply)
                is_short = task.job["counts_repeat"] and "first" not in reply
                if is_short and ("uncounted" in reply or _was_cold(task, reply)):
                    in_full.add(key)
                elif len(keys) > 1 and (found is None or found.claims):
                    together = False
                elif not self._executor.needs_fresh_process(row, [reply]):
                    lacking.remove(key)
                    round = self._executor.as_round(task, reply)
                    if found and found.sets_its_length:
                        round = replace(round, counters={}, skipped=_UNCOUNTED)
                    inspected[key] = Inspected(
                        round, bool(reply.get("collects")), footprint_from(reply)
                    )
                    if not round.failure and round.skipped is None:
                        known[key] = found
        return inspected

    def glance(self, tasks: Sequence[Task]) -> list[Message]:
        benchmark, free = tasks[0].benchmark, capacity.free_memory()
        lanes = self._lanes if self._glances_together.get(benchmark.name) else 1
        replies = dict(in_lanes(self._executor.perform, tasks, lanes, self._budget))
        alone = all(is_isolated(reply, free) for reply in replies.values())
        self._glances_together[benchmark.name] = alone and self._options.shares_core(benchmark)
        return [replies[task] for task in tasks]


def _was_cold(task: Task, reply: Message) -> bool:
    """Whether the counted call imported what a warm one would have found loaded."""
    return bool(reply.get("imports")) and not task.benchmark.once
