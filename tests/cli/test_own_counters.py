"""Counters that a suite reports, and CUDA rows against a torch that only keeps books."""

import pytest

TORCH = """
class cuda:
    queued = peak = 0
    started = False

    def is_initialized():
        return cuda.started

    def synchronize(device=None):
        import toy
        toy.elapsed, cuda.queued = toy.elapsed + cuda.queued, 0

    def empty_cache():
        pass

    def reset_peak_memory_stats(device=None):
        cuda.peak = 0

    def max_memory_allocated(device=None):
        return cuda.peak

    def max_memory_reserved(device=None):
        return 2 * cuda.peak
"""


def test_a_suites_own_counters_are_stored_in_every_round_and_explain_a_change(toy):
    commits = [toy.commit(10), toy.commit(20)]
    toy.suite("""
        import toy
        class Load:
            number, repeat, warmup_time = 1, 1, 0
            timer = staticmethod(lambda: toy.elapsed)
            def time_load(self):
                toy.work()
            def own_counters(self):
                return {"phase:read": 0.001, "phase:apply": toy.COST / 1000, "sent_bytes": toy.COST}
    """)
    toy.stepwatch("run", *commits)
    for round in toy.rounds("time_load"):
        assert list(round["counters"])[:3] == ["phase:read", "phase:apply", "sent_bytes"]
    told = toy.stepwatch("detect").stdout
    assert "phase:apply 10 ms → 20 ms" in told
    assert "sent bytes 10 B → 20 B" in told
    assert "phase:read" not in told


@pytest.mark.parametrize("counters", ["[1]", "{'a': 'b'}", "{'a': float('nan')}"])
def test_counters_that_are_no_numbers_fail_the_row_by_name(toy, counters):
    toy.commit()
    toy.suite(f"def track_x():\n    return 1\ntrack_x.own_counters = lambda: {counters}")
    (failure,) = toy.json("run", status=3)["failures"]
    assert "own_counters must return finite numbers by name" in failure["message"]


def test_a_cuda_row_pays_for_what_it_queued_and_one_that_skips_is_no_failure(toy):
    commit = toy.commit(files={"src/torch.py": TORCH})
    toy.suite("""
        import toy
        from torch import cuda
        class Card:
            params = ["cuda:0", "cuda:1"]
            number, repeat, warmup_time = 1, 2, 0
            timer = staticmethod(lambda: toy.elapsed)
            def setup(self, device):
                if device == "cuda:1":
                    raise NotImplementedError("no GPU")
                cuda.started, cuda.peak = True, 900
            def time_kernel(self, device):
                cuda.queued, cuda.peak = 0.25, max(cuda.peak, 300)
    """)
    assert toy.json("run")["failures"] == []
    assert toy.values(commit)["time_kernel"][0] == 0.25
    first, skipped, *_ = toy.rounds("time_kernel")
    assert first["launch"] == "fresh"
    assert first["counters"]["gpu_allocated_memory"] == 300
    assert first["counters"]["gpu_reserved_memory"] == 600
    assert skipped["skipped"] == "no GPU"
