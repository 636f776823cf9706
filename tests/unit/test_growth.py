"""Growth: the exponent, its changes and projecting with it."""

import math
import random

import numpy as np
import pytest
from support.stores import commit_id
from support.sweeps import SIZES, write_sweeps

from stepwatch.errors import UsageError
from stepwatch.jobs.detect import Results, detect
from stepwatch.jobs.growth import Size, growth
from stepwatch.measure.options import Options
from stepwatch.stats.growth.exponents import fit_growth
from stepwatch.stats.growth.growth_change import Sides, is_new_shape
from stepwatch.store.store import Store


def growth_changes(store):
    found = detect(Results(Store(store.folder))).changes
    return [(change.after.id, change.kind) for change in found if change.metric == "growth"]


def test_the_exponent_needs_three_sizes_with_a_positive_value():
    assert fit_growth([1, 2, 4, 8, 16], [0, 12, 48, 192, None]).exponent == pytest.approx(2)
    assert fit_growth([1, 2, 4], [1, math.nan, 4]) is None
    assert fit_growth([2, 2, 4], [1, 1, 4]) is None


def test_the_interval_covers_the_exponent_as_often_as_it_says():
    scatter, covered = random.Random(1), 0
    for _ in range(400):
        rounds = [[n**1.5 * scatter.lognormvariate(0, 0.2) for _ in range(4)] for n in SIZES]
        low, high = fit_growth(SIZES, np.median(rounds, axis=1), rounds).interval
        covered += low < 1.5 < high
    assert 0.92 < covered / 400 < 0.995


@pytest.mark.parametrize(
    "cost",
    [lambda n: 300 + 2 * n, lambda n: 50 + n * n, lambda n: n**0.5, lambda n: 7, lambda n: 9 / n],
)
def test_a_far_projection_follows_the_curve(cost):
    fit = fit_growth(SIZES, [*map(cost, SIZES)], [[cost(n)] * 2 for n in SIZES])
    assert fit.at(1e6) == pytest.approx(cost(1e6), rel=0.01)
    low, high = fit.interval_at(1e6)
    assert low <= fit.at(1e6) <= high


@pytest.mark.parametrize(
    ("before", "after", "real"),
    [
        (lambda n: n, lambda n: n * n, True),
        (lambda n: 1000 * n, lambda n: n * n, True),
        (lambda n: 30 + n, lambda n: 30 + n * n, True),
        (lambda n: 5 + 0 * n, lambda n: n, True),
        (lambda n: 30 + n, lambda n: n, False),
        (lambda n: 30 + n, lambda n: n / 10, False),
        (lambda n: 30 + n, lambda n: 30 + 5 * n, False),
        (lambda n: 500 + n * n, lambda n: n * n, False),
        (lambda n: 500 + n * n, lambda n: n * n / 3, False),
        (lambda n: 30 / n + 1, lambda n: 1 + 0 * n, False),
    ],
)
def test_an_overhead_is_no_change_of_shape(before, after, real):
    sizes = np.array(SIZES, float)
    assert is_new_shape(Sides(sizes, before(sizes), after(sizes)), 0.05, False) == real
    assert is_new_shape(Sides(sizes, after(sizes), before(sizes)), 0.05, False) == real
    assert is_new_shape(Sides(sizes, 1 / before(sizes), 1 / after(sizes)), 0.05, True) == real


def test_it_joins_the_incident_of_the_same_revision(store):
    write_sweeps(store, [lambda n: n] * 12 + [lambda n: n * n] * 12)
    (incident,) = detect(Results(Store(store.folder))).incidents
    assert [change.metric for change in incident.changes] == ["growth", *["value"] * 3]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda n: 30 + n, lambda n: n),
        (lambda n: n, lambda n: 30 + n),
        (lambda n: n, lambda n: 1.8 * n),
        (lambda n: n**0.02, lambda n: n**0.05),
        (lambda n: 0, lambda n: n),
        (lambda n: 20 + n * n, lambda n: 20 + n * n if n < 64 else None),
    ],
)
def test_what_is_no_change_of_growth(store, before, after):
    write_sweeps(store, [before] * 12 + [after] * 12, sizes=[1, 2, 4, 64])
    assert growth_changes(store) == []


def test_a_rate_that_begins_to_fall_with_size_is_a_regression(store):
    write_sweeps(store, [lambda n: 9] * 12 + [lambda n: 9 / n] * 12, higher_is_better=True)
    assert growth_changes(store) == [(commit_id(12), "regression")]


def test_bad_input(store):
    def refuses(message, at=None, revision=None, metric="value"):
        everything = Options.parse((), (), False, None)
        with pytest.raises(UsageError, match=message):
            size = at and Size.parse(at)
            growth(Results(Store(store.folder)), revision, everything, metric, size)

    write_sweeps(store, [lambda n: n] * 2, size_param="count")
    refuses("'count' names no parameter. Use one of: n.")
    write_sweeps(store, [len] * 2, sizes=["s", "mm", "lll"])
    refuses("at least 3 positive numbers")
    write_sweeps(store, [lambda n: n] * 2)
    refuses("sets no size_bytes", at="4GB")
    refuses("is no size", at="lots")
    refuses("is no size", at="-1")
    refuses("names no measured revision", revision="v9")
    refuses("has the metric 'calls'", metric="calls")
