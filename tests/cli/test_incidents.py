"""How changes become incidents, and what people decide about them."""

import random
import subprocess

import pytest
from support.stores import commit_id, write_nights


def write_levels(store, level, indexes=range(60), benchmark="time_a", **details):
    for index in indexes:
        store.write(index, {benchmark: store.noisy(level(index))}, **details)


def test_a_sparse_series_joins_the_incident_that_a_dense_one_places(store):
    write_levels(store, lambda i: 1.15 if i >= 43 else 1, range(100))
    write_levels(store, lambda i: 1.3 if i >= 43 else 1, range(0, 100, 8), env="sparse")
    (incident,) = store.incidents()
    assert (
        incident["range"] == [incident["before"], incident["after"]] == [*map(commit_id, (42, 43))]
    )
    assert incident["interval"][0] < 1.15 < incident["interval"][1] < 1.2


def test_large_and_broad_incidents_come_first_and_fixed_ones_last(store):
    for i in range(80):
        levels = {
            "time_small": 1.1 if i >= 10 else 1,
            "time_fixed": 9 if 20 <= i < 30 else 1,
            "time_large": 3 if i >= 40 else 1,
            "time_below_threshold": 1.035 if i >= 60 else 1,
            **{f"time_broad{n}": 1.1 if i >= 50 else 1 for n in range(3)},
        }
        store.write(i, {name: store.noisy(level, 0.005) for name, level in levels.items()})
    report = store.detect()
    assert [each["after"] for each in report["incidents"]] == [
        *map(commit_id, (40, 50, 10, 20, 30))
    ]
    assert "time_below_threshold" in [change["benchmark"] for change in report["changes"]]


def test_an_incident_knows_that_it_was_fixed_and_came_back(store, toy):
    write_levels(store, lambda i: 1.3 if 15 <= i < 30 or i >= 45 else 1)
    again, first, _ = store.incidents()
    assert (first["state"], first["fixed_at"]) == ("fixed", commit_id(30))
    assert (first["came_back_at"], again["return_of"]) == (commit_id(45), first["id"])
    assert again["state"] == "open"
    assert "It has come back" in toy.stepwatch("detect", "--results", store.folder).stdout


