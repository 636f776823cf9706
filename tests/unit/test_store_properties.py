"""What holds for any store. The examples are drawn alike on every run."""

import json
import random
import statistics
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.reading import contents, copy_of_format_1, detected, read_in_every_way
from support.stores import EPOCH, commit_id, write_nights

from stepwatch import load_results
from stepwatch.fleet.merging import merge_into
from stepwatch.model.records import Failure, Revision, Round, Row
from stepwatch.store.asv.deriving import derive_asv_files
from stepwatch.store.log import BatchLog, Entry
from stepwatch.store.logs.reading import read_log
from stepwatch.store.store import Store


def examples(count):
    checks = list(HealthCheck)
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=checks,
    )


TEXT = st.text(max_size=5) | st.sampled_from(["NaN", '", ', "\n", "=é"])
NUMBERS = st.floats(-1e100, 1e100)
OUTCOMES = st.one_of(
    st.fixed_dictionaries({"samples": st.lists(NUMBERS, min_size=1, max_size=3).map(tuple)}),
    st.fixed_dictionaries({"failure": st.builds(Failure, st.just("exception"), TEXT)}),
    st.fixed_dictionaries({"skipped": TEXT}),
)
CELLS = st.dictionaries(st.tuples(st.integers(0, 2), TEXT, TEXT), OUTCOMES, min_size=1, max_size=6)


def log_batch(folder, number, cells):
    log, entries = BatchLog(folder, "box", "toy", {}), []
    for (commit, name, param), outcome in cells.items():
        row, started = Row(name, "v", (param,)), EPOCH + number * 1000 + len(entries)
        entries.append(Entry(revision=Revision(commit_id(commit), EPOCH + commit)))
        entries.append(Entry(round=Round(commit_id(commit), "e", row, started, "fork", **outcome)))
    for entry in entries:
        log.append(entry)
    derive_asv_files(Store(folder), log, ())
    return log, entries


def values(folder):
    table = load_results(folder)
    cells = zip(table.revision, table.benchmark, table.params, table.value, strict=True)
    return {(commit, name, json.loads(params)["param1"]): x for commit, name, params, x in cells}


@examples(20)
@given(CELLS)
def test_a_store_round_trips_through_its_logs_and_through_asvs_files_alone(cells):
    expected = {
        (commit_id(commit), name, param): statistics.median(outcome["samples"])
        for (commit, name, param), outcome in cells.items()
        if "samples" in outcome
    }
    with tempfile.TemporaryDirectory() as folder:
        log, entries = log_batch(Path(folder), 0, cells)
        assert read_log(log.path) == ([Entry(format=1, batch=log.batch), *entries], None)
        assert values(folder) == expected
        log.path.unlink()
        assert values(folder) == expected


@examples(15)
@given(st.lists(CELLS, min_size=2, max_size=4))
def test_files_that_were_derived_batch_by_batch_equal_those_derived_at_once(batches):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for number, cells in enumerate([*batches, batches[0]]):
            log, _ = log_batch(folder, number, cells)
        warm = contents(folder)
        for path in folder.rglob("*.json"):
            path.unlink()
        derive_asv_files(Store(folder), log, ())
        assert contents(folder) == warm


@examples(8)
@given(st.integers(-12, 12), st.integers(3, 9), st.sampled_from([0.5, 1.06, 1.5]))
def test_detection_ignores_the_unit(exponent, step, ratio):
    def changes(unit):
        with tempfile.TemporaryDirectory() as folder:
            cost = lambda name, commit, _: unit * (ratio if commit >= step else 1)  # noqa: E731
            write_nights(Path(folder), 12, cost, lambda night: 1 + night % 3 / 5)
            found = detected(folder)["changes"]
        return {(each["benchmark"], each["after"]): each["ratio"] for each in found}

    plain = changes(1)
    assert plain or ratio == 1.06
    assert changes(10.0**exponent) == pytest.approx(plain)


ABSURD = [1e308, -1e308, 5e-324, 0, -1, 10**14, -(10**13), 2**63, 10**400]


def with_absurd_numbers(value, chance):
    if isinstance(value, dict):
        return {k: x if k == "format" else with_absurd_numbers(x, chance) for k, x in value.items()}
    if isinstance(value, list):
        return [with_absurd_numbers(each, chance) for each in value]
    return (
        chance.choice(ABSURD) if type(value) in (int, float) and chance.random() < 0.04 else value
    )


@pytest.mark.parametrize("seed", range(3))
def test_absurd_numbers_crash_nothing(tmp_path, seed):
    folder, chance = copy_of_format_1(tmp_path / "results"), random.Random(seed)
    for path in sorted(folder.rglob("*.json*")):
        text = path.read_text("utf-8")
        lines = text.splitlines() if path.suffix == ".jsonl" else [text]
        changed = (with_absurd_numbers(json.loads(line), chance) for line in lines)
        path.write_text("".join(json.dumps(each) + "\n" for each in changed))
    assert read_in_every_way(folder)["points"] > 10
    merge_into(Store(folder), [])


@pytest.mark.parametrize("ends", [(1e308, -1e308), (5e-324, 1e100), (1e100, 1e-300), (-1e100, 0)])
def test_absurd_steps_crash_nothing(store, ends):
    for index in range(16):
        level = ends[index // 8]
        store.write(index, {"time_a": level * store.noisy(0.9), "track_a": level, "time_b": 1})
    write_nights(store.folder, 6, lambda name, commit, _: ends[commit // 3] / 2, lambda _: 1)
    assert read_in_every_way(store.folder)["points"] >= 16
