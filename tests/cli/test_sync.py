"""The results branch, in real repositories."""

import json
import shutil
import subprocess

import pytest
from support.stores import AsvStore, commit_id, write_nights
from support.toy import write_files

from stepwatch.config.project import load_projects
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.fleet import branch
from stepwatch.jobs import sync
from stepwatch.jobs.merge import pack

# Each of the first pushes waits for the others, so that all build on the same commit.
GATE = """#!/bin/sh
touch arrived.$$
until [ "$(ls arrived.* | wc -l)" -ge {writers} ]; do sleep 0.05; done
"""


class Runner:
    """A shallow clone, as CI makes it."""

    def __init__(self, toy, origin, name):
        self.toy, self.folder = toy, toy.root / name
        toy.git("clone", "-q", "--depth=1", origin.as_uri(), self.folder)
        self.config = self.folder / "asv.conf.json"
        self.results = self.folder / "results"

    def call(self, job, *arguments):
        projects = load_projects(self.config)
        return job(projects["toy"], sync.stores_of(projects), *arguments)

    def pack(self, folder):
        projects = load_projects(self.config)
        return pack(projects["toy"], projects, folder)

    def write(self, name, text):
        write_files(self.results, {name: text})

    def name_branch(self, setting):
        self.config.write_text(
            json.dumps({"project": "toy", "stepwatch": {"results_branch": setting}})
        )

    def files(self):
        return {p.relative_to(self.results): p.read_bytes() for p in self.results.rglob("*.json*")}


