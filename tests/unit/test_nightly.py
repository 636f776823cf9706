"""Which revisions a night has left to measure."""

from stepwatch.measure.planners.revisions import gaps_in, new_on, spread_over
from stepwatch.model.records import Attempt, Batch, Shard
from stepwatch.store.history import History, Setting
from stepwatch.store.log import Entry, Settled


def test_what_is_new_and_where_the_gaps_are():
    main, branch = list("abcdefghij"), list("abcdxy")
    assert new_on(main, set()) == ["j"]
    assert new_on(main, {"b", "g"}) == ["j", "i", "h"]
    assert gaps_in([main, branch], set("bgjy"), ()) == [list("cdef"), list("hi"), ["x"]]
    assert gaps_in([main], set("dj"), {"b"}) == [list("bc"), list("efghi")]


def test_the_widest_gap_is_split_first_and_evenly():
    wide, narrow = [f"w{i}" for i in range(1, 12)], ["n1", "n2"]
    assert spread_over([wide, narrow], 2) == []
    assert spread_over([wide, narrow], 3) == ["w6"]
    assert spread_over([wide, narrow], 5) == ["w3", "w6", "w9"]
    assert spread_over([wide, narrow], 99) == wide + narrow


def test_a_shard_that_finishes_does_not_settle_one_that_was_interrupted():
    history, setting = History(), Setting("box", "env")

    def batch(shard, *entries):
        history.add_log("box", [Entry(batch=Batch("", "box", 0, "", "", {}, shard)), *entries])

    begun, ended = Entry(attempt=Attempt("a", "env", 0, "")), Entry(settled=Settled("a", "env"))
    batch(Shard(1, 2), begun)
    batch(Shard(2, 2), begun, ended)
    assert list(history.unsettled) == [(setting, "a")]
    batch(None, begun, ended)
    assert not history.unsettled
