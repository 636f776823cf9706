"""Damaged and hostile files cost only themselves."""

import json
import os
import tracemalloc

import pytest
from support.reading import (
    call,
    contents,
    copy_of_format_1,
    detected,
    read_in_every_way,
    stored_rounds,
)
from support.stores import EPOCH, write_nights

from stepwatch import load_results
from stepwatch.fleet.merging import merge_into
from stepwatch.store import limits
from stepwatch.store.files import drafted, remove_abandoned_drafts
from stepwatch.store.store import Store

DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2] + b"\n",
    "conflicted": lambda x: b"<<<<<<< HEAD\n%s\n=======\n%s\n>>>>>>> theirs\n" % (x, x),
    "not UTF-8": lambda content: content.replace(b"suite.", b"su\xefte.", 1),
    "nested": lambda content: b'{"new":' + b"[" * 100_000 + b"\n" + content,
}


@pytest.fixture
def results(tmp_path):
    return copy_of_format_1(tmp_path / "results")


def one_of_each(results):
    patterns = ["benchmarks.json", "box/*-*.json", "box/batches/*", "triage/*"]
    return [min(results.glob(pattern)) for pattern in patterns]


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_are_named_and_a_rebuild_keeps_their_bytes(results, damage):
    paths = one_of_each(results)
    for path in paths:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    damaged = {path.read_bytes() for path in paths}
    report = read_in_every_way(results)
    assert {each["path"] for each in report["skipped_files"]} == set(map(str, paths))
    assert report["incidents"][0]["culprit"]["revision"]
    merge_into(Store(results), [])
    assert damaged <= set(contents(results).values())
    assert {each["path"] for each in detected(results)["skipped_files"]} == set(map(str, paths[2:]))


def test_both_sides_of_a_conflict_count_once(results):
    before = stored_rounds(results)
    for log in results.glob("box/batches/*"):
        log.write_bytes(DAMAGE["conflicted"](log.read_bytes()))
    assert stored_rounds(results) == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(results, encoding):
    before = detected(results)
    for path in results.rglob("*.json*"):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert detected(results) == before


def test_dates_in_seconds_are_the_same_dates(store):
    store.write(0, {"time_a": 1})
    store.write(0, {"time_a": 1}, machine="script", date=EPOCH // 1000)
    table = load_results(store.folder)
    assert len(table) == 2
    assert len({*table.date, *table.measured}) == 1


def bomb(axes, count=1):
    return {f"time_{i}": [None, axes] for i in range(count)}


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (bomb([list("0123456789")] * 5, count=500), "combinations of parameters in all"),
        (bomb([["0", "1"]] * 50_000), "over 64 parameters"),
        (bomb([list("0123456789")] * 4 + [["x" * 100_000]]), "characters in all"),
        ({"time_\ud800": 1}, "not UTF-8"),
    ],
)
def test_a_small_file_cannot_ask_for_much_memory(store, rows, reason):
    store.write(0, {"time_a": 1})
    store.write(1, rows)
    tracemalloc.start()
    try:
        (skipped,) = Store(store.folder).history.skipped_files
        assert tracemalloc.get_traced_memory()[1] < 30_000_000
    finally:
        tracemalloc.stop()
    assert reason in skipped.reason


def test_huge_endless_and_deep_files_are_refused(store):
    store.write(0, {"time_a": 1})
    store.write(1, {"time_a": 1}, cpu=json.loads("[" * 300 + "]" * 300))
    os.truncate(store.write(2, {}), limits.LARGEST_FILE + 1)
    (store.folder / "box/batches").mkdir()
    os.mkfifo(store.folder / "box/batches/pipe.jsonl")
    report = detected(store.folder)
    assert report["points"] == 1
    assert {each["reason"] for each in report["skipped_files"]} == {
        "it is nested more than 200 deep",
        "it is larger than 64 MB",
        "it is not an ordinary file",
    }


def test_rounds_that_span_a_vast_grid_are_kept_out_of_asvs_files(tmp_path, caplog):
    write_nights(tmp_path, 1, lambda *_: 1.0, lambda _: 1.0)
    round = {"revision": "abc", "env": "e", "started": EPOCH, "samples": [1]}
    lines = [json.dumps({"round": round | {"row": ["x", "", [str(i)] * 9]}}) for i in range(30)]
    (tmp_path / "box/batches/grid.jsonl").write_text("\n".join(lines))
    merge_into(Store(tmp_path), [])
    assert "asv will not see x" in caplog.text
    assert (load_results(tmp_path).benchmark == "x").sum() == 30


def test_a_carriage_return_begins_no_cell_of_the_csv(store):
    store.write(0, {"a\r=1+1": 1})
    assert '"a\r=1+1"' in call("export", "--results", store.folder)


def test_only_drafts_that_nobody_writes_are_removed(tmp_path):
    (tmp_path / f".{'0' * 32}.part").touch()
    (tmp_path / ".mine.part").touch()
    with drafted(tmp_path / "new") as draft:
        draft.write_text("whole")
        remove_abandoned_drafts(tmp_path)
    assert contents(tmp_path) == {".mine.part": b"", "new": b"whole"}


def test_a_file_that_a_script_wrote_needs_no_requirements(store):
    path = store.write(0, {"time_a": 1})
    path.write_text(path.read_text().replace('"requirements": {}, ', ""))
    history = Store(store.folder).history
    assert (len(history.revisions), history.skipped_files) == (1, [])
