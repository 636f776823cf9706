"""Watches rows at work, untimed, and remembers what each did at each revision."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stepwatch.measure import capacity
from stepwatch.measure.deadline import Budget
from stepwatch.measure.executor import Executor, Task
from stepwatch.measure.lanes import in_lanes
from stepwatch.measure.options import Options
from stepwatch.measure.processes import Message
from stepwatch.measure.sharing import Look, Sharing, is_isolated, look_from, sharing_for
from stepwatch.measure.turns import Turn
from stepwatch.model.records import Round, Row


@dataclass
class Inspection:
    """Of one row at one revision."""

    number: int | None = None
    """As in asv, the first round's calibration holds for the rest."""
    counted: bool = False
    collects: bool = False
    looked_at: bool = False
    look: Look | None = None
    unreported: Round | None = None
    """A look's counters and cost, which go into the next round."""


class RowInspector:
    def __init__(self, executor: Executor, options: Options, lanes: int, budget: Budget) -> None:
        self._executor = executor
        self._options = options
        self._lanes = lanes
        self._budget = budget
        self._glances_together: dict[str, bool] = {}
        """By benchmark: whether its last row showed that both sides may run at once."""
        self.seen: dict[Row, dict[str, Inspection]] = defaultdict(lambda: defaultdict(Inspection))

    def sharing(self, looks: Sequence[Look]) -> Sharing:
        return sharing_for(looks, capacity.free_memory(), self._lanes)

    def look_at(self, turn: Turn, tasks: dict[str, Task]) -> dict[str, Round]:
        """At those that lack a look, or are to be counted again.

        Returns the rounds of those that failed or skipped.
        """
        row, seen = turn.row, self.seen[turn.row]
        lacking = [key for key in tasks if not seen[key].looked_at or key in turn.recount]
        ended, together = {}, True
        while lacking:
            looks = [each.look for each in seen.values() if each.look]
            tried = [x.clock_reads for x in looks if x.stalled_calls and not x.follows_the_clock]
            job = {"job": "look", "count": True, "harmless_reads": tried}
            # The first is alone, and shows whether the others may have company.
            lanes = self._lanes if together and looks and self.sharing(looks).side_by_side else 1
            batch = {Task(tasks[key].opened, row, job): key for key in lacking}
            chosen = list(batch)[:lanes]
            for task, reply in in_lanes(self._executor.perform, chosen, lanes, self._budget):
                key, look = batch[task], look_from(reply)
                if len(chosen) > 1 and (look is None or look.claims):
                    together = False
                elif not self._executor.needs_fresh_process(row, [reply]):
                    lacking.remove(key)
                    round = self._executor.as_round(task, reply)
                    if round.failure or round.skipped is not None:
                        ended[key] = round
                    else:
                        collects = bool(reply.get("collects"))
                        seen[key] = Inspection(seen[key].number, True, collects, True, look, round)
        return ended

    def glance(self, tasks: Sequence[Task]) -> list[Message]:
        benchmark, free = tasks[0].benchmark, capacity.free_memory()
        lanes = self._lanes if self._glances_together.get(benchmark.name) else 1
        replies = dict(in_lanes(self._executor.perform, tasks, lanes, self._budget))
        alone = all(is_isolated(reply, free) for reply in replies.values())
        self._glances_together[benchmark.name] = alone and self._options.shares_core(benchmark)
        return [replies[task] for task in tasks]
