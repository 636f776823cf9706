"""Telling waiting from working."""

from collections import Counter

from stepwatch.analysis.profiles.profile import Function
from stepwatch.analysis.profiles.seconds import Plain, Sampled, Side, sampled_stacks, waiting_sites
from stepwatch.analysis.profiles.stacks import stack_of

RECEIVE = stack_of("calling", [(Function("multiprocessing/connection.py", "_recv"), 1)])
COMPUTE = stack_of("calling", [(Function("toy.py", "compute"), 1)])


def side(receiving_while_runnable):
    seen = Sampled(Counter({RECEIVE: 100, COMPUTE: 100}), 1, 1.0)
    runnable = Sampled(Counter({RECEIVE: receiving_while_runnable, COMPUTE: 100}), 1, 1.0)
    return Side(None, [Plain(1.0, 0.5)], sampled=[seen], working=[runnable])


def test_a_line_of_brief_waits_is_not_work_on_one_side_alone():
    before, after = side(15), side(35)
    assert (waiting_sites(before), waiting_sites(after)) == ({RECEIVE.site}, set())
    waits = waiting_sites(before, after)
    for each in (before, after):
        assert [stack.waiting for stack in sampled_stacks(each, waits).stacks] == [True, False]
