"""The statistics and the scheduler, with no clock and no process."""

import random
from functools import partial

import pytest

from stepwatch.measure.planners.run import RowSchedule
from stepwatch.model.records import VALUE, Batch, Benchmark, Revision, Round, Row, own_rounds
from stepwatch.report.wording import size_in_words
from stepwatch.sources.lineage import Lineage
from stepwatch.stats import pairs as stats
from stepwatch.stats.pairs import Assumption, Difference, Pair
from stepwatch.store.history import Setting
from stepwatch.store.log import Entry
from stepwatch.store.store import Store
from stepwatch.verdicts.pairing import compare_partners, compare_revisions

NOISY = Assumption(noise=0.03)
TRACKED = Assumption(noise=0.03, may_be_exact=True)


def judge(pairs, assumption=NOISY):
    return stats.judge([Pair(*each) for each in pairs], assumption, threshold=0.05)


def test_the_interval_holds_the_true_ratio_at_all_looks_together():
    noise = random.Random(7)
    missed = 0
    for _ in range(300):
        pairs = [
            (noise.lognormvariate(0, 0.05), noise.lognormvariate(0.2, 0.05)) for _ in range(20)
        ]
        intervals = [judge(pairs[:count]).interval for count in range(3, 21)]
        missed += not all(low < 1.2214 < high for low, high in intervals)
    assert missed <= 15


def test_a_change_must_show_in_more_than_one_import():
    def verdict(*loads):
        return judge([(1, 1.3 + i / 1000, load) for i, load in enumerate(loads)]).verdict

    assert (verdict(*"a" * 30), verdict(*"aabb")) == ("inconclusive", "higher")
    assert judge([(1, 1.3 + i / 1000, "a") for i in range(30)] + [(1, 1, "b")]).changed is False


def test_detect_and_compare_give_one_verdict_and_levels_that_make_its_ratio():
    noise, row, benchmark = random.Random(7), Row("b", "", ()), Benchmark("b", type="time")
    found = []
    for _ in range(50):
        rounds = {
            side: [
                Round(
                    side,
                    "",
                    row,
                    0,
                    turn=f"t.{i}",
                    index=i,
                    method="turns",
                    load=str(i // 2),
                    samples=tuple(cost * noise.lognormvariate(0, 0.01) for _ in range(3)),
                )
                for i in range(8)
            ]
            for side, cost in (("a", 1), ("b", 1.06))
        }
        (stored,) = compare_revisions(rounds.get, {("a", "b"): 0.05}, benchmark, VALUE).values()
        turns = list(zip(*rounds.values(), strict=True))
        assert stored == compare_partners(turns, benchmark, VALUE, 0.05, among=1, decides=True)
        assert stored.levels[1] / stored.levels[0] == pytest.approx(stored.ratio)
        found.append(stored.verdict)
    assert found.count("higher") >= 45


def test_drift_cancels_and_an_outlier_is_survived():
    pairs = [(speed, 1.2 * speed) for speed in (1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6)] + [(1, 9)]
    difference = judge(pairs)
    assert (difference.verdict, difference.ratio) == ("higher", pytest.approx(1.2))


def test_the_unit_does_not_matter():
    pairs = [(1.0, 1.31), (1.02, 1.28), (0.99, 1.33)]
    tiny = judge([(before * 1e-9, after * 1e-9) for before, after in pairs])
    assert tiny.interval == pytest.approx(judge(pairs).interval)


def test_a_value_that_repeats_is_exact_and_one_that_does_not_is_noisy():
    assert judge([(100, 101), (100, 101)], TRACKED).verdict == "higher"
    assert judge([(100, 101), (101, 102)], TRACKED).verdict == "inconclusive"
    assert judge([(100, 101)], TRACKED).verdict == "inconclusive"


def test_one_lone_pair_needs_an_unmistakable_step():
    assert judge([(1, 1.2)]).verdict == "inconclusive"
    assert judge([(1, 2)]).verdict == "inconclusive"
    assert judge([(1, 3)]).verdict == "higher"


def test_an_interval_that_reaches_far_both_ways_is_given_as_two_factors():
    wide = Difference("inconclusive", 0.78, (0.05, 11.2), -0.25, 2.7, pairs=2)
    assert size_in_words(wide, timed=True) == "22 % faster (11.2× slower to 20.0× faster)"
    narrow = Difference("inconclusive", 0.78, (0.5, 1.2), -0.25, 0.44, pairs=6)
    assert size_in_words(narrow, timed=True) == "22 % faster (-20 to 50)"


def test_a_round_that_began_first_and_ended_last_is_not_lost(tmp_path):
    row, store, batch = Row("b", "", ()), Store(tmp_path), Batch("", "box", 0, "", "", {})
    stored = partial(store.rounds_of, Setting("box", ""), row)
    rules = Lineage([Revision("a", 0)], None), 2, None, lambda _: 0.05, bool
    schedule = RowSchedule(row, Benchmark("b"), {"a": 2}, stored, *rules)
    for started in (20, 10):
        store.add(batch, Entry(round=schedule.accept(Round("a", "", row, started, samples=(1,)))))
    assert len(own_rounds(stored("a"))) == 2
