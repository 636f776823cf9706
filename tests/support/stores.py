"""Results as stock asv writes them, and as a year of stepwatch's nights would."""

import hashlib
import json
import math
import random

HOUR = 3_600_000
EPOCH = 1_600_000_000_000
COLUMNS = ["result", "params", "version", "started_at", "duration"]


def commit_id(index):
    return hashlib.sha1(str(index).encode()).hexdigest()


class AsvStore:
    """Commit `index` is dated `index` hours after the first."""

    def __init__(self, folder, toy=None):
        self.folder = folder
        self.toy = toy
        self.random = random.Random(1)

    def noisy(self, level, noise=0.01):
        return level * math.exp(self.random.gauss(0, noise))

    def write(self, index, values, *, commit=None, env="e", machine="box", **details):
        """`values` holds a number, None, or a whole row for each benchmark."""
        commit, date = commit or commit_id(index), details.get("date", EPOCH + index * HOUR)
        rest = [details.get("version", "v1"), details.get("started", date), 1.0]
        file = {
            "version": 2,
            "commit_hash": commit,
            "env_name": env,
            "date": date,
            "params": {"machine": machine, "cpu": details.get("cpu", "")},
            "python": "3.9",
            "requirements": {},
            "result_columns": COLUMNS,
            "results": {
                name: [*(value if isinstance(value, list) else [[value], []]), *rest]
                for name, value in values.items()
            },
            "durations": {"<build>": details["build"]} if "build" in details else {},
        }
        path = self.folder / machine / f"{commit[:8]}-{details.get('file_env', env)}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(file))
        return path

    def write_suite(self, index, everything=1.0, first=1.0, **details):
        """Eight unrelated benchmarks. `first` scales only time_0."""
        values = {f"time_{i}": self.noisy((i + 1) * everything) for i in range(8)}
        values["time_0"] *= first
        return self.write(index, values, **details)

    def detect(self, *arguments, status=0):
        return self.toy.json("detect", "--results", self.folder, *arguments, status=status)

    def incidents(self, *arguments):
        return self.detect(*arguments)["incidents"]

    def alarms(self, *arguments):
        return [each for each in self.incidents(*arguments) if each["alarms"]]

    def snapshot(self):
        return {p: p.is_file() and p.read_bytes() for p in self.folder.rglob("*")}


def write_nights(
    folder,
    nights,
    cost,
    runner,
    packages=lambda night: "1",
    width=2,
    commit_id=commit_id,
    prefix="",
    noise=0.02,
    tags=lambda night: [],
):
    """Each night measures one new commit in turn with the last one. The log format is 1."""
    from stepwatch.model.records import Lock

    scatter = random.Random(2)
    benchmarks = [
        {"name": f"{prefix}time_{i}", "type": "time", "unit": "seconds"} for i in range(width)
    ]
    for night in range(nights):
        clock = EPOCH + night * 24 * HOUR
        batch = {"id": f"n{night}", "machine": "box", "started": clock, "project": "toy"}
        lock = {"python": "3.11", "packages": {"numpy": packages(night)}}
        entries = [
            {"format": 1, "batch": batch | {"stepwatch": "0", "fingerprint": {"cpu": "same"}}},
            {"revision": {"id": commit_id(night), "date": clock, "tags": tags(night)}},
            {"suite": {"id": "s", "benchmarks": benchmarks}},
            {"lock": lock},
        ]
        slowness = runner(night)
        for name in (each["name"] for each in benchmarks):
            for turn in range(3):
                for commit in range(max(0, night - 1), night + 1):
                    value = (
                        cost(name.removeprefix(prefix), commit, night)
                        * slowness
                        * math.exp(scatter.gauss(0, noise))
                    )
                    round = {"revision": commit_id(commit), "env": "e", "row": [name, "", []]}
                    round |= {"started": (clock := clock + 1000), "launch": "fork", "index": turn}
                    round |= {"turn": f"{night}.{name}.{turn}", "anchor": commit != night}
                    entries.append({"round": round | {"samples": [value], "lock": Lock(**lock).id}})
        path = folder / "box" / "batches" / f"n{night:04}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
