"""The real suite on real releases. Only counts are asserted: times belong in evaluation/."""

import json
import os
import struct
from pathlib import Path

import pytest
from support.suites import ONCE, measured, use_suite

LOCAL, SIMULATED, LARGE = "'local disk'", "'simulated slow mount'", "'4 x 256x256'"
PAGES = 4 * 256 * 256 * 4 // os.sysconf("SC_PAGE_SIZE")
PHASES = ["phase:read", "phase:apply", "phase:half", "phase:to device", "phase:first use"]


@pytest.fixture
def suite(toy):
    return use_suite(toy, "benchmarks/safetensors_suite/asv.conf.json", CUDA_VISIBLE_DEVICES="")


def test_mmap_asks_the_slow_mount_for_each_page(suite):
    assert suite.json("run", "--releases", "0.8.0", *ONCE)["failures"] == []
    rounds = suite.logged("round")
    on_cuda = [each for each in rounds if "'cuda'" in each["row"][2]]
    assert {each["skipped"] for each in on_cuda} == {"no GPU"}
    if reasons := {each.get("skipped") for each in rounds if each not in on_cuda} - {None}:
        pytest.skip("; ".join(reasons))

    def requests(benchmark, *params):
        round = measured(suite, benchmark)["0.8.0", *params, LARGE, "'cpu'"]
        return round["counters"]["mount_requests"]

    for benchmark in ("time_load", "time_switch"):
        assert requests(benchmark, "'mmap'", SIMULATED, "'cold'") > 0.9 * PAGES
        for how in ("'read'", "'pread'", "'torch'"):
            assert 0 < requests(benchmark, how, SIMULATED, "'cold'") < PAGES / 8
    assert requests("time_switch", "'mmap'", SIMULATED, "'warm'") == 0
    assert PAGES / 10 < requests("time_slices", "'mmap'", "'rows'", SIMULATED) < PAGES / 4
    assert requests("time_slices", "'mmap'", "'columns'", SIMULATED) > 0.9 * PAGES

    # stepwatch has killed each mount's server by now.
    assert str(suite.root) not in Path("/proc/self/mountinfo").read_text()

    switch = measured(suite, "time_switch")["0.8.0", "'mmap'", LOCAL, "'cold'", LARGE, "'cpu'"]
    phases = [name for name in switch["counters"] if name.startswith("phase:")]
    assert phases == ["phase:unload", *PHASES, "phase:other"]
    assert "mount_requests" not in switch["counters"]


def test_the_oldest_release_loads_a_users_checkpoint_from_their_folder(suite):
    checkpoint, storage = suite.root / "checkpoint", suite.root / "share"
    checkpoint.mkdir()
    storage.mkdir()
    _save(checkpoint / "one.safetensors", "a.weight", "F16", struct.pack("<4e", 1, 2, 3, 4))
    _save(checkpoint / "two.safetensors", "a.steps", "I64", struct.pack("<4q", 5, 6, 7, 8))
    suite.variables |= {"BENCH_CHECKPOINT": str(checkpoint), "BENCH_STORAGE": str(storage)}
    run = ("run", "--releases", "0.2.8", *ONCE, "--bench")
    assert suite.json(*run, r"Switch.*share', 'warm'.*'cpu'")["failures"] == []
    rounds = measured(suite, "time_switch")
    row = (repr(str(storage)), "'warm'", repr(str(checkpoint)), "'cpu'")
    assert all(rounds["0.2.8", how, *row]["samples"] for how in ("'mmap'", "'read'", "'torch'"))
    assert "no pread" in rounds["0.2.8", "'pread'", *row]["skipped"]

    # Weights that are not the checkpoint's must not pass.
    (copy,) = storage.rglob("0.safetensors")
    _save(copy, "a.weight", "F16", bytes(8))
    report = suite.json(*run, r"Switch.*mmap.*share', 'warm'.*'cpu'", "--again", status=3)
    (failure,) = report["failures"]
    assert "not those of the checkpoint" in failure["message"]


def _save(path, name, dtype, data):
    entry = {"dtype": dtype, "shape": [2, 2], "data_offsets": [0, len(data)]}
    header = json.dumps({name: entry}).encode().ljust(128)
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)
