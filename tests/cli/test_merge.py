"""Packing and merging: repeatable, in any order, and safe to kill."""

import itertools
import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest
from support.stores import EPOCH, HOUR, commit_id, write_nights

from stepwatch.config.project import load_projects
from stepwatch.errors import UsageError
from stepwatch.jobs.merge import merge
from stepwatch.store.asv.deriving import Deriver
from stepwatch.store.store import Store


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".part")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def merged(toy, *folders):
    merge(load_projects(toy.folder / "asv.conf.json"), folders)
    return contents(toy.results)


def nights(folder, count):
    write_nights(folder, count, lambda *_: 1.0, lambda _: 1.0)
    return sorted(folder.rglob("*.jsonl"))


def scattered_sources(store, chance):
    """Three folders with parts of the same logs, of various hardware, and rows of stock asv."""
    root = store.toy.root
    logs = nights(root / "whole", 4)
    sources = [root / name for name in "abc"]
    for number, log in enumerate(logs):
        content = log.read_bytes().replace(b'"same"', b'"cpu %d"' % number)
        whole, *others = chance.sample(sources, chance.randint(1, 3))
        for source in (whole, *others):
            copy = source / log.relative_to(root / "whole")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content[: None if source == whole else chance.randrange(len(content))])
    for number, store.folder in enumerate(sources):
        (store.folder / "box/batches").mkdir(parents=True, exist_ok=True)
        store.write(9, {"track_shared": number, f"track_{number}": 1}, started=EPOCH + number)
        # Older than what the logs hold of that row, or newer.
        started = EPOCH + chance.choice([-1, 999]) * HOUR
        store.write(number, {"time_0": 5.0, "track_own": 7}, started=started, version=None)
        (store.folder / "benchmarks.json").write_text(
            json.dumps({f"track_{number}": {"unit": "x"}})
        )
    return sources


@pytest.mark.parametrize("seed", range(5))
def test_every_order_gives_the_same_bytes_and_so_does_a_repeat(toy, store, seed):
    sources = scattered_sources(store, random.Random(seed))
    at_once = merged(toy, *sources)
    assert merged(toy, *sources) == at_once
    for order in itertools.permutations(sources):
        shutil.rmtree(toy.results)
        assert [merged(toy, source) for source in order][-1] == at_once

    for log in toy.root.glob("whole/box/batches/*"):
        assert at_once[f"box/batches/{log.name}"].count(b"\n") == log.read_bytes().count(b"\n")
    rows = {name: row["result"] for name, row in toy.asv_rows(commit_id(9)).items()}
    assert rows == {"track_shared": [2], "track_0": [1], "track_1": [1], "track_2": [1]}
    taken_over = [row["revision"] for row in toy.logged("asv_row")]
    for commit in map(commit_id, range(3)):
        assert toy.values(commit)["track_own"] == [7]
        assert (toy.values(commit)["time_0"] == [5.0]) != (commit in taken_over)
    assert json.loads(at_once["benchmarks.json"]).keys() >= {"time_0", "track_0", "track_2"}


def is_killed_before_write(number, toy, sources):
    """Merge in a child, which gets SIGKILL when that many files are in place."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
    writes, replace = itertools.count(), Path.replace

    def replace_or_die(draft, path):
        if next(writes) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(draft, path)

    try:
        Path.replace = replace_or_die
        merged(toy, *sources)
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_merge_that_is_killed_at_any_write_leaves_a_sound_store_and_can_be_redone(toy, store):
    first, *rest = scattered_sources(store, random.Random(0))
    expected = merged(toy, first, *rest)
    for number in itertools.count():
        shutil.rmtree(toy.results)
        merged(toy, first)
        killed = is_killed_before_write(number, toy, rest)
        assert Store(toy.results).history.skipped_files == []
        assert merged(toy, *rest) == expected
        if not killed:
            break
    assert number > 8


def test_shards_travel_as_artifacts_and_only_the_absent_one_is_missing(toy):
    commit = toy.commit(10)
    artifacts = toy.root / "artifacts"
    # With two benchmarks, one of these has nothing to measure.
    for index in (1, 2, 4):
        toy.stepwatch("run", "--python", sys.executable, "--shard", f"{index}/4")
        toy.stepwatch("pack", artifacts / f"shard-{index}")
        shutil.rmtree(toy.results)
    done = toy.stepwatch("merge", artifacts, artifacts / "never-downloaded", "--json")
    assert json.loads(done.stdout)["projects"] == {"toy": {"logs": 3, "missing_shards": ["3/4"]}}
    assert "warning: toy: shard 3/4 is missing" in done.stderr

    toy.stepwatch("run", "--python", sys.executable, "--shard", "3/4")
    assert toy.json("merge", artifacts)["projects"] == {"toy": {"logs": 0, "missing_shards": []}}
    assert toy.values(commit).keys() == {"time_work", "track_cost"}


def test_a_rebuild_derives_only_what_has_changed(toy, monkeypatch):
    *_, last = nights(toy.root / "source", 6)
    content = last.read_bytes()
    last.unlink()
    merged(toy, toy.root / "source")
    edited = toy.results / f"box/{commit_id(0)[:8]}-e.json"
    original = edited.read_bytes()
    edited.write_bytes(original.replace(b'"result"', b' "result"'))

    derived, write = [], Deriver._write_file
    monkeypatch.setattr(
        Deriver, "_write_file", lambda *a: derived.append(a[1].target.revision) or write(*a)
    )
    last.write_bytes(content)
    merged(toy, toy.root / "source")
    assert sorted(derived) == sorted(map(commit_id, (0, 4, 5)))
    assert edited.read_bytes() == original


def test_links_and_names_in_an_artifact_lead_nowhere(toy, caplog):
    source, outside = toy.root / "source", toy.root / "outside"
    (log,) = nights(source, 1)
    (secret,) = nights(outside, 1)
    (source / "linked").symlink_to(outside / "box")
    log.with_name("link.jsonl").symlink_to(secret)
    log.with_name("climbs.jsonl").write_text(log.read_text().replace(commit_id(0), "../../x"))
    (source / "box/torn.json").write_text("{")
    (source / "box/hook.sh").touch()
    before = contents(toy.root)

    logs = {name for name in merged(toy, source) if name.endswith(".jsonl")}
    assert logs == {"box/batches/n0000.jsonl", "box/batches/climbs.jsonl"}
    assert all(name.startswith("watch/results/") for name in contents(toy.root).keys() - before)
    assert not {"torn.json", "hook.sh"} & {path.name for path in toy.results.rglob("*")}
    assert "symbolic link" in caplog.text


def test_what_cannot_be_merged_is_refused_and_stays_out(toy):
    (log,) = nights(toy.root / "source", 1)
    content = log.read_text()
    for old, new, message in [
        ('"format": 1', '"format": 2', "Upgrade stepwatch"),
        ('"project": "toy"', '"project": "other"', "results of 'other'"),
    ]:
        log.write_text(content.replace(old, new))
        with pytest.raises(UsageError, match=message):
            merged(toy, toy.root / "source")
    with pytest.raises(UsageError, match="no results in"):
        merged(toy, toy.root / "nowhere")
    assert contents(toy.results) == {}
