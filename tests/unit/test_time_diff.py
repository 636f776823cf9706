"""What a busy machine does to samples must not change the function that is named."""

from collections import Counter

import numpy as np
import pytest
from support.profiles import counts, stack

from stepwatch.analysis.profiles.profile import Function, read_profiles
from stepwatch.analysis.profiles.seconds import Plain, Sampled, Side
from stepwatch.analysis.profiles.time_diff import TimeDiff

LOAD, FETCH, COPY, SEED = (Function("toy.py", name) for name in ("load", "fetch", "copy", "seed"))
SELECT = Function("selectors.py", "_PollLikeSelector.select")
SERVE = Function("multiprocessing/resource_sharer.py", "_ResourceSharer._serve")
ACCEPT = Function("socket.py", "socket.accept")
BLOCK = Function("", "<method 'acquire' of '_thread.lock' objects>")

CALLS = {(LOAD, SELECT): 8, (SELECT, BLOCK): 8, (SERVE, ACCEPT): 8, (FETCH, SEED): 1}
WAITING = stack("calling", LOAD, SELECT)
COPYING, SEEDING = (stack("process", FETCH, each) for each in (COPY, SEED))
LISTENING = stack("process", SERVE, ACCEPT)


def sampled(samples):
    """One call, at 500 samples a second."""
    return Sampled(Counter(samples), 1, samples.get(WAITING, 100) / 500)


def side(profile, seconds, repeats):
    every = [*map(sampled, repeats)]
    running = [
        each._replace(samples=Counter({s: each.samples[s] for s in (COPYING, SEEDING)}))
        for each in every
    ]
    plain = [Plain(each, 0.02) for each in seconds]
    return Side(profile, plain, sampled=every, working=running, unpaused=every)


def loader(cheap, costly, seconds=(0.2,)):
    """A call that waits for a worker, and took 0.1 s."""
    before, after = read_profiles(counts(CALLS), counts(CALLS | {(FETCH, COPY): 1000}))
    return TimeDiff(side(before, [0.1], cheap), side(after, seconds, costly), True)


def names(diff):
    return [each.function for each in diff.suspects()]


USUAL = {WAITING: 200, SEEDING: 40}


def test_a_pause_in_one_repeat_settles_nothing_and_is_dropped_after_the_next():
    paused = {WAITING: 600, SEEDING: 400, COPYING: 120}
    assert not loader([USUAL], [paused]).is_settled
    calm = {WAITING: 320, SEEDING: 40, COPYING: 120}
    diff = loader([USUAL] * 2, [paused, calm])
    assert (names(diff), diff.is_settled) == (["copy"], True)


def test_extra_calls_that_hold_the_difference_are_settled_by_one_repeat():
    diff = loader([USUAL], [{WAITING: 320, SEEDING: 40, COPYING: 120}])
    assert (names(diff), diff.is_settled) == (["copy"], True)


def test_a_wait_for_a_worker_settles_nothing_while_its_work_is_unclear():
    diff = loader([USUAL] * 2, [{WAITING: 400, SEEDING: 42}] * 2)
    assert diff.suspects()[0].waiting == pytest.approx(0.1, rel=0.05)
    assert not diff.is_settled


def test_a_workers_extra_calls_come_before_the_wait_for_them_where_a_pause_hides_their_time():
    def profile(copies):
        reply = counts({(LOAD, SELECT): 8, (SELECT, BLOCK): 8})
        (worker,) = counts({(FETCH, COPY): copies})["tables"]
        reply["tables"][0]["functions"][1][4:] = 0.1, 0.1
        worker["functions"][1][4:] = [copies / 400] * 2
        worker["calls"][0][3] = copies / 400
        reply["tables"].append(worker | {"lane": "process"})
        return reply

    before, after = read_profiles(profile(1), profile(40))
    cheap = side(before, [0.1], [{WAITING: 200, COPYING: n} for n in (5, 400)])
    costly = side(after, [0.2], [{WAITING: 400, COPYING: 200}] * 2)
    assert names(TimeDiff(cheap, costly, True))[0] == "copy"


