"""Files as pytest-benchmark and github-action-benchmark write them."""

import json
from datetime import UTC, datetime

from support.stores import EPOCH, HOUR, commit_id

NODE = "tests/bench/test_x.py::TestC::test_y[a-1]"
NAME = "tests.bench.test_x.TestC.test_y"
DAY = 24 * HOUR


def iso(milliseconds):
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()


def entry(index, tool, *benches, ran=None, **commit):
    """Commit `index` was made `index` days after the first. A bench is a name, value and unit."""
    described = {"id": commit_id(index), "message": f"Change {index}\n\nWhy."}
    return {
        "commit": described | {"timestamp": iso(EPOCH + index * DAY)} | commit,
        "date": ran or EPOCH + index * DAY + HOUR,
        "tool": tool,
        "benches": [
            {"name": name, "value": value, "unit": unit, "range": "± 1", "extra": "5 samples"}
            for name, value, unit in benches
        ],
    }


def data_js(path, **suites):
    data = {"lastUpdate": 0, "repoUrl": "https://example.invalid/us/loader", "entries": suites}
    path.write_text("window.BENCHMARK_DATA = " + json.dumps(data, indent=2), "utf-8")
    return path


def pytest_json(path, index, seconds, *, node="box", cpu="Chip A", raw=True, **commit):
    """`seconds` has the median of each node id."""
    benchmarks = [
        {
            "name": node_id.rpartition("::")[2],
            "fullname": node_id,
            "params": {"x": float("nan")},
            "stats": {"min": x / 2, "mean": 1.5 * x, "median": x, "ops": 1 / (1.5 * x)}
            | ({"data": [x / 2, x, 3 * x]} if raw else {}),
        }
        for node_id, x in seconds.items()
    ]
    machine = {"node": node, "machine": "x86_64", "python_version": "3.12.1"}
    described = {"id": commit_id(index), "time": iso(EPOCH + index * DAY), "project": "loader"}
    document = {
        "machine_info": machine | {"cpu": {"brand_raw": cpu, "count": 4}},
        "commit_info": described | commit,
        "benchmarks": benchmarks,
        "datetime": iso(EPOCH + index * DAY + HOUR),
        "version": "5.1.0",
    }
    path.write_text(json.dumps(document, indent=4))
    return path


def codspeed_json(path, median_ns, version):
    """Of rounds that made four calls each."""
    document = {
        "creator": {"name": "pytest-codspeed", "version": version, "pid": 1},
        "python": {"sysconfig": {"py_version_short": "3.12"}},
        "instrument": {"type": "walltime"},
        "benchmarks": [{"uri": NODE, "stats": {"median_ns": median_ns, "iter_per_round": 4}}],
    }
    path.write_text(json.dumps(document))
    return path
