"""Telling waiting from working."""

from collections import Counter

import pytest
from support.profiles import counts, stack

from stepwatch.analysis.profiles.profile import Function, read_profiles
from stepwatch.analysis.profiles.seconds import Plain, Sampled, Side, sampled_stacks, waiting_sites

COMPUTE = Function("toy.py", "compute")
RECEIVE = Function("multiprocessing/connection.py", "_recv")
IS_SET, WAIT = (Function("threading.py", name) for name in ("Event.is_set", "Condition.wait"))
READ = Function("", "<built-in method posix.read>")
BLOCK = Function("", "<method 'acquire' of '_thread.lock' objects>")

CALLS = dict.fromkeys(
    [(COMPUTE, RECEIVE), (RECEIVE, READ), (COMPUTE, IS_SET), (COMPUTE, WAIT), (WAIT, BLOCK)], 8
)
RECEIVING, COMPUTING = (stack("calling", each) for each in (RECEIVE, COMPUTE))


def side(every, runnable, seconds=1.0):
    """A revision with these samples of all threads, and of those that could run."""
    profile, _ = read_profiles(counts(CALLS), counts(CALLS))
    seen, working = ([Sampled(Counter(each), 1, 1.0)] for each in (every, runnable))
    return Side(profile, [Plain(seconds, 0.5)], sampled=seen, working=working, unpaused=seen)


def receiver(while_runnable, seconds=1.0):
    every = {RECEIVING: 100, COMPUTING: 100}
    return side(every, every | {RECEIVING: while_runnable}, seconds)


def test_a_line_of_brief_waits_is_not_work_on_one_side_alone():
    before, after = receiver(15), receiver(35)
    assert (waiting_sites(before), waiting_sites(after)) == ({RECEIVING.site}, set())
    waits = waiting_sites(before, after)
    for each in (before, after):
        assert [stack.waiting for stack in sampled_stacks(each, waits).stacks] == [True, False]


def test_the_queue_after_a_brief_nap_does_not_make_work_of_a_long_one():
    assert waiting_sites(receiver(90, seconds=0.003), receiver(1, seconds=0.1)) == {RECEIVING.site}


@pytest.mark.parametrize(("samples", "is_a_wait"), [(8, False), (60, True)])
def test_a_line_of_a_working_function_waits_only_on_many_samples(samples, is_a_wait):
    other = stack("calling", COMPUTE, line=2)
    found = waiting_sites(side({COMPUTING: 60, other: samples}, {COMPUTING: 60, other: 1}))
    assert found == ({other.site} if is_a_wait else set())


def test_handing_over_the_gil_is_no_wait_for_another_thread():
    polling, blocked = (stack("thread", COMPUTE, each) for each in (IS_SET, WAIT))
    every = {COMPUTING: 100, polling: 100, blocked: 100}
    assert waiting_sites(side(every, every | {polling: 5, blocked: 5})) == {blocked.site}
