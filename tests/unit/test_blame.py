"""The code is accused only on evidence, and not for the suite, the harness or the day."""

import json

import pytest
from support.stores import COLUMNS, EPOCH, HOUR, commit_id, write_nights

from stepwatch import load_results
from stepwatch.jobs.detect import Results, detect
from stepwatch.report.formats.json_report import detect_report
from stepwatch.store.store import Store

DAY = 24 * HOUR


def report(store):
    return detect_report(detect(Results(Store(store.folder, may_fork=False))))


def causes(store):
    """Of the changes that reach the threshold."""
    changes = report(store)["changes"]
    return {each["cause"] for each in changes if not 0.95 < each["ratio"] < 1.05}


def write_timed(store, index, timings, **details):
    """`timings` holds the seconds and the `stats_number` of each benchmark."""
    path = store.write(index, {name: store.noisy(t) for name, (t, _) in timings.items()}, **details)
    file = json.loads(path.read_text())
    file["result_columns"] = [*COLUMNS, "stats_ci_99_a", "stats_number"]
    for name, (_, number) in timings.items():
        file["results"][name] += [[float("-inf")], [number]]
    path.write_text(json.dumps(file))


REPEATED = {
    "time_tiny": (156e-9, 70_000),
    "time_small": (2e-6, 5_500),
    "time_short": (1e-4, 110),
    "time_cached": (1e-6, 11_000),
    "time_twice": (6e-3, 2),
    "time_own_number": (1e-6, 500),
    "time_no_setup": (1e-5, 1_100),
    "time_long": (0.5, 1),
}
SINGLE = REPEATED | {
    "time_tiny": (22e-6, 1),
    "time_small": (3e-5, 1),
    "time_short": (3e-4, 1),
    "time_cached": (0.05, 1),
    "time_twice": (7e-3, 1),
    "time_own_number": (9e-6, 500),
}


@pytest.mark.parametrize(
    "late",
    [(), (12, 20, 27), range(10, 14), range(5, 20), range(10, 30, 4)],
    ids=["in order", "single commits", "a few", "a stretch", "every fourth"],
)
@pytest.mark.parametrize("sides", [(REPEATED, SINGLE), (SINGLE, REPEATED)], ids=["falls", "rises"])
def test_a_harness_that_begins_or_ceases_to_time_single_calls_is_the_suite(store, sides, late):
    for index in range(50):
        started = EPOCH + (index + 100 * (index in late)) * DAY
        timings = sides[index >= 30 or index in late]
        write_timed(store, index, timings, started=started, build=60, cpu="same")
    found = report(store)
    assert {each["cause"] for each in found["incidents"]} == {"suite"}
    moved = {each["benchmark"] for each in found["changes"]}
    assert {"time_tiny", "time_cached", "time_own_number"} <= moved
    assert moved.isdisjoint({"time_no_setup", "time_long"})


@pytest.mark.parametrize(
    ("after", "cause"), [((3e-4, 1), "suite"), ((0.012, 1), "code"), ((3e-4, 36), "code")]
)
def test_a_call_that_grew_long_enough_to_be_timed_alone_is_the_code(store, after, cause):
    for index in range(30):
        write_timed(store, index, REPEATED | ({"time_short": after} if index >= 20 else {}))
    assert causes(store) == {cause}


@pytest.mark.parametrize(("factor", "cause"), [(1.4, "runner"), (6, "suite")])
@pytest.mark.parametrize("whole", [True, False], ids=["the suite", "one benchmark"])
@pytest.mark.parametrize("follows", ["day", "commit"])
def test_old_commits_measured_late_tell_the_day_from_the_commit(
    store, follows, whole, factor, cause
):
    for index in range(50):
        late = index in (14, 22)
        slow = factor if index >= 30 or (late and follows == "day") else 1
        started = EPOCH + (index + 100 * late) * DAY
        store.write_suite(index, *((slow, 1) if whole else (1, slow)), started=started, build=60)
    otherwise = "unknown" if whole and factor > 2.5 else "code"
    assert causes(store) == {cause if follows == "day" else otherwise}


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
def test_a_regression_and_its_revert_do_not_follow_the_day(store, direction):
    for index in range(60):
        slow = 2 if 30 <= index < 34 else 1
        store.write_suite(index, 1, slow, started=EPOCH + direction * index * DAY)
    assert [each["cause"] for each in report(store)["changes"]] == ["code", "code"]


