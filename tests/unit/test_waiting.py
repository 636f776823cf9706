"""Telling waiting from working."""

from collections import Counter

from stepwatch.analysis.profiles.profile import Function
from stepwatch.analysis.profiles.seconds import Plain, Sampled, Side, sampled_stacks, waiting_sites
from stepwatch.analysis.profiles.stacks import stack_of

RECEIVE = stack_of("calling", [(Function("multiprocessing/connection.py", "_recv"), 1)])
COMPUTE = stack_of("calling", [(Function("toy.py", "compute"), 1)])


def side(receiving_while_runnable, seconds=1.0):
    seen = Sampled(Counter({RECEIVE: 100, COMPUTE: 100}), 1, 1.0)
    runnable = Sampled(Counter({RECEIVE: receiving_while_runnable, COMPUTE: 100}), 1, 1.0)
    return Side(None, [Plain(seconds, 0.5)], sampled=[seen], working=[runnable], unpaused=[seen])


def test_a_line_of_brief_waits_is_not_work_on_one_side_alone():
    before, after = side(15), side(35)
    assert (waiting_sites(before), waiting_sites(after)) == ({RECEIVE.site}, set())
    waits = waiting_sites(before, after)
    for each in (before, after):
        assert [stack.waiting for stack in sampled_stacks(each, waits).stacks] == [True, False]


def test_the_queue_after_a_brief_nap_does_not_make_work_of_a_long_one():
    assert waiting_sites(side(90, seconds=0.003), side(1, seconds=0.1)) == {RECEIVE.site}