def test_a_slow_repeat_does_not_hide_work_that_every_repeat_shows():
    costly = [{WAITING: 200 + n, SEEDING: 40, COPYING: n} for n in (80, 500)]
    assert names(loader([USUAL] * 2, costly)) == ["copy"]


def test_a_thread_that_listens_as_long_as_the_worker_runs_is_no_cause():
    costly = {WAITING: 400, SEEDING: 40, COPYING: 30, LISTENING: 400}
    assert names(loader([USUAL | {LISTENING: 200}] * 2, [costly] * 2)) == ["copy"]


def test_a_call_that_lost_its_workers_time_to_the_queue_is_not_the_quickest():
    costly = {WAITING: 320, SEEDING: 40, COPYING: 120}
    diff = loader([USUAL] * 3, [costly] * 3, seconds=(0.24, 0.003, 0.2))
    assert diff.whole == pytest.approx(0.1)


@pytest.mark.parametrize(("own", "expected"), [(0, "copy"), (25, "copy"), (100, "fetch")])
def test_a_new_caller_that_mostly_passes_on_is_not_named(own, expected):
    load, seed, fetch, copy = (f._replace(file="/own/toy.py") for f in (LOAD, SEED, FETCH, COPY))
    calls = {(load, seed): 1}, {(load, seed): 1, (load, fetch): 8, (fetch, copy): 8}
    before, after = read_profiles(*(counts(each) | {"root": "/own"} for each in calls))
    usual = {stack("calling", load, seed): 100}
    added = {stack("calling", load, fetch): own, stack("calling", load, fetch, copy): 200 - own}
    cheap = Side(before, [Plain(0.1, 1)], sampled=[Sampled(Counter(usual), 1, 0.2)] * 2)
    costly = Side(after, [Plain(0.3, 1)], sampled=[Sampled(+Counter(usual | added), 1, 0.6)] * 2)
    assert names(TimeDiff(cheap, costly, True))[0] == expected


def explain_parts(random, clump, slowdown):
    """Twelve equal parts, of which the first may get slower, sampled until that is settled."""
    parts = [Function("toy.py", f"part_{i}") for i in range(12)]
    calls = counts({(LOAD, each): 1 for each in parts})
    costs = np.full(12, 1e-3), np.array([slowdown, *[1] * 11]) * 1e-3
    profiles = read_profiles(calls, calls)
    sides = [Side(x, [Plain(cost.sum(), 1)]) for x, cost in zip(profiles, costs, strict=True)]
    for seconds in (0.3, 0.6, 1.2, 2.0):
        for one, cost in zip(sides, costs, strict=True):
            taken = clump * random.multinomial(int(500 * seconds / clump), cost / cost.sum())
            samples = {stack("calling", LOAD, f): n for f, n in zip(parts, taken, strict=True) if n}
            one.sampled.append(Sampled(Counter(samples), 10, seconds))
        if (diff := TimeDiff(*sides, True)).is_settled:
            break
    return diff


@pytest.mark.parametrize(
    ("clump", "slowdown", "expected"),
    [(1, 1, []), (12, 1, []), (1, 3, ["part_0"]), (12, 8, ["part_0"])],
)
def test_samples_that_come_in_clumps_name_only_what_is_slower(clump, slowdown, expected):
    random = np.random.default_rng(0)
    answers = [names(explain_parts(random, clump, slowdown)) for _ in range(40)]
    assert answers.count(expected) >= 39


def test_a_clump_counts_as_one_sample_for_the_flame_graph():
    diff = explain_parts(np.random.default_rng(0), clump=12, slowdown=1)
    assert diff.independent_samples == pytest.approx(diff.costly.samples / 12, rel=0.5)