@pytest.mark.parametrize(("pause", "cause"), [(HOUR, "unknown"), (60_000, "code")])
def test_a_whole_suite_that_moves_beyond_any_runner_is_the_code_only_in_one_batch(
    store, pause, cause
):
    for index in range(40):
        factors = (8, 20) if index >= 25 else (1, 1)
        store.write_suite(index, *factors, started=EPOCH + index * pause, build=60, cpu="same")
    assert causes(store) == {cause}


def test_a_benchmark_that_follows_a_faster_runner_less_is_no_regression(store):
    for index in range(40):
        fast = index >= 25
        store.write_suite(index, *((0.5, 1.6) if fast else (1, 1)), cpu="new" if fast else "old")
    assert [(each["kind"], each["cause"]) for each in report(store)["incidents"]] == [
        ("improvement", "runner")
    ]


def log_attempts(store, since, inputs="old", unit="seconds", **of_rounds):
    """Give the nights their attempts. The arguments hold from the night `since` on."""
    for night, path in enumerate(sorted(store.folder.glob("box/batches/*.jsonl"))):
        entries, new = [*map(json.loads, path.read_text().splitlines())], night >= since
        suite = entries[2]["suite"]
        suite["id"] = suite["benchmarks"][0]["unit"] = unit if new else "seconds"
        attempt = {"env": "e", "started": entries[0]["batch"]["started"], "suite": suite["id"]}
        attempt["inputs"] = inputs if new else "old"
        for entry in entries[4:] if new else ():
            entry["round"] |= of_rounds
        entries += (
            {"attempt": attempt | {"revision": commit_id(commit), "anchor": commit != night}}
            for commit in range(max(0, night - 1), night + 1)
        )
        path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


@pytest.mark.parametrize(
    ("edit", "slower", "factor", "cause"),
    [
        ({"inputs": "new"}, "time_0", 1.5, "suite"),
        ({"inputs": "new"}, "time_", 1.5, "runner"),
        ({"inputs": "new"}, "time_", 10, "suite"),
        ({"method": "slices"}, "time_", 1.5, "suite"),
        ({"launch": "fresh"}, "time_0", 1.5, "suite"),
        ({}, "time_0", 1.5, "runner"),
    ],
)
def test_a_step_between_level_partners_is_the_suite_if_that_changed(
    store, edit, slower, factor, cause
):
    def cost(benchmark, commit, night):
        return factor if night >= 12 and benchmark.startswith(slower) else 1

    write_nights(store.folder, 20, cost, lambda night: 1, width=5)
    log_attempts(store, 12, **edit)
    assert causes(store) == {cause}


def test_a_commit_on_the_night_of_an_edit_is_still_the_code(store):
    write_nights(store.folder, 20, lambda _, commit, night: 1 + (commit >= 12), lambda night: 1)
    log_attempts(store, 12, inputs="new")
    assert causes(store) == {"code"}


def test_a_new_unit_is_a_break_and_old_values_keep_theirs(store):
    def cost(benchmark, commit, night):
        in_milliseconds = benchmark == "time_0" and night >= 8
        return (1000 if in_milliseconds else 1) * (
            2 if benchmark == "time_0" and commit >= 8 else 1
        )

    write_nights(store.folder, 14, cost, lambda night: 1)
    log_attempts(store, 8, unit="milliseconds")
    found = report(store)
    assert [(each["benchmark"], each["at"]) for each in found["breaks"]] == [
        ("time_0", commit_id(7))
    ]
    # The anchor was measured again in the new unit, so that night's commit is still judged.
    assert [(each["after"], each["cause"], each["ratio"]) for each in found["changes"]] == [
        (commit_id(8), "code", pytest.approx(2, abs=0.1))
    ]
    values = load_results(store.folder).query("benchmark == 'time_0'")
    assert values[values.value < 10].unit.tolist() == ["seconds"] * 8
    assert values[values.value > 10].unit.tolist() == ["milliseconds"] * 7


