"""A project on several machines, environments and branches, and the truth about its values.

`fast` measures every commit in two environments, and the releases. `slow` measures every third
commit in one. `old` stopped years ago. A bisection has visited some commits on `laptop`.
"""

import math
import random
import subprocess
import time
from types import SimpleNamespace

import msgspec

from stepwatch.model.records import Batch, Benchmark, Revision, Round
from stepwatch.store.log import Entry, Suite
from support.stores import HOUR

DAY = 24 * HOUR
COMMITS, ANCIENT, FORKED_AT, SECOND_PARAMETER_AT = 70, 10, 30, 20
TQDM_AT, RICH_AT, EASED_AT, FIXED_AT, AGAIN_AT, SLOW_NIGHT = 33, 40, 50, 46, 58, 54
RELEASES = {"1.0": 100, "1.1": 80, "1.1.1": 10, "2.0": 60, "2.1": 40}
"""With their age in days. 1.1.1 is a late patch."""


def _timed(name, version="v1", **params):
    values = tuple(tuple(map(repr, each)) for each in params.values())
    return Benchmark(name, version, "time", "seconds", values, (*params,))


FIT = _timed("training.loops.Fit.time_fit", bar=["none", "tqdm", "rich"])
OLD_SOLVE = _timed("solving.time_solve", "v0", solver=["a.b", "c(d)"])
SOLVE = _timed("solving.time_solve", solver=["a.b", "c(d)", "aXb"], model=["x", "y|z", "it's"])
GONE = _timed("time_gone")
PLAIN = [_timed(f"time_plain_{i}") for i in range(5)]


def suite_at(number):
    solve = SOLVE if number >= SECOND_PARAMETER_AT else OLD_SOLVE
    return (FIT, solve, *PLAIN, *[GONE] * (number < ANCIENT))


def true_value(row, number):
    value = 0.01 * (1 + sum(map(ord, row.label)) % 7)
    if row.params == ("'tqdm'",):
        value *= 1.3 if TQDM_AT <= number < FIXED_AT else 3 if number >= AGAIN_AT else 1
    if row.params == ("'rich'",):
        value *= 2 if number >= EASED_AT else 5 if number >= RICH_AT else 1
    if row.params == ("'aXb'", "'y|z'") and number >= RICH_AT:
        value *= 1.5 if number < FIXED_AT + 2 else 1
    return value * (2 if row.benchmark == "time_gone" and number >= 5 else 1)


def build(toy):
    now = int(time.time() * 1000)
    ages = [(COMMITS - i) * DAY + (i < ANCIENT) * 900 * DAY for i in range(COMMITS)]
    main = _commits(toy, "main", [now - age for age in ages], 0)
    maintenance = _commits(toy, "maint", [now - i * DAY - HOUR for i in (9, 7, 5, 3)], FORKED_AT)
    toy.git("tag", "2.0", main[TQDM_AT + 2].id)
    toy.git("tag", "1.1", main[TQDM_AT - 5].id)
    toy.configure(branches=["main", "maint"])
    numbered = list(enumerate(main))
    releases = [
        Revision(f"toy=={version}", now - age * DAY, package="toy", version=version)
        for version, age in RELEASES.items()
    ]
    released = list(zip((25, 28, 28, 35, 38), releases, strict=True))
    branched = [numbered[FORKED_AT - 1], *((FORKED_AT, each) for each in maintenance)]
    _write(toy, "old", "py38", numbered[:ANCIENT])
    _write(toy, "fast", "py311", numbered[ANCIENT:])
    _write(toy, "fast", "py311", branched, first_is_known=True)
    _write(toy, "fast", "py312", numbered[ANCIENT + 1 :: 2], without="'tqdm'")
    _write(toy, "slow", "py311", numbered[ANCIENT::3])
    _write(toy, "laptop", "py311", released, at=now - 10 * HOUR)
    return SimpleNamespace(main=main, maintenance=maintenance, releases=releases, now=now)


def visit(toy, history):
    """As a bisection within a release does, which is then the newest measurement."""
    stops = [(number, history.main[number]) for number in (28, 32, 33, 35)]
    _write(toy, "laptop", "py311", stops, at=history.now - 2 * HOUR, only_anchors=True)
    between = Revision("toy==1.2", history.now - 70 * DAY, package="toy", version="1.2")
    stops = [(28, between), (35, history.releases[3])]
    _write(toy, "laptop", "py311", stops, at=history.now - 3 * HOUR, only_anchors=True)


def _commits(toy, branch, dates, fork):
    script = ""
    for i, date in enumerate(dates):
        subject = f"Work {i} of {branch}" if i != TQDM_AT else "Refresh the bar at every batch"
        script += f"commit refs/heads/{branch}\ncommitter test <test@example.invalid> "
        script += f"{date // 1000} +0000\ndata {len(subject)}\n{subject}\n"
        if fork and not i:
            script += f"from {toy.git('rev-parse', f'main~{COMMITS - fork}')}\n"
    command = ["git", "-C", toy.repo, "fast-import", "--quiet"]
    subprocess.run(command, input=script, text=True, check=True)
    names = toy.git("rev-list", "--reverse", branch).split()[fork:]
    return [Revision(name, date // 1000 * 1000) for name, date in zip(names, dates, strict=True)]


def _write(toy, machine, env, revisions, at=0, without="", **roles):
    """One batch for each revision, which takes turns with the one before it."""
    scatter = random.Random(f"{machine}{env}")
    for place, (number, revision) in enumerate(revisions):
        if not place and roles.get("first_is_known"):
            continue
        clock = at + place * 60_000 if at else revision.date + int(env[2:]) * 10_000
        name = f"{clock}-{env}"
        entries = [
            Entry(1, Batch(name, machine, clock, "toy", "0", {"cpu": f"Chip of {machine}"})),
            Entry(revision=revision),
            Entry(suite=Suite(f"s{len(suite_at(number))}{number >= 20}", suite_at(number))),
        ]
        runner = 1.4 if number == SLOW_NIGHT else math.exp(scatter.gauss(0, 0.01))
        for row in (row for each in suite_at(number) for row in each.rows()):
            partners = revisions[max(place - 1, 0) : place + 1] * (without not in row.params)
            for turn in range(4):
                for other, each in (x for x in partners if row[:2] in _names(x[0])):
                    value = true_value(row, other) * runner * math.exp(scatter.gauss(0, 0.005))
                    role = {"turn": f"{name}.{turn}", "index": turn, "samples": (value,)}
                    role["anchor"] = each != revision or "only_anchors" in roles
                    round = Round(each.id, env, row, clock := clock + 10, "fork", **role)
                    entries.append(Entry(round=round))
        path = toy.results / machine / "batches" / f"{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.Encoder().encode_lines(entries))


def _names(number):
    return [(each.name, each.version) for each in suite_at(number)]
