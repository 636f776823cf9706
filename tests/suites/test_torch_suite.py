"""The real suite on a real release. Only counts are asserted: times belong in evaluation/."""

from support.suites import ONCE, measured, use_suite

CONFIG = "benchmarks/torch_suite/asv.conf.json"
SHARD_BYTES = 4.2e6


def test_a_tar_fails_as_expected_and_only_eager_loading_holds_every_shard(toy):
    use_suite(toy, CONFIG, CUDA_VISIBLE_DEVICES="")
    toy.stepwatch("run", "--releases", "2.13.0", *ONCE)
    rounds = toy.logged("round")

    failures = {each["row"][0]: each["failure"] for each in rounds if "failure" in each}
    assert failures.keys() == {"shards.Tar.track_load", "shards.Tar.track_load_trusted"}
    assert all(failure["expected"] for failure in failures.values())
    assert failures["shards.Tar.track_load"]["message"].startswith("RuntimeError")
    assert failures["shards.Tar.track_load_trusted"]["message"].startswith("KeyError")
    assert all(("skipped" in each) == ("'cuda'" in each["row"][2]) for each in rounds)

    peaks = measured(toy, "Shards.track_peak_memory")
    held = {
        how: peaks["2.13.0", repr(how), "8", "'4MB'", "'cpu'"]["samples"][0] / SHARD_BYTES
        for how in ("eager", "tar_stream", "by_tensor", "inspect")
    }
    assert held["eager"] > 7.5
    assert 0.9 < held["tar_stream"] < 3
    assert held["inspect"] < held["by_tensor"] < 3

    loads = measured(toy, "time_first_forward")
    assert sum("phase:first forward" in each.get("counters", {}) for each in loads.values()) == 2
