"""Two projects under one config, with all that a site can show."""

import json
import math
import random
import time

import msgspec

from stepwatch.model.records import Batch, Benchmark, Failure, Lock, Revision, Round, digest
from stepwatch.store.log import Entry, Suite
from support.stores import HOUR, commit_id
from support.toy import PACKAGE, write_files

HOSTILE = "</script><img src=x onerror=alert(1)>"
NIGHTS = 30
SLOW_NIGHT, SLOWER_AT, FIXED_AT, STEEPER_AT, BROKE_AT = 8, 12, 18, 22, 27
COMMIT_URL = "https://example.invalid/loader/commit/"

_PACKAGE = (
    PACKAGE.replace("        step()", "        step()\n        {draws}redraw()")
    + """
def render():
    return "".join(str(n) for n in range(300))

def redraw():
    step()
    render()
"""
)


def _timed(name, /, **params):
    values = tuple(tuple(map(repr, each)) for each in params.values())
    sized = "stories" if "stories" in params else None
    source = {"code": f"def {name.rpartition('.')[2]}(self):\n    load('{HOSTILE}')"}
    return Benchmark(
        name, "v1", "time", "seconds", values, (*params,), size_param=sized, asv=source
    )


BENCHMARKS = (
    _timed("weights.Load.time_load", device=["cpu", "cuda"], how=["mmap", "read"]),
    _timed("weights.Shards.time_merge", shards=[1, 2, 4, 8], kind=["bin", "tar", "=1+1"]),
    _timed("weights.Shards.time_stream", device=["cuda"]),
    _timed("text.Featurize.time_featurize", stories=[10, 100, 1000]),
    _timed("text.time_tokenize"),
    _timed("text.time_decode"),
    _timed("text.time_odd", name=[HOSTILE]),
    _timed("text.time_unwritten"),
)


def build(toy):
    """Returns the commits of `toy`, the root project. The sixth is slower, and was bisected."""
    commits = [
        toy.commit(
            files={"src/toy/__init__.py": _PACKAGE.format(cost=10, draws="# " * (i < 5))},
            message=HOSTILE if i == 5 else None,
        )
        for i in range(9)
    ]
    listed = {"loader": "loader/asv.conf.json", "unmeasured": "unmeasured/asv.conf.json"}
    notify = {"site_url": "https://example.invalid/site/"}
    toy.configure(stepwatch={"source_dirs": ["src"], "projects": listed, "notify": notify})
    config = json.dumps({"project": "loader", "show_commit_url": COMMIT_URL})
    write_files(toy.folder, dict.fromkeys(listed.values(), config))
    toy.stepwatch("bisect", f"{commits[0]}..{commits[-1]}", "-b", "time_work", "--machine", "box")
    for machine in ("cpu-1", "gpu-1"):
        _write_nights(toy.folder / "loader/results", machine)
    return commits


def _phases(row, commit):
    """The true seconds of a row, by phase."""
    if row.benchmark.endswith("time_load"):
        slow = row.params[1] == "'mmap'" and SLOWER_AT <= commit < FIXED_AT
        return {"read": 0.02 if row.params[1] == "'mmap'" else 0.09, "apply": 0.3 if slow else 0.1}
    if row.benchmark.endswith("time_featurize"):
        return {"": 1e-3 * (int(row.params[0]) / 10) ** (2 if commit >= STEEPER_AT else 1)}
    return {"": 0.01 + int(digest(row), 16) % 50 / 1000}


def _write_nights(folder, machine):
    """Each night measures one commit in turn with the one before. The last night was today."""
    scatter, on_gpu = random.Random(3), machine.startswith("gpu")
    benchmarks = [b for b in BENCHMARKS[:-1] if not on_gpu or "device" in b.param_names]
    for night in range(NIGHTS):
        clock = int(time.time() * 1000) - (NIGHTS - 1 - night) * 24 * HOUR - HOUR
        hardware = {
            "cpu": "Chip B" if night > 24 else "Chip A",
            "num_cpu": "4",
            "ram": "16" + "0" * 9,
        }
        hardware |= {"gpu": "Card 80GB", "gpu_ram": "80000000000"} if on_gpu else {}
        lock = Lock("3.11", {"numpy": "2.0" if night > 4 else "1.26"})
        tags = (f"v{night // 5}.0",) if night % 5 == 0 else ()
        entries = [
            Entry(1, Batch(f"{machine}-{night}", machine, clock, "loader", "0", hardware)),
            Entry(revision=Revision(commit_id(night), clock, subject=f"Change {night}", tags=tags)),
            Entry(suite=Suite("s", BENCHMARKS)),
            Entry(lock=lock),
        ]
        runner = 1.4 if night == SLOW_NIGHT else math.exp(scatter.gauss(0, 0.02))
        for row in (row for benchmark in benchmarks for row in benchmark.rows()):
            for turn in range(4):
                for commit in range(max(0, night - 1), night + 1):
                    noise = runner * math.exp(scatter.gauss(0, 0.01))
                    place = {"lock": lock.id, "turn": f"{night}.{turn}", "index": turn}
                    place |= {"anchor": commit != night} | _outcome(row, commit, noise, on_gpu)
                    round = Round(
                        commit_id(commit), "e", row, clock := clock + 100, "fork", **place
                    )
                    entries.append(Entry(round=round))
        path = folder / machine / "batches" / f"{night:04}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.Encoder().encode_lines(entries))


def _outcome(row, commit, noise, on_gpu):
    if ("'cuda'" in row.params) != on_gpu:
        return {"skipped": "needs another device"}
    if row.benchmark.endswith("time_odd") and commit >= BROKE_AT:
        return {"failure": Failure("exception", f"ValueError: {HOSTILE}\x1b", f"Output {HOSTILE}")}
    phases = _phases(row, commit)
    counters = {f"phase:{name}": seconds * noise for name, seconds in phases.items() if name}
    counters |= {"calls": round(sum(phases.values()) * 1e5), "peak_memory": 64e6}
    return {"samples": (sum(phases.values()) * noise,), "counters": counters}
