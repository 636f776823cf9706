"""What is too large to store is refused before it is measured, and costs nothing else."""

import json
import resource

THROUGHPUT = """
import toy

def track_throughput():
    return toy.COST
track_throughput.higher_is_better = True
"""
GRID = """
def track_grid(*_):
    return 1
track_grid.params = {}
"""


def test_a_huge_grid_is_refused_in_little_memory_and_the_rest_is_measured(toy):
    def two_gigabytes():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))

    toy.suite(THROUGHPUT + GRID.format("[list(range(10))] * 8"))
    commits = toy.commit(100), toy.commit(50)
    toy.variables["OPENBLAS_NUM_THREADS"] = "1"
    refusal = toy.stepwatch("run", *commits, status=3, preexec_fn=two_gigabytes)
    assert "over 100,000 combinations" in refusal.stdout + refusal.stderr
    report = toy.json("detect")
    assert report["skipped_files"] == []
    assert [(each["kind"], each["ratio"]) for each in report["incidents"]] == [("regression", 0.5)]


def test_a_stored_suite_with_an_oversized_benchmark_keeps_its_directions(toy):
    toy.suite(THROUGHPUT + GRID.format("[[1], [2]]"))
    toy.stepwatch("run", toy.commit(100), toy.commit(50), "--bench", "throughput")
    grid = json.dumps([[*map(str, range(1000))], [*map(str, range(110))]])
    (log,) = toy.results.rglob("*.jsonl")
    assert '[["1"],["2"]]' in log.read_text()
    log.write_text(log.read_text().replace('[["1"],["2"]]', grid))
    assert [each["kind"] for each in toy.json("detect")["incidents"]] == ["regression"]
