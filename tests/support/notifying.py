"""A project whose nights are generated, with every channel pointed at loopback."""

import shutil
import time
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from stepwatch.config.project import load_project, load_projects
from stepwatch.jobs.detect import Results, detect
from stepwatch.jobs.notify import notify
from stepwatch.model.culprits import Bisection, Culprit, Explanation, Hunk, Suspect
from stepwatch.model.records import Benchmark, Revision, Row
from stepwatch.notify import http
from stepwatch.store.log import BatchLog, Entry
from stepwatch.store.store import Store
from support.github import GitHub
from support.stores import commit_id, write_nights

HOSTILE = "@team fixes #1 <!channel> <img src=x> ``` ` | [a](https://evil.invalid) --> </details>"


@pytest.fixture
def github(toy, monkeypatch):
    """`github.waits` holds the seconds that would have been slept."""
    with GitHub() as server:
        for name in ("GITHUB_STEP_SUMMARY", "GITHUB_EVENT_PATH", "GH_TOKEN"):
            monkeypatch.delenv(name, raising=False)
            toy.variables.pop(name, None)
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        toy.variables |= server.variables
        server.waits = []
        clock = SimpleNamespace(sleep=server.waits.append, time=time.time, monotonic=lambda: 0)
        monkeypatch.setattr(http, "time", clock)
        yield server


@pytest.fixture
def watch(toy, github):
    return WatchedProject(toy)


class WatchedProject:
    def __init__(self, toy):
        self.toy = toy
        self.config = toy.folder / "asv.conf.json"
        self.configure(github_issues=True, webhook=True)

    def configure(self, **settings):
        ours = {"notify": {"site_url": "https://site.invalid/perf/", **settings}}
        self.toy.configure(repo=None, show_commit_url="https://git.invalid/c/", stepwatch=ours)

    def measure(self, nights, width=2, **slow):
        """`time_0=range(4, 8)` makes that benchmark twice as slow at those commits."""
        for path in self.toy.results.glob("box/batches/n*.jsonl"):
            path.unlink()

        def cost(name, commit, _):
            return 2 if commit in slow.get(name, ()) else 1

        write_nights(self.toy.results, nights, cost, lambda night: 1, width=width)

    def blame(self, commit, subject="Copy the batch", benchmark="time_0"):
        before, after = Revision(commit_id(commit - 1), 0), Revision(commit_id(commit), 0)
        hunk = Hunk("toy.py", "step", 3, ("-    pass", f"+    copy()  # {subject}", "```"))
        culprit = Culprit(
            before,
            Revision(after.id, 0, subject=subject),
            size=0.7,
            ratio=2.0,
            kind="regression",
            margin=0.01,
            pairs=5,
            candidates=(after.id,),
            explanation=Explanation((Suspect("step", "toy.py", 1, 9, 1.0, diff=(hunk,)),)),
        )
        row = Row(benchmark, "", ())
        asked = ("b", "e", row, Benchmark(benchmark), "value", before, after)
        bisection = Bisection(*asked, "found", 1, True, 10, culprits=(culprit,))
        BatchLog(self.toy.results, "box", "toy", {}).append(Entry(bisection=bisection))

    def findings(self):
        return detect(Results(Store(self.toy.results), load_project(self.config)))

    def notify(self, **options):
        projects = load_projects(self.config)
        findings = {
            name: detect(Results(Store(each.results_dir), each)) for name, each in projects.items()
        }
        return notify(load_project(self.config), projects, findings, **options)

    def events(self):
        """What one more run sends that disturbs someone, as "channel event"."""
        notified = self.notify()
        assert not notified.failed
        return [f"{e['channel']} {e['event']}" for e in notified.sent if e["event"] != "refreshed"]

    def lose_record(self):
        shutil.rmtree(self.toy.results / "notified")


def outside_code(markdown):
    """The text, HTML and links that a reader's browser would act on."""
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    live = (leaf for leaf in leaves if leaf.type not in ("code_inline", "fence"))
    return " ".join(f"{leaf.content} {leaf.attrs.get('href', '')}" for leaf in live)


def assert_harmless(markdown):
    assert "@team" in markdown
    live = outside_code(markdown)
    assert not [bad for bad in ("@team", "#1", "<img", "evil", "`") if bad in live]
    assert live.count("<details>") == live.count("</details>")