@pytest.mark.parametrize(
    ("last", "left"), [(2, {15: 2}), (4, {15: 2, 45: 2}), (12, {15: 2, 45: 6})]
)
def test_an_open_incident_says_where_a_part_of_it_was_taken_back(store, last, left):
    write_levels(store, lambda i: [1, 4, 2, last][i // 15])
    found = {each["after"]: each for each in store.alarms()}
    assert found[commit_id(15)]["eased_at"] == commit_id(30)
    assert {after: each["now"]["ratio"] for after, each in found.items()} == {
        commit_id(at): pytest.approx(ratio, rel=0.03) for at, ratio in left.items()
    }


def test_a_failure_is_an_incident_until_it_is_repaired(store):
    for index in range(6):
        store.write(index, {"time_a": None if index >= 3 else 1})
    assert [(each["kind"], each["after"]) for each in store.alarms()] == [("broke", commit_id(3))]
    store.write(6, {"time_a": 1})
    assert [(each["kind"], each["fixed_at"]) for each in store.incidents()] == [
        ("broke", commit_id(6)),
        ("repaired", None),
    ]


def test_the_newest_point_alone_is_only_a_suspect(store):
    write_levels(store, lambda i: 2 if i == 59 else 1)
    report = store.detect("--check")
    assert [each["after"] for each in report["inconclusive"]] == [commit_id(59)]


@pytest.mark.parametrize(
    ("rules", "flagged"),
    [
        ({}, [20, 40]),
        ({"time_a": commit_id(19)[:8]}, [20, 40]),
        ({"time_a": commit_id(20)[:8]}, [40]),
        ({"time_a": None}, []),
        ({"other": None, "time_a": "unknown"}, [20, 40]),
    ],
)
def test_regressions_first_commits(store, toy, rules, flagged):
    write_levels(store, lambda i: 1.3 ** (i // 20))
    toy.configure(repo=None, regressions_first_commits=rules)
    assert [c["after"] for c in toy.json("detect")["changes"]] == [*map(commit_id, flagged)]


def test_rules_can_name_a_branch_and_a_commit_that_was_not_measured(store, toy):
    commits = [toy.commit() for _ in range(9)]
    toy.git("tag", "start", commits[4])
    for index in (0, 1, 2, 3, 5, 6, 7, 8):
        store.write(
            index, {"track_a": 100 + 10 * (index > 1) + 2 * (index > 6)}, commit=commits[index]
        )
    toy.configure(
        regressions_first_commits={".*": "start"}, regressions_thresholds={"track_a@main": 0.01}
    )
    assert [each["after"] for each in toy.json("detect")["incidents"]] == [commits[7]]


def test_an_id_survives_narrowing_shifting_and_later_incidents(store):
    def level(index):
        return 1.3 ** ((index >= 43) + (index >= 120))

    write_levels(store, level, range(0, 100, 5))
    (wide,) = store.incidents()
    write_levels(store, level, [41, 42, 43, 44, *range(100, 130)])
    narrow = next(each for each in store.incidents() if each["id"] == wide["id"])
    assert (wide["after"], narrow["after"]) == (commit_id(45), commit_id(43))
    write_levels(store, lambda i: 1, [43, 44, 45])
    assert {each["after"]: each["id"] for each in store.incidents()}[commit_id(50)] == wide["id"]


def test_a_decision_follows_its_incident_and_no_other(store, toy):
    write_levels(store, lambda i: 1.3 if i >= 143 else 1, range(100, 200, 5))
    (incident,) = store.alarms()
    toy.stepwatch("triage", "accept", incident["id"][:5], "--note", "Safer [b]locking")
    assert "Note: Safer [b]locking" in toy.stepwatch("detect", "--check").stdout

    # The range narrows, and an earlier and a later regression of the same size come to light.
    def level(index):
        return 1.3 ** ((index >= 50) + (index >= 143) + (index >= 152) - 1)

    write_levels(store, level, range(200))
    found = {each["after"]: each for each in store.incidents()}
    assert [found[commit_id(i)]["state"] for i in (50, 143, 152)] == ["open", "accepted", "open"]
    assert found[commit_id(143)]["id"] == incident["id"]
    assert len({each["id"] for each in found.values()}) == 3

    assert toy.json("triage", "reopen", incident["id"])["incidents"][0]["state"] == "open"
    assert len(store.alarms()) == 3


def test_decisions_merge_in_git_and_stock_asv_ignores_them(store, toy):
    write_levels(store, lambda i: 1.3 ** (i // 20))
    one, other = (each["id"] for each in store.alarms())

    def git(*arguments):
        subprocess.run(["git", *arguments], cwd=store.folder, env=toy.variables, check=True)

    git("init", "-qb", "main")
    git("add", "-A")
    git("commit", "-qm", "Results")
    for name, action in ((one, "dismiss"), (other, "accept")):
        git("checkout", "-qb", action, "main")
        toy.stepwatch("triage", action, name)
        git("add", "-A")
        git("commit", "-qm", action)
    git("merge", "-q", "--no-edit", "dismiss")
    states = {each["id"]: each["state"] for each in store.incidents()}
    assert states == {one: "dismissed", other: "accepted"}
    assert not list(store.folder.glob("triage/*.json"))


def test_an_unknown_id_changes_nothing(store, toy):
    write_levels(store, lambda i: 1.3 if i >= 30 else 1)
    before = store.snapshot()
    known = store.alarms()[0]["id"]
    assert "not the id of any" in toy.error("triage", "dismiss", known, "zzzzzzzz", status=2)
    assert store.snapshot() == before


def test_a_regression_that_comes_back_twice_keeps_its_history(store):
    write_levels(store, lambda i: 2 if i >= 50 and i // 10 % 2 else 1, range(100))
    assert [each["state"] for each in store.incidents()[:3]] == ["open", "fixed", "fixed"]


def test_a_benchmark_that_was_edited_and_fails_since_is_broken(store):
    for index in range(6):
        store.write(index, {"time_a": None if index >= 3 else 1}, version=str(index >= 3))
    assert [(each["kind"], each["cause"]) for each in store.alarms()] == [("broke", "unknown")]


def test_a_decision_lapses_when_the_incident_turns_out_far_larger(store, toy):
    write_levels(store, lambda i: 1.1 if i >= 30 else 1)
    (small,) = store.alarms()
    toy.stepwatch("triage", "dismiss", small["id"])
    write_levels(store, lambda i: 5 if i >= 30 else 1, benchmark="time_b", env="other")
    assert [each["id"] for each in store.alarms()] == [small["id"]]
    assert "when it seemed far smaller" in toy.stepwatch("detect").stdout


def test_a_series_that_ended_long_ago_raises_no_alarm(store):
    write_levels(store, lambda i: 2 if i >= 10 else 1, range(20))
    write_levels(store, lambda i: 1, range(20, 140), version="v2")
    assert [each["state"] for each in store.detect("--check")["incidents"]] == ["open"]


def test_branches_decide_what_is_still_open(store, toy):
    def measure(*values):
        for value in values:
            store.write(toy.commits, {"track_a": value}, commit=toy.commit())

    measure(1, 1, 1, 2, 2)
    toy.git("checkout", "-qb", "release")
    measure(2, 2)
    toy.git("checkout", "-q", "main")
    measure(1, 1)
    toy.git("checkout", "-qb", "feature")
    measure(9)
    toy.git("checkout", "-q", "main")
    toy.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    measure(1)
    toy.stepwatch("detect", "--check")
    toy.configure(branches=["main", "release"])
    assert "fixed, but not on release" in toy.stepwatch("detect", "--check", status=1).stdout


def test_a_vague_step_in_another_row_does_not_reopen_a_fixed_incident(toy):
    def cost(name, commit, night):
        if name == "time_0":
            return 1.25 if 30 <= commit < 40 else 1
        # Each night's luck blurs its place, and it is spread over pairs that each show too little.
        luck = random.Random(night).lognormvariate(0, 0.035) if name == "time_1" else 1
        return luck * 1.04 ** (name == "time_1" and min(max(commit - 29, 0), 2))

    write_nights(toy.results, 70, cost, lambda night: 1, width=6)
    found = toy.json("detect", "--results", toy.results)["incidents"]
    states = [(each["benchmarks"], each["state"]) for each in found if each["kind"] == "regression"]
    assert states == [(["time_1"], "open"), (["time_0"], "fixed")]