@pytest.fixture
def origin(toy, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", toy.variables["GIT_CONFIG_GLOBAL"])
    ours = {"results_branch": "results", "projects": {"../other": "other/asv.conf.json"}}
    toy.commit()
    config = json.dumps({"project": "toy", "stepwatch": ours})
    toy.commit(
        files={"asv.conf.json": config, "other/asv.conf.json": "{}", ".gitignore": "results"}
    )
    toy.git("clone", "-q", "--bare", ".", toy.root / "origin.git")
    return toy.root / "origin.git"


@pytest.fixture
def runner(toy, origin):
    return lambda name: Runner(toy, origin, name)


def on_branch(toy, origin):
    return toy.git("-C", origin, "ls-tree", "-r", "--name-only", "results").split()


def test_all_projects_travel_and_the_clone_is_left_as_it_was(toy, origin, runner):
    one, two = runner("one"), runner("two")
    write_nights(one.results, 3, lambda *_: 1.0, lambda _: 1.0)
    write_files(one.folder, {"other/results/triage/a.jsonl": "{}\n", "staged.txt": "x"})
    toy.git("-C", one.folder, "add", "staged.txt")
    toy.git("-C", one.folder, "config", "push.followTags", "true")

    def state():
        kept = ["HEAD", "index", "config", "shallow"]
        asked = [("status", "--short"), ("branch", "--all")]
        files = [(one.folder / ".git" / name).read_bytes() for name in kept]
        return files, [toy.git("--no-optional-locks", "-C", one.folder, *each) for each in asked]

    before = state()
    assert toy.json("sync", "--config", one.config)["projects"]["toy"] == {"pulled": 0, "pushed": 3}
    assert state() == before
    assert not any(name.endswith(".json") for name in on_branch(toy, origin))

    two.write("triage/mine.jsonl", "{}\n")
    assert toy.json("sync", "--pull-only", "--config", two.config)["projects"]["toy"]["pulled"] == 3
    assert two.files().items() > one.files().items()
    assert (two.folder / "other/results/triage/a.jsonl").exists()
    assert two.pack(toy.root / "packed") == {"toy": 1, "../other": 0}
    one.call(sync.push)
    assert toy.git("-C", origin, "rev-list", "--count", "results") == "1"


def test_a_log_is_hashed_again_only_when_it_or_the_branch_has_changed(
    toy, origin, runner, monkeypatch
):
    one, hashed, has = runner("one"), [], branch.Tip.has
    monkeypatch.setattr(branch.Tip, "has", lambda *given: hashed.append(given[1]) or has(*given))
    one.write("triage/long.jsonl", "{}\n" * 10_000)
    for _ in range(3):
        one.call(sync.push)
    assert hashed == ["triage/long.jsonl"]

    one.write("triage/long.jsonl", "{}\n" * 10_001)
    assert one.call(sync.sync, False).pushed["toy"] == 1
    one.call(sync.push)
    toy.git("-C", origin, "update-ref", "refs/heads/results", "results~")
    assert one.call(sync.sync, False).pushed["toy"] == 1


def test_writers_that_push_at_the_same_moment_lose_nothing(toy, origin, runner):
    writers = [runner(f"writer-{number}") for number in range(4)]
    gate = origin / "hooks/pre-receive"
    gate.parent.mkdir(exist_ok=True)
    gate.write_text(GATE.format(writers=len(writers)))
    gate.chmod(0o755)
    toy.git("-C", origin, "config", "receive.denyNonFastForwards", "true")
    for number, writer in enumerate(writers):
        writer.write(f"triage/{number}.jsonl", "{}\n")
        writer.write("triage/growing.jsonl", "".join(f"{line}\n" for line in range(number + 1)))
    processes = [toy.start("sync", "--config", writer.config) for writer in writers]
    outputs = [process.communicate(timeout=600)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert sum("again" in output for output in outputs) == 3

    assert {f"toy/triage/{number}.jsonl" for number in range(4)} < set(on_branch(toy, origin))
    assert toy.git("-C", origin, "show", "results:toy/triage/growing.jsonl") == "0\n1\n2\n3"
    assert toy.git("-C", origin, "rev-list", "--count", "results") == "4"


def test_rows_of_stock_asv_travel_and_the_branch_comes_to_rest(toy, origin, runner):
    one, two = runner("one"), runner("two")
    store = AsvStore(toy.results, toy)
    write_nights(one.results, 1, lambda *_: 1.0, lambda _: 1.0)
    for number, each in enumerate((one, two)):
        store.folder = each.results
        store.write(0, {f"track_{number}": 3})
        store.write(5, {"track_both": number}, started=100 - number, version=f"v{number}")
        each.write("benchmarks.json", json.dumps({"track_both": {"version": f"v{number}"}}))
    one.write("box/machine.json", '{"machine": "box", "cpu": "by hand", "version": 1}')
    one.write("box/notes.json", '{"private": true}')
    for each in (one, two, one):
        each.call(sync.push)
    tip = toy.git("-C", origin, "rev-parse", "results")

    three = runner("three")
    for each in (two, one, three):
        each.call(sync.push)
    assert toy.git("-C", origin, "rev-parse", "results") == tip
    assert three.files() == two.files()
    toy.results = three.results
    assert toy.values(commit_id(0)).keys() == {"time_0", "time_1", "track_0", "track_1"}
    assert toy.values(commit_id(5)) == {"track_both": [0]}
    assert '"v0"' in (three.results / "benchmarks.json").read_text()
    assert "by hand" in (three.results / "box/machine.json").read_text()
    assert "toy/box/notes.json" not in on_branch(toy, origin)


def test_values_outlive_retired_logs_on_a_new_branch(toy, runner):
    one, two = runner("one"), runner("two")
    write_nights(one.results, 4, lambda *_: 1.0, lambda _: 1.0)
    one.call(sync.push)
    toy.results = one.results
    before = [toy.values(commit_id(night)) for night in range(4)]
    for log in sorted(one.results.glob("box/batches/*"))[:2]:
        log.unlink()
    for each in (one, two):
        each.name_branch("second-year")
        each.call(sync.push)
    toy.results = two.results
    assert len(toy.logged("batch")) == 2
    assert [toy.values(commit_id(night)) for night in range(4)] == before


def test_a_large_log_travels_in_pieces_and_much_in_several_commits(
    toy, origin, runner, monkeypatch
):
    one, two = runner("one"), runner("two")
    write_nights(one.results, 4, lambda *_: 1.0, lambda _: 1.0)
    one.write("triage/exact.jsonl", "{}\n" * 333 + "\n")
    monkeypatch.setattr(branch, "PIECE_SIZE", 1000)
    for module in (branch, sync):
        monkeypatch.setattr(module, "AT_ONCE", 4000)
    one.call(sync.push)
    listing = toy.git("-C", origin, "ls-tree", "-r", "-l", "results").splitlines()
    assert max(int(line.split()[3]) for line in listing) == 1000
    assert int(toy.git("-C", origin, "rev-list", "--count", "results")) > 1
    tip = toy.git("-C", origin, "rev-parse", "results")
    two.call(sync.push)
    assert two.files() == one.files()
    assert toy.git("-C", origin, "rev-parse", "results") == tip


def test_links_and_climbing_paths_on_the_branch_are_not_followed(toy, origin, runner):
    def git(*arguments, text):
        command = ["git", "-C", origin, *arguments]
        return subprocess.check_output(command, input=text, text=True, env=toy.variables).strip()

    def tree(*entries):
        return "040000 tree " + git("mktree", text="".join(f"{each}\n" for each in entries))

    blob = git("hash-object", "-w", "--stdin", text="{}\n")
    file = f"100644 blob {blob}"
    inner = tree(f"{file}\ta.jsonl", f"120000 blob {blob}\tlink.jsonl")
    project = tree(*(f"{inner}\t{name}" for name in ("..", ".git", "triage")))
    top = tree(f"{project}\ttoy", f"{file}\tstepwatch-results.txt").split()[-1]
    toy.git("-C", origin, "branch", "results", git("commit-tree", top, text="Odd"))

    one = runner("one")
    one.call(sync.pull)
    assert list(one.folder.rglob("*.jsonl")) == [one.results / "triage/a.jsonl"]


def test_a_url_names_another_repository_and_needs_no_clone(toy, origin, runner):
    one, two = runner("one"), runner("two")
    one.write("triage/a.jsonl", "{}\n")
    for each in (one, two):
        shutil.rmtree(each.folder / ".git")
        with pytest.raises(CannotMeasureError, match="remote named origin"):
            each.call(sync.push)
        each.name_branch(f"{origin.as_uri()}#data/results")
        each.call(sync.push)
    assert (two.results / "triage/a.jsonl").exists()


@pytest.mark.parametrize(
    "setting", ["--force", "a b", "+a:b", "-oProxy:x#a", "HEAD", "a\0", "main"]
)
def test_an_option_or_a_branch_of_code_is_no_results_branch(toy, origin, runner, setting):
    one, refs = runner("one"), toy.git("-C", origin, "show-ref")
    one.write("triage/a.jsonl", "{}\n")
    one.name_branch(setting)
    with pytest.raises(UsageError, match="`results_branch`"):
        one.call(sync.push)
    assert toy.git("-C", origin, "show-ref") == refs


def test_a_refused_push_says_why_and_is_made_up_for_later(toy, origin, runner):
    one = runner("one")
    one.write("triage/a.jsonl", "{}\n")
    toy.git("-C", origin, "config", "receive.hideRefs", "refs/heads/results")
    with pytest.raises(CannotMeasureError, match="hidden ref"):
        one.call(sync.push)
    assert one.pack(toy.root / "packed")["toy"] == 1
    toy.git("-C", origin, "config", "--unset", "receive.hideRefs")
    one.call(sync.push)
    assert "toy/triage/a.jsonl" in on_branch(toy, origin)


def test_without_a_branch_only_the_command_objects(toy):
    projects = load_projects(toy.folder / "asv.conf.json")
    sync.push(projects["toy"], sync.stores_of(projects))
    assert not toy.results.exists()
    assert "results_branch" in toy.error("sync", status=2)