def test_slow_runs_just_before_a_step_are_no_witnesses_of_the_day(store):
    for index in range(50):
        store.write_suite(index, 1.3 if index in (28, 29) else 1, 1.3 if index >= 30 else 1)
    changes = report(store)["changes"]
    assert [(each["after"], each["cause"]) for each in changes] == [(commit_id(30), "code")]


def test_one_slow_run_of_an_old_commit_does_not_clear_the_code(store):
    for index in range(50):
        started = EPOCH + (index + 100 * (index == 14)) * DAY
        store.write_suite(index, 1, 1.4 if index >= 30 or index == 14 else 1, started=started)
    assert causes(store) == {"code"}


def test_a_new_processor_may_suit_some_benchmarks_less_than_others(store):
    factors = [1, 1.05, 1.1, 1.15, 1.2, 1.25, 1.35, 1.45]
    for index in range(40):
        new = index >= 25
        values = {f"time_{i}": store.noisy(x if new else 1) for i, x in enumerate(factors)}
        store.write(index, values, cpu="new" if new else "old")
    assert causes(store) == {"runner"}


def test_a_pool_that_gets_more_slow_runners_is_no_regression(store):
    for index in range(80):
        slow = (index % 7 == 3) != (index >= 40)
        store.write_suite(index, 1.3 if slow else 1, cpu="slow" if slow else "fast")
    assert causes(store) == {"runner"}


def test_a_runner_that_has_changed_speed_before_is_no_witness_against_the_code(store):
    for index in range(70):
        store.write_suite(index, 1.3 if index < 10 or index >= 50 else 1, cpu="same")
    assert causes(store) == {"unknown"}


@pytest.mark.parametrize("commits", [1, 30], ids=["at once", "gradually"])
def test_a_throughput_may_follow_the_runner_and_memory_does_not(store, commits):
    for index in range(70):
        slow = 1.4 ** min(max((index - 20) / commits, 0), 1)
        values = {f"time_{i}": store.noisy(slow) for i in range(6)}
        values |= {"track_rate": store.noisy(100 / slow), "peakmem_a": store.noisy(1e8 * slow)}
        store.write(index, values)
    found = {(each["benchmark"], each["cause"]) for each in report(store)["changes"]}
    untimed = {each for each in found if not each[0].startswith("time_")}
    assert untimed == {("track_rate", "unknown"), ("peakmem_a", "code")}


@pytest.mark.parametrize("minutes", [0, 20], ids=["a short suite", "a suite of hours"])
def test_small_steps_are_found_beneath_a_pool_of_runners_whatever_the_draw(store, minutes):
    for index in range(80):
        speed = store.random.choice([1, 1.2, 1.5])
        factors = [1.08 if i < 4 and index >= 20 + 12 * i else 1 for i in range(12)]
        path = store.write(
            index, {f"time_{i}": store.noisy(speed * x) for i, x in enumerate(factors)}
        )
        file = json.loads(path.read_text())
        for i, row in enumerate(file["results"].values()):
            row[COLUMNS.index("started_at")] = EPOCH + index * DAY + i * minutes * 60_000
            row[COLUMNS.index("duration")] = minutes * 60
        path.write_text(json.dumps(file))
    assert {(each["benchmark"], each["after"]) for each in report(store)["changes"]} == {
        (f"time_{i}", commit_id(20 + 12 * i)) for i in range(4)
    }


def test_a_far_jump_in_a_very_short_history_is_a_doubt(store):
    for index in range(4):
        store.write(index, {"time_a": store.noisy(3 if index == 3 else 1)})
    found = detect(Results(Store(store.folder, may_fork=False)))
    assert (found.changes, [each.after.id for each in found.doubts]) == ([], [commit_id(3)])


def test_a_step_in_a_wide_suite_is_told_from_a_step_of_the_runner(store):
    for index in range(30):
        slow = index >= 10
        values = {f"time_{i}": store.noisy(1.3 if slow else 1) for i in range(300)}
        values["time_7"] *= 1.5 if index >= 20 else 1
        store.write(index, values, build=78 if slow else 60)
    accused = [each for each in report(store)["changes"] if each["cause"] == "code"]
    assert [(each["benchmark"], each["after"]) for each in accused if each["ratio"] > 1.05] == [
        ("time_7", commit_id(20))
    ]
