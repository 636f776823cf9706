"""Replay a project's history as a series of nights, and check every alarm that they raise.

    python evaluation/nights.py FIRST_DAY LAST_DAY --repo CLONE --work FOLDER [--every DAYS]
        [--budget TIME] [--busy N] [--bench REGEX]

It uses the config in the current folder. Each night sees the branch as it stood on its day, and on
every Nth night another process keeps a core occupied. At the end `stepwatch compare` measures each
alarm anew, and one that it finds level or faster was false. The same command resumes.
"""

import argparse
import contextlib
import json
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

from configs import movable
from toys import VARIABLES


def git(folder: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()


def stepwatch(work: Path, *arguments: str) -> dict:
    command = [sys.executable, "-m", "stepwatch", *arguments, "--machine", "replay", "--json"]
    with (work / "progress.txt").open("a") as progress:
        done = subprocess.run(
            command, cwd=work, env=VARIABLES, stdout=subprocess.PIPE, stderr=progress
        )
    if done.returncode not in (0, 1, 4):
        sys.exit(f"{command} ended with status {done.returncode}. See {work / 'progress.txt'}.")
    return json.loads(done.stdout)


def prepare(work: Path, clone: Path) -> str:
    """A config of its own, and a repository with the clone's objects and none of its future."""
    config = movable(Path("asv.conf.json"))
    config |= {"repo": "past.git", "results_dir": "results", "branches": config["branches"][:1]}
    for key in ("projects", "site_dir", "results_branch", "notify", "nightly"):
        config["stepwatch"].pop(key, None)
    work.mkdir(parents=True, exist_ok=True)
    (work / "asv.conf.json").write_text(json.dumps(config))
    git(work, "init", "--quiet", "--bare", "past.git")
    objects = git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects")
    (work / "past.git/objects/info/alternates").write_text(objects + "\n")
    return config["branches"][0]


@contextlib.contextmanager
def other_core(busy: bool):
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"]) if busy else None
    try:
        yield
    finally:
        if spinner:
            spinner.kill()
            spinner.wait()


def replay(asked: argparse.Namespace) -> dict[date, dict]:
    work, nights = asked.work, {}
    branch = prepare(work, asked.repo)
    for number, days in enumerate(range(0, (asked.last - asked.first).days + 1, asked.every)):
        day = asked.first + timedelta(days)
        busy, saved = asked.busy and number % asked.busy == asked.busy - 1, work / f"{day}.json"
        if not saved.exists():
            until = f"--until={day}T23:59:59Z"
            tip = git(asked.repo, "rev-list", "-1", "--first-parent", until, branch)
            git(work / "past.git", "update-ref", f"refs/heads/{branch}", tip)
            with other_core(busy):
                report = stepwatch(work, "nightly", "--budget", asked.budget, "-b", asked.bench)
            saved.write_text(json.dumps(report))
        report = nights[day] = json.loads(saved.read_text())
        visit = report["projects"][0]
        print(
            f"{day} {'busy' if busy else 'idle'} {report['seconds']:4.0f} s, "
            f"{len(visit['measured'])} measured, "
            f"bisections {[each['verdict'] for each in visit['bisections']]}, "
            f"open {[each['id'] for each in report['incidents'] if each['alarms']]}",
            flush=True,
        )
    return nights


def check_alarms(asked: argparse.Namespace, nights: dict[date, dict]) -> None:
    opened: dict[str, tuple[date, dict]] = {}
    for day, report in nights.items():
        for incident in (each for each in report["incidents"] if each["alarms"]):
            opened[incident["id"]] = opened.get(incident["id"], (day,))[0], incident
    last = {each["id"]: each for each in nights[max(nights)]["incidents"]}
    print("| Opened | Size | Culprit | Functions | At the end | Fixed at | Measured anew |")
    for name, (day, incident) in opened.items():
        culprit = incident["culprit"] or {}
        before, after = (culprit["before"], culprit["after"]) if culprit else incident["range"]
        again = stepwatch(asked.work, "compare", before, after, "-b", asked.bench, "--budget", "1m")
        worst = max(row["ratio"] or 0 for row in again["rows"] if row["metric"] == "value")
        end = last.get(name, {})
        named = (culprit.get("revision") or f"{before[:10]}..{after[:10]}")[:22]
        functions = ", ".join(each["function"] for each in culprit.get("explanation", ())[:2])
        print(
            f"| {day} | {incident['ratio'] or 0:.2f}× | {named} | {functions} "
            f"| {end.get('status', 'withdrawn')} | {(end.get('fixed_at') or '')[:10]} "
            f"| {again['verdict']}, {worst:.2f}× |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=date.fromisoformat)
    parser.add_argument("last", type=date.fromisoformat)
    parser.add_argument("--repo", type=Path, required=True)
    parser.add_argument("--work", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--busy", type=int, default=3)
    parser.add_argument("--bench", default="")
    asked = parser.parse_args()
    check_alarms(asked, replay(asked))


if __name__ == "__main__":
    main()
