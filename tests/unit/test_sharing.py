"""How many revisions may share a core, and how many cores take turns."""

from support.toy import write_files

from stepwatch.measure import capacity
from stepwatch.measure.sharing import Behaviour, Look, sharing_for


def look(**seen):
    busy = Behaviour(seconds=1, blocked=0, helpers=0)
    plain = {"duration": 1, "first": busy, "again": busy, "counters": {"calls": 100}, "memory": 10}
    plain |= {"claims": frozenset(), "own_clock": False, "gpu": False}
    return Look(**(plain | {"clock_reads": 0} | seen))


def test_memory_timers_and_a_gpu_limit_the_company():
    def sharing(free=10_000, **seen):
        found = sharing_for([look(), look(**seen)], free, lanes=2)
        return found.reason or (found.partners, found.side_by_side)

    assert sharing() == (13, True)
    assert sharing(free=60) == (3, False)
    assert sharing(memory=4000) == "needs too much memory"
    assert sharing(clock_reads=5, stalled_calls=101) == (3, True)
    assert sharing(clock_reads=5, stalled_calls=150) == "follows the clock"
    assert sharing(gpu=True) == "uses a GPU"
    assert sharing(again=Behaviour(1, 0, 1)) == (3, False)


def test_a_containers_limits_bound_the_lanes_and_the_memory(tmp_path):
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write_files(tmp_path, {siblings.format(cpu): f"{cpu % 3},{cpu % 3 + 3}" for cpu in range(6)})
    write_files(tmp_path, {"proc/self/cgroup": "0::/job\n", "proc/meminfo": "MemAvailable:  8 kB"})
    assert capacity.lane_cores(set(range(6)), tmp_path) == [5, 4, 3]
    assert capacity.free_memory(tmp_path) == 8192
    limits = {"cpu.max": "150000 100000", "memory.max": "5000", "memory.current": "4000"}
    write_files(tmp_path / "sys/fs/cgroup/job", limits | {"memory.stat": "inactive_file 500"})
    assert capacity.lane_cores(set(range(6)), tmp_path) == [5]
    assert capacity.free_memory(tmp_path) == 1500
