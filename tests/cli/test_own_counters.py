"""Counters that a suite reports."""

import pytest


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
                return {"phase:read": 0.001, "phase:apply": toy.COST / 2000, "sent_bytes": toy.COST}
    """)
    toy.stepwatch("run", *commits)
    for round in toy.rounds("time_load"):
        assert list(round["counters"])[:3] == ["phase:read", "phase:apply", "sent_bytes"]
        cost = round["counters"]["sent_bytes"]
        assert round["counters"]["phase:other"] == pytest.approx(cost / 2000 - 0.001)
    told = toy.stepwatch("detect").stdout
    assert "phase:apply 5 ms → 10 ms" in told
    assert "sent bytes 10 B → 20 B" in told
    assert "phase:read" not in told


@pytest.mark.parametrize("counters", ["[1]", "{'a': 'b'}", "{'a': float('nan')}"])
def test_counters_that_are_no_numbers_fail_the_row_by_name(toy, counters):
    toy.commit()
    toy.suite(f"def track_x():\n    return 1\ntrack_x.own_counters = lambda: {counters}")
    (failure,) = toy.json("run", status=3)["failures"]
    assert "own_counters must return finite numbers by name" in failure["message"]
