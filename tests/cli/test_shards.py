import json
import shutil

import pytest

SUITE = """
import toy

def track_part(part):
    return toy.COST

track_part.params = ["slow", "a", "b", "c", "d"]
"""


def parts_by_shard(toy):
    parts = {}
    for log in toy.results.glob("*/batches/*.jsonl"):
        header, *entries = toy.entries(log)
        if shard := header["batch"].get("shard"):
            for round in (entry["round"] for entry in entries if "round" in entry):
                found = parts.setdefault(shard["index"], {})
                found.setdefault(round["row"][2][0].strip("'"), set()).add(round["revision"])
    return parts


def test_shards_split_by_recorded_cost_and_keep_anchors_with_their_rows(toy):
    toy.suite(SUITE)
    anchor = toy.commit(10)
    toy.stepwatch("run")
    (log,) = toy.results.rglob("*.jsonl")
    entries = toy.entries(log)
    for round in (entry["round"] for entry in entries if "round" in entry):
        round["duration"] = 100 if "slow" in round["row"][2][0] else 1
    log.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    new = toy.commit(20)
    # In one folder the second shard sees what the first has measured, as under Slurm.
    for shard in ("2/2", "1/2"):
        toy.stepwatch("run", "--new", "--shard", shard)
    both = {anchor, new}
    assert parts_by_shard(toy) == {1: {"slow": both}, 2: dict.fromkeys("abcd", both)}
    assert len(toy.json("detect")["changes"]) == 5


def test_with_no_costs_each_row_still_goes_to_exactly_one_shard(toy):
    toy.suite(SUITE)
    toy.commit()
    parts = []
    for index in (1, 2, 3):
        toy.stepwatch("run", "--shard", f"{index}/3")
        assert [batch["shard"] for batch in toy.logged("batch")] == [{"index": index, "count": 3}]
        parts += parts_by_shard(toy).get(index, ())
        shutil.rmtree(toy.results)
    assert sorted(parts) == ["a", "b", "c", "d", "slow"]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "two"])
def test_a_shard_that_cannot_be_is_refused(toy, shard):
    assert "from 1/N to N/N" in toy.error("run", "--shard", shard, status=2)
