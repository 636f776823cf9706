"""Do jobs side by side, one on each core."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from stepwatch.measure.deadline import Budget, OutOfTime

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def in_lanes(
    work: Callable[[_Job, int], _Result], jobs: Sequence[_Job], lanes: int, budget: Budget
) -> Iterator[tuple[_Job, _Result]]:
    """Run `work(job, lane)` for each job, starting in order, and yield results as they end."""
    if min(lanes, len(jobs)) < 2:
        yield from ((job, work(job, 0)) for job in jobs)
        return
    free: queue.SimpleQueue[int] = queue.SimpleQueue()
    for lane in range(lanes):
        free.put(lane)

    def in_a_lane(job: _Job) -> _Result:
        lane = free.get()
        try:
            budget.check()
            return work(job, lane)
        finally:
            free.put(lane)

    with ThreadPoolExecutor(lanes) as pool:
        try:
            begun = {pool.submit(in_a_lane, job): job for job in jobs}
            for future in as_completed(begun):
                if not isinstance(future.exception(), OutOfTime):
                    yield begun[future], future.result()
        except BaseException:
            budget.cancelled = True
            raise
    budget.check()
