"""The judge and the planner of `run` together, on simulated runners."""

import random

import pytest
from verdicts import RANDOM_INPUT, RUNNERS, Runner, trial


@pytest.mark.parametrize("runner", RUNNERS)
def test_flat_histories_stay_quiet_and_steps_are_found(runner):
    runner = RUNNERS[runner](random.Random(7))
    flat = [verdict for _ in range(100) for verdict in trial(runner, [1.0] * 6)[0]]
    assert flat.count("higher") <= 1
    stepped = [trial(runner, [1.0, 1.0, 1.3, 1.3])[0][1] for _ in range(50)]
    assert stepped.count("higher") >= 47


def test_only_doubt_earns_more_rounds():
    def rounds(scatter):
        runner = Runner(random.Random(7), scatter)
        return trial(runner, [1.0] * 6)[1]

    assert rounds(0.005) <= 3
    # A revision has two neighbours, and each comparison may take 20 rounds.
    assert 4 < rounds(0.15) <= 40


def test_an_input_that_is_drawn_at_import_raises_no_alarm():
    (make_runner,) = RANDOM_INPUT.values()
    runner = make_runner(random.Random(7))
    verdicts = [trial(runner, [1.0, 1.0])[0][0] for _ in range(200)]
    assert verdicts.count("higher") + verdicts.count("lower") <= 3
