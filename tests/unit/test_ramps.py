import numpy as np
import pytest

from stepwatch.stats.ramps import find_ramps

LEAST = np.log(1.05)


def noise(length, scale, seed=0):
    return scale * np.random.default_rng(seed).standard_t(5, length)


def climb(length, start, end, size):
    return size * np.clip((np.arange(length) - start) / (end - start), 0, 1)


@pytest.mark.parametrize(
    ("length", "start", "end", "size", "scale"),
    [
        (31, 0, 30, 0.3, 0.01),
        (100, 70, 99, 0.3, 0.02),
        (3000, 1500, 1530, 0.3, 0.02),
        (1000, 100, 900, 0.15, 0.02),
        (60, 20, 30, -0.2, 0.01),
        (40, 10, 18, 0.08, 0),
    ],
)
def test_a_ramp_gets_its_range_and_size(length, start, end, size, scale):
    (ramp,) = find_ramps(climb(length, start, end, size) + noise(length, scale), LEAST)
    assert (ramp.start, ramp.end) == pytest.approx((start, end), abs=(end - start) / 6)
    assert ramp.size == pytest.approx(size, rel=0.12)
    assert abs(ramp.size - size) < ramp.margin


def test_with_no_least_size_a_small_ramp_is_found():
    (ramp,) = find_ramps(climb(80, 20, 60, 0.04) + noise(80, 0.0003), 0)
    assert ramp.size == pytest.approx(0.04, rel=0.1)


def test_climbs_with_a_long_rest_between_them_are_two_and_so_is_a_descent():
    logs = climb(600, 50, 80, 0.2) + climb(600, 300, 330, 0.25) + climb(600, 500, 520, -0.3)
    found = find_ramps(logs + noise(600, 0.01), LEAST)
    assert [each.size for each in found] == pytest.approx([0.2, 0.25, -0.3], abs=0.02)


@pytest.mark.parametrize("scale", [0.005, 0.03, 0.1])
def test_noise_outliers_and_a_missed_step_are_no_ramps(scale):
    for seed in range(60):
        logs = noise(length := 10 + 7 * seed, scale, seed)
        logs[-2:] += [0.2, 0.4] if seed % 3 == 1 else 0
        logs[length // 2 :] += 0.3 if seed % 3 == 2 else 0
        assert find_ramps(logs, LEAST) == [], seed
