"""Which shards are missing, and how copies of a log are united."""

import pytest
from support.stores import HOUR

from stepwatch.fleet.merging import missing_shards, unite
from stepwatch.model.records import Batch, Shard
from stepwatch.store.history import History


@pytest.mark.parametrize(
    ("batches", "missing"),
    [
        ("0:1/3 0:3/3 1:-", "2/3"),
        ("0:1/2 0:2/2 24:1/2", "2/2"),
        ("0:1/2 0:2/2 1:- 2:1/2", "2/2"),
        ("0:1/2 1:- 2:2/2", ""),
        ("0:2/2 0:1/2 1:1/2", ""),
        ("0:1/3 1:1/2 1:2/2", ""),
        ("0:1/2 24:-", ""),
        ("0:1/2 0:2/2 0:1/2:gpu", "2/2"),
        ("", ""),
    ],
)
def test_only_the_latest_shards_of_each_machine_count(batches, missing):
    history = History()
    for number, word in enumerate(batches.split()):
        hour, shard, machine = f"{word}:cpu".split(":")[:3]
        shard = None if shard == "-" else Shard(*map(int, shard.split("/")))
        history.batches.append(Batch(word, machine, int(hour) * HOUR + number, "", "", {}, shard))
    assert " ".join(map(str, missing_shards(history))) == missing


def test_copies_of_a_log_that_differ_lose_no_line():
    one, other = b'{"a":1}\n{"b":2}\n{"torn', b'{"a":1}\r\n{"c":3}'
    united = unite(one, other)
    assert united == unite(other, one) == b'{"a":1}\n{"b":2}\n{"c":3}\n'
    assert unite(united, one) == unite(united, other) == united
