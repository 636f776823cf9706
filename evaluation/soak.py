"""Kill run, bisect, merge and publish at random points, and check that nothing is lost.

    python evaluation/soak.py [--times 200] [--seed 0] [--only COMMAND]

Each time, one command gets SIGKILL or Ctrl-C at one of its steps (a write, a rename, a new process
and the like), or a few milliseconds later. The store must then open with all its lines, the site
must be whole, and every process must end. The same command must then give the answer that it gives
undisturbed, and leave no temporary file. Commands are forked, to save their imports. Needs Linux.
"""

import argparse
import gc
import importlib
import json
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.stores import AsvStore
from support.toy import Toy

from stepwatch.cli.main import main as stepwatch
from stepwatch.jobs.detect import Results, detect
from stepwatch.probe.processes import adopt_orphans, children, end_children
from stepwatch.store.store import Store

COMMANDS = ("run", "bisect", "merge", "publish")
STEPS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "subprocess.Popen", "socket.sendmsg"}
PATIENCE = 60


class Fault(Exception):
    pass


def require(condition, fault):
    if not condition:
        raise Fault(fault)


def contents(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def is_step(event, arguments):
    if event == "open":
        return bool(arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT))
    return event in STEPS


class Soak:
    def __init__(self, root):
        self.toy = toy = Toy(root)
        self.site, self.temporary = toy.folder / "stepwatch-site", root / "tmp"
        self.temporary.mkdir()
        commits = [toy.commit(cost) for cost in (10, 10, 10, 20, 20)]
        box = ("--machine", "box")
        self.arguments = {
            "run": ("run", *box, *commits[2:4]),
            "bisect": ("bisect", *box, f"{commits[0]}..{commits[-1]}", "--bench", "time_work"),
            "merge": ("merge", str(root / "incoming")),
            "publish": ("publish",),
        }
        self.finish(("run", *box, *commits[3:]))
        AsvStore(toy.results).write(0, {"track_old": 1}, machine="other")
        toy.results.rename(root / "incoming")
        self.finish(("run", *box, commits[0]))
        shutil.copytree(toy.results, root / "before")
        self.finish(("publish",))
        self.old_site = self.pages()
        self.site.rename(root / "old-site")

    def reset(self, command, cold):
        root = self.toy.root
        for saved, folder in [("before", self.toy.results), ("old-site", self.site)]:
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(root / saved, folder)
        if command == "publish":
            shutil.copytree(root / "incoming", self.toy.results, dirs_exist_ok=True)
        if cold:
            shutil.rmtree(self.toy.folder / "env", ignore_errors=True)

    def execute(self, arguments, stop=None):
        """Its exit status. `stop` is a step, a delay and a signal."""
        sys.stdout.flush()
        if not (pid := os.fork()):
            self._become(arguments, stop)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        deadline = time.monotonic() + PATIENCE
        while left := children():
            if time.monotonic() > deadline:
                end_children()
                raise Fault(f"{len(left)} processes outlived it")
            for orphan in left:
                os.waitpid(orphan, os.WNOHANG)
            time.sleep(0.02)
        return status

    def _become(self, arguments, stop):
        root, status, steps = self.toy.root, 70, []
        step, delay, how = stop or (None, 0, 0)

        def watch(event, details):
            if is_step(event, details):
                steps.append(event)
                if len(steps) == step and delay:
                    threading.Timer(delay, os.killpg, (0, how)).start()
                elif len(steps) == step:
                    os.killpg(0, how)

        try:
            os.setsid()
            signal.signal(signal.SIGINT, signal.default_int_handler)
            for stream, name in enumerate(("stdout", "stderr"), start=1):
                os.dup2(os.open(root / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream)
            os.chdir(self.toy.folder)
            os.environ.update(self.toy.variables, TMPDIR=str(self.temporary))
            tempfile.tempdir, sys.argv[1:] = str(self.temporary), [*arguments, "--json"]
            sys.dont_write_bytecode = True
            sys.addaudithook(watch)
            stepwatch()
        except SystemExit as end:
            status, step = int(end.code or 0), None
            sys.stdout.flush()
            (root / "steps").write_text(str(len(steps)))
        except KeyboardInterrupt:
            status = 130
        finally:
            os._exit(status)

    def said(self):
        return (self.toy.root / "stderr").read_text()[-2000:]

    def finish(self, arguments):
        status = self.execute(arguments)
        require(status == 0, f"undisturbed, it ends with {status}: {self.said()}")
        return int((self.toy.root / "steps").read_text())

    def pages(self):
        """Without numbers, since the time of publishing is among them."""
        files = contents(self.site).items()
        return {name: x.translate(None, b"0123456789") for name, x in files}

    def findings(self):
        findings = detect(Results(Store(self.toy.results), repo=self.toy.repo))
        skipped = findings.table.history.skipped_files
        require(not skipped, f"the store is damaged: {skipped}")
        return findings

    def answer(self, command):
        findings = self.findings()
        if command == "merge":
            return contents(self.toy.results)
        if command == "publish":
            return self.pages()
        if command == "bisect":
            report = json.loads((self.toy.root / "stdout").read_text())
            return report["verdict"], [each["revision"] for each in report["culprits"]]
        values = {
            path.name: {name: round(row[0][0], 9) for name, row in file["results"].items()}
            for path in self.toy.results.glob("box/*-*.json")
            for file in [json.loads(path.read_bytes())]
        }
        return values, [(each.kind, each.span[1].id) for each in findings.incidents]

    def leftovers(self):
        folder = self.toy.folder
        hidden = [*folder.glob(".*"), *self.toy.results.rglob(".*")]
        scratch = [path for path in folder.glob("env/stepwatch/scratch/*") if path.is_dir()]
        # uv keeps a lock file there for good, also when it is left alone.
        temporary = [p for p in self.temporary.iterdir() if not re.match(r"uv-.*lock", p.name)]
        return [*hidden, *scratch, *temporary]

    def trial(self, command, stop, expected):
        """Whether the signal came in time."""
        logs = contents(self.toy.results, "*.jsonl")
        status = self.execute(self.arguments[command], stop)
        require(status in (0, 130, -stop[2]), f"it ends with {status}: {self.said()}")
        require("Traceback" not in self.said(), self.said())
        self.findings()
        logs = self.grown(logs)
        require(self.pages() in (self.old_site, expected), "the site is not whole")
        self.finish(self.arguments[command])
        self.grown(logs)
        require(self.answer(command) == expected, "the answer differs")
        require(not self.leftovers(), f"it leaves {[path.name for path in self.leftovers()]}")
        return status != 0

    def grown(self, before):
        after = contents(self.toy.results, "*.jsonl")
        for name, content in before.items():
            require(after.get(name, b"").startswith(content), f"{name} lost lines")
        return after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=COMMANDS, action="append")
    options = parser.parse_args()
    commands = options.only or COMMANDS
    for module in ("asv.results", *(f"stepwatch.jobs.{command}" for command in COMMANDS)):
        importlib.import_module(module)
    gc.freeze()
    adopt_orphans()
    tally, references = Counter(), {}
    with tempfile.TemporaryDirectory() as temporary:
        soak = Soak(Path(temporary))
        for number in range(options.times):
            chance = random.Random(f"{options.seed} {number}")
            command = commands[number % len(commands)]
            cold = command in ("run", "bisect") and chance.random() < 0.3
            if (command, cold) not in references:
                soak.reset(command, cold)
                steps = soak.finish(soak.arguments[command])
                references[command, cold] = steps, soak.answer(command)
            steps, expected = references[command, cold]
            how = chance.choice([signal.SIGKILL, signal.SIGINT])
            stop = chance.randint(1, steps), chance.choice([0, chance.random() / 50]), how
            soak.reset(command, cold)
            try:
                tally[command, "stopped" if soak.trial(command, stop, expected) else "late"] += 1
            except Fault as fault:
                tally[command, "faults"] += 1
                print(f"{number}: {command}, {how.name} at step {stop[0]} of {steps}: {fault}")
                for path in soak.leftovers():
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
    print(
        "| Command | Stopped, and sound | Finished before the signal | Faults |\n|---|---|---|---|"
    )
    for command in commands:
        counts = (str(tally[command, outcome]) for outcome in ("stopped", "late", "faults"))
        print(f"| {command} | {' | '.join(counts)} |")
    sys.exit(any(outcome == "faults" for _, outcome in tally))


if __name__ == "__main__":
    main()
