"""The store's arrays, held against the same rules applied to one round at a time."""

import math
import random
import statistics

import numpy as np
import pytest
from asv_runner.statistics import compute_stats

from stepwatch.model.records import (
    Benchmark,
    Failure,
    Round,
    Row,
    current_rounds,
    own_rounds,
)
from stepwatch.stats.sample_summary import summarise
from stepwatch.store.log import BatchLog, Entry, Suite
from stepwatch.store.rounds import Rounds
from stepwatch.store.store import Store
from stepwatch.store.tabulating import tabulate

SUITE = Benchmark("time_a", type="time"), Benchmark("track_b"), Benchmark("track_exact")


def untidy_history(seed):
    """Nights with anchors, revisions measured afresh, failures, and both ways of taking turns."""
    chance, rounds = random.Random(seed), []
    levels = np.cumprod([chance.choice([1, 1, 1, 1.03, 1.06, 0.7]) for _ in range(14)]).tolist()
    for night in range(8):
        first, noise = chance.randrange(11), chance.choice([0.002, 0.02, 0.2])
        for benchmark in SUITE:
            method = chance.choice([None, "slices", "turns"])
            for index in range(chance.randint(1, 6)):
                turn = chance.choice([f"n{night}.{len(rounds)}", f"odd{len(rounds)}.01"])
                for number in range(first, first + 4):
                    spread = 0 if benchmark.name == "track_exact" else noise
                    level = levels[number] * chance.lognormvariate(0, spread)
                    taken = {
                        "samples": tuple(
                            level * chance.lognormvariate(0, spread)
                            for _ in range(chance.randint(1, 5))
                        ),
                        "number": chance.choice([None, 7]),
                        "counters": {"calls": round(100 * levels[number])} if index < 2 else {},
                    }
                    odd = {"skipped": "no card"}, {"failure": Failure("exception", "boom")}
                    rounds.append(
                        Round(
                            *(f"c{number:02}", "e", Row(benchmark.name, "", ()), len(rounds) + 1),
                            launch=chance.choices(["fork", "fresh"], [9, 1])[0],
                            turn=turn,
                            index=index,
                            anchor=number == first,
                            duration=chance.random(),
                            method=method,
                            load=method and f"{night}.{index // 2}",
                            **chance.choices([taken, *odd], [20, 1, 1])[0],
                        )
                    )
    return rounds


def series_with_their_rounds(folder, seed):
    rounds, log = untidy_history(seed), BatchLog(folder, "box", "toy", {})
    for entry in [Entry(suite=Suite("s", SUITE)), *(Entry(round=each) for each in rounds)]:
        log.append(entry)
    table = tabulate(Store(folder))
    for series in table.all_series():
        own = {name: [] for name in sorted(table.revisions)}
        for round in (each for each in rounds if each.row == series.row):
            own[round.revision].append(round)
        yield series, own


def test_every_round_comes_back_whole():
    rounds = untidy_history(0)
    parts = [Rounds.of(rounds[start : start + 7]).to_bytes() for start in range(0, len(rounds), 7)]
    wanted = [each for each in rounds if each.revision != "c05"]
    joined = Rounds.joined(Rounds.from_bytes(x).at(lambda at: at.revision != "c05") for x in parts)
    assert len(wanted) < len(rounds)
    assert [*map(joined.record, range(len(joined["started"])))] == wanted


def test_rounds_are_in_the_order_of_time_even_before_1970(tmp_path):
    log, row = BatchLog(tmp_path, "box", "toy", {}), Row("time_a", "", ())
    for started in (5, -3, 200, 0):
        log.append(Entry(round=Round("c", "e", row, started, "fork", samples=(1,))))
    (series,) = tabulate(Store(tmp_path)).all_series()
    assert [each.started for each in series.rounds("c")] == [-3, 0, 5, 200]


@pytest.mark.parametrize("seed", range(5))
def test_a_value_is_the_median_of_the_own_rounds_or_else_of_the_anchors(tmp_path, seed):
    for series, by_revision in series_with_their_rounds(tmp_path, seed):
        values = dict(zip(series.revisions.tolist(), series.values.tolist(), strict=True))
        for revision, rounds in by_revision.items():
            standing = own_rounds(rounds) or current_rounds(rounds)
            samples = [x for round in standing for x in round.samples] or [math.nan]
            assert series.standing(revision) == (standing or rounds[-1:])
            expected = pytest.approx(statistics.median(samples), nan_ok=True)
            assert values[series.numbers[revision]] == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_arrays_of_a_row_say_what_its_rounds_do(tmp_path, seed):
    for series, by_revision in series_with_their_rounds(tmp_path, seed):
        names = sorted(by_revision, key=series.numbers.get)
        rounds = [each for name in names for each in current_rounds(by_revision[name])]
        taken = series.logged.taken()
        assert taken.revisions.tolist() == [series.numbers[each.revision] for each in rounds]
        assert taken.values.tolist() == [each.value for each in rounds]
        assert taken.lengths.tolist() == [len(each.samples) for each in rounds]
        assert taken.samples.tolist() == [x for each in rounds for x in each.samples]
        turns = [(each.turn, each.launch) for each in rounds]
        assert len({*zip(turns, taken.turns, strict=True)}) == len({*turns}) == len({*taken.turns})
        for name, count in zip(names, series.counts("calls", np.arange(len(names))), strict=True):
            counts = [x.counters["calls"] for x in series.standing(name) if x.counters]
            assert count == pytest.approx(statistics.median_low(counts or [math.nan]), nan_ok=True)


def test_the_statistics_in_result_files_are_those_of_asv():
    chance = random.Random(1)
    cells = [[chance.lognormvariate(0, 0.1) for _ in range(n)] for n in (*range(1, 30), 200)]
    found = summarise(np.concatenate(cells), np.array([*map(len, cells)]))
    for samples, ours in zip(cells, found.T, strict=True):
        theirs = compute_stats(samples, 1)[1]
        expected = [theirs[key] for key in ("ci_99_a", "ci_99_b", "q_25", "q_75")]
        assert ours.tolist() == pytest.approx(expected, rel=1e-5)
