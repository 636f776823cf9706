"""Incidents are ordered and headed by what is left today, and say where nothing was measured."""

import re

import pytest
from support.reading import call, detected
from support.stores import commit_id

from stepwatch.model.records import Revision
from stepwatch.report.places import place


def write(store, rows, commits=45, noise=0.003):
    """`rows` holds each benchmark's levels by the commit at which they begin. Counts are exact."""
    for index in range(commits):
        values = {f"time_level{i}": store.noisy(0.1, noise) for i in range(8)}
        for name, levels in rows.items():
            level = levels[max(start for start in levels if start <= index)]
            values[name] = level if name.startswith("track_") else store.noisy(level, noise)
        store.write(index, values)


def regressions(store):
    return [each for each in detected(store.folder)["incidents"] if each["kind"] == "regression"]


def short(index):
    return commit_id(index)[:10]


def test_the_time_that_is_lost_today_orders_the_incidents(store):
    rows = {
        "time_construct": {0: 0.00004, 6: 0.00432},
        "time_once_dreadful": {0: 0.1, 10: 9.0, 22: 0.11},
        "time_training_step": {0: 0.1, 14: 0.15},
        "track_retries": {0: 100, 18: 400},
        "track_lines": {0: 100, 26: 107},
        "timeraw_import": {0: 1.0, 30: 1.3},
    }
    write(store, rows)
    assert [each["benchmarks"][0] for each in regressions(store)] == [
        "track_retries",
        "time_training_step",
        "timeraw_import",
        "time_construct",
        "time_once_dreadful",
        "track_lines",
    ]


def test_the_row_that_loses_most_today_heads_its_incident(store):
    rows = {"time_construct": {0: 0.001, 10: 0.1, 25: 0.003}, "time_step": {0: 0.1, 10: 0.15}}
    write(store, rows)
    (incident,) = regressions(store)
    assert incident["benchmarks"] == ["time_step", "time_construct"]
    assert incident["now"]["benchmark"] == "time_step"
    title, today, *_ = call("detect", "--results", store.folder).splitlines()[2:]
    assert title == f"Regression: between {short(9)} and {short(10)}  [{incident['id']}]"
    assert today.startswith("  Today: time_step is still 50 % slower: ")
    assert today.endswith(f" ms at {short(9)}, 150 ms at {short(44)}.")


def test_a_later_regression_keeps_its_part_and_counts_are_told_as_they_are(store):
    write(store, {"track_calls": {0: 142, 10: 568, 20: 284, 30: 1647}})
    later, first = regressions(store)
    assert (first["now"]["was"], first["now"]["value"]) == (142, 1647)
    assert [first["now"]["ratio"], first["now"]["later"]] == pytest.approx([2, 1647 / 284])
    assert first["eased_between"] == [commit_id(19), commit_id(20)]
    assert (later["now"]["was"], later["now"]["later"]) == (284, 1)
    told = " ".join(call("detect", "--results", store.folder).split())
    assert (
        "Today: still 2.0× higher (at first 4.0× higher). A later regression adds 5.8×: "
        f"142 at {short(9)}, 1,647 at {short(44)}. track_calls 4.0× higher 142 → 568 "
        f"partly fixed between {short(19)} and {short(20)}, now 2.0× higher"
    ) in told
    assert not re.search(r"about|perhaps|would now|\d to \d", told)


def test_a_count_does_not_keep_open_an_incident_whose_time_is_fixed(store):
    rows = {"time_fit": {0: 0.1, 10: 0.2, 30: 0.1}, "track_refreshes": {0: 5, 10: 47}}
    write(store, rows, commits=25)
    (whole,) = regressions(store)
    call("triage", "reopen", whole["id"], "--results", store.folder)
    write(store, rows)
    count, time = regressions(store)
    assert (time["id"], time["state"], time["benchmarks"]) == (whole["id"], "fixed", ["time_fit"])
    assert time["fixed_between"] == [commit_id(29), commit_id(30)]
    assert (count["split_from"], count["state"]) == (whole["id"], "open")
    assert (count["benchmarks"], count["now"]["value"]) == (["track_refreshes"], 47)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (7, 8, "at c8"),
        (7, 9, "between c7 and c9"),
        ("1.5.9", "1.5.10", "at 1.5.10"),
        ("1.5.10", "1.6.0", "between 1.5.10 and 1.6.0"),
        ("1.5.0rc1", "1.5.1", "between 1.5.0rc1 and 1.5.1"),
        ("1.6.0", "1.6.0", "at 1.6.0"),
    ],
)
def test_a_place_is_exact_only_between_known_neighbours(before, after, words):
    def revision(name):
        if isinstance(name, int):
            return Revision(f"c{name}", 0, depth=name)
        return Revision(name, 0, package="toy", version=name)

    assert place(revision(before), revision(after)) == words
