"""Whatever has happened to the cache or to the logs, the answer is that of a cold start."""

import os
import shutil

import pytest
from support.reading import detected, stored_rounds
from support.stores import EPOCH, commit_id, write_nights

from stepwatch.measure.deadline import OutOfTime
from stepwatch.model.records import Attempt, Failure, Round, Row
from stepwatch.store import log as log_format
from stepwatch.store.costs import row_costs
from stepwatch.store.history import History, Setting
from stepwatch.store.log import BatchLog, Entry
from stepwatch.store.logs import cache as log_cache
from stepwatch.store.logs import folder as log_folder
from stepwatch.store.logs import segment
from stepwatch.store.store import Store

NIGHTS = 8
SETTING = Setting("box", "e")


def write(folder, step):
    write_nights(folder, NIGHTS, lambda _, commit, __: 1 + (commit >= step), lambda _: 1)
    return folder


def steps_in(folder):
    return {change["after"] for change in detected(folder)["changes"]}


@pytest.fixture
def decoded(monkeypatch):
    """The names of the logs that were read. All are large enough to be cached."""
    names, read_log = [], segment.read_log
    monkeypatch.setattr(segment, "read_log", lambda path: names.append(path.stem) or read_log(path))
    for module in (log_cache, log_folder):
        monkeypatch.setattr(module, "WORTH_CACHING", 0)
    return names


@pytest.fixture
def results(tmp_path, decoded):
    return write(tmp_path / "results", step=4)


def entries(cache, part="columns"):
    return sorted(cache.rglob(f"*.{part}"))


def test_each_log_is_decoded_once_and_the_answer_stays(results, decoded, cache):
    cold = detected(results), stored_rounds(results)
    assert (detected(results), stored_rounds(results)) == cold
    assert len(decoded) == len(entries(cache)) == NIGHTS
    assert steps_in(results) == {commit_id(4)}


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[:-1],
        lambda content: content[:40] + bytes([content[40] ^ 1]) + content[41:],
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: b"\xff" * len(content),
    ],
)
@pytest.mark.parametrize("part", ["summary", "columns"])
def test_a_damaged_entry_is_made_anew(results, decoded, cache, damage, part):
    cold = detected(results)
    for entry in entries(cache, part):
        entry.write_bytes(damage(entry.read_bytes()))
    assert detected(results) == cold
    assert detected(results) == cold
    assert len(decoded) == 2 * NIGHTS


def test_logs_that_were_replaced_are_read_again_though_size_and_date_are_the_same(results):
    assert steps_in(results) == {commit_id(4)}
    for log in results.rglob("*.jsonl"):
        before = log.stat()
        log.write_text(log.read_text().replace(commit_id(4), commit_id(44)))
        os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert steps_in(results) == {commit_id(44)}


def test_entries_of_another_store_are_not_believed(results, tmp_path, cache):
    assert steps_in(results) == {commit_id(4)}
    theirs = [*entries(cache), *entries(cache, "summary")]
    other = write(tmp_path / "other", step=6)
    assert steps_in(other) == {commit_id(6)}
    ours = [x for x in (*entries(cache), *entries(cache, "summary")) if x not in theirs]
    for their, our in zip(theirs, ours, strict=True):
        shutil.copy(their, our)
    assert steps_in(other) == {commit_id(6)}


@pytest.mark.parametrize("other", [(os, "getuid"), (log_cache, "checksum_of_code")])
def test_entries_of_another_user_or_release_are_not_used(results, decoded, monkeypatch, other):
    cold = detected(results)
    monkeypatch.setattr(*other, lambda *_: 4321)
    decoded.clear()
    assert detected(results) == cold
    assert len(set(decoded)) == NIGHTS


def test_the_cache_may_vanish_during_a_command_or_be_unwritable(results, cache):
    cold, store = stored_rounds(results), Store(results)
    assert len(store.coverage(SETTING)) == NIGHTS
    shutil.rmtree(cache)
    cache.write_text("no folder")
    assert store.rounds_at(SETTING, commit_id(3)) == cold[SETTING, commit_id(3)]
    assert stored_rounds(results) == cold


def test_entries_go_when_their_logs_or_stores_have(results, tmp_path, cache):
    detected(gone := write(tmp_path / "gone", step=2))
    detected(results)
    shutil.rmtree(gone)
    first, second, *_ = sorted(results.rglob("*.jsonl"))
    first.unlink()
    second.touch()
    detected(results)
    assert len(entries(cache)) == len(entries(cache, "summary")) == NIGHTS - 1


def test_asking_about_a_revision_reads_only_the_logs_that_have_it(results, monkeypatch):
    detected(results)
    opened, read = [], log_cache.LogCache.read

    def spy(cache, log, signature, part):
        opened.extend([log.stem] if part == "columns" else [])
        return read(cache, log, signature, part)

    monkeypatch.setattr(log_cache.LogCache, "read", spy)
    store = Store(results)
    assert len(store.measured(SETTING)) == NIGHTS
    assert len(store.rounds_at(SETTING, commit_id(3))) == 2
    assert opened == ["n0003", "n0004"]


def test_a_refresh_that_is_interrupted_loses_nothing(results, monkeypatch):
    def interrupt(*_):
        raise OutOfTime

    store = Store(results)
    before = store.measured(SETTING)
    write_nights(results, NIGHTS + 1, lambda *_: 1, lambda _: 1)
    with monkeypatch.context() as patch, pytest.raises(OutOfTime):
        patch.setattr(History, "add_log", interrupt)
        store.refresh()
    assert store.measured(SETTING) == before
    store.refresh()
    assert store.measured(SETTING) == before | {commit_id(NIGHTS)}


def test_a_row_that_has_long_failed_to_import_is_not_looked_for_all_the_way_back(results):
    gone, log = Row("gone.time_x", "", ()), BatchLog(results, "box", "toy", {})
    log.append(Entry(round=Round(commit_id(0), "e", gone, EPOCH, "fork", samples=(1,), duration=1)))
    for night in range(1, NIGHTS):
        failures = {"gone": Failure("import", "no such module")}
        log.append(Entry(attempt=Attempt(commit_id(night), "e", EPOCH, "", failures=failures)))
    store, asked = Store(results), set()
    rounds_at = store.rounds_at
    store.rounds_at = lambda setting, revision: asked.add(revision) or rounds_at(setting, revision)
    row_costs(store, SETTING)
    assert asked == {*map(commit_id, range(NIGHTS - 5, NIGHTS))}


def test_a_long_batch_goes_on_in_further_logs_and_is_still_one_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(log_format, "PART_SIZE", 1000)
    log, row = BatchLog(tmp_path, "box", "toy", {}), Row("time_a", "", ())
    rounds = [Round("c", "e", row, EPOCH + i, "fork", index=i, samples=(i,)) for i in range(150)]
    store = Store(tmp_path)
    for round in rounds:
        log.append(Entry(round=round))
        if round.index % 40 == 0:
            store.refresh()
    store.refresh()
    sizes = [path.stat().st_size for path in tmp_path.rglob("*.jsonl")]
    assert len(sizes) > 10
    assert max(sizes) < 1500
    assert store.history.batches == [log.batch]
    assert store.rounds_of(SETTING, row, "c") == rounds
