"""The config names the project by its URL, and the command is run in a clone of it."""

import shutil
import sys

import pytest
from support.toy import PACKAGE, write_files

from stepwatch.config.project import load_project
from stepwatch.errors import CannotMeasureError
from stepwatch.sources.git import trees
from stepwatch.sources.git.clones import open_repository, repository_at_hand
from stepwatch.sources.git.own_clone import remote_for
from stepwatch.sources.git.repository import Repository

QUICK = ("--python", sys.executable, "--bench", "track_cost", "--machine", "box")


@pytest.fixture
def host(toy):
    """The toy's repository, with its config and suite committed, stands for the hosted one."""
    toy.folder = toy.repo
    shutil.copytree(toy.root / "watch/benchmarks", toy.repo / "benchmarks")
    toy.configure(repo=toy.repo.as_uri())
    toy.git("config", "uploadpack.allowFilter", "true")
    toy.commit(10, {".gitignore": "results\n__pycache__\n"})
    return toy.repo


def work_in_a_clone(toy, source, *flags):
    toy.git("clone", "-q", *flags, source.as_uri(), toy.root / "clone")
    toy.repo = toy.folder = toy.root / "clone"
    toy.results = toy.folder / "results"


def commit_on(host, toy, cost):
    own, toy.repo = toy.repo, host
    commit, toy.repo = toy.commit(cost), own
    return commit


def opened(toy, *, must_be_fresh=False):
    project = load_project(toy.folder / "asv.conf.json")
    return open_repository(project, None, must_be_fresh=must_be_fresh)


def costs(report):
    (row,) = (each for each in report["rows"] if each["metric"] == "value")
    return row["levels"]


def test_a_merge_request_is_seen_in_a_shallow_and_detached_clone(toy, host):
    base = toy.commit(10)
    toy.git("checkout", "-q", "--detach")
    _, culprit, tip = (toy.commit(cost) for cost in (10, 20, 20))
    toy.git("update-ref", "refs/merge-requests/1/head", tip)
    toy.git("checkout", "-q", "main")
    toy.commit(5)
    work_in_a_clone(toy, host, "--depth=1")
    toy.git("fetch", "-q", "--depth=1", "origin", "refs/merge-requests/1/head")
    toy.git("checkout", "-q", "--detach", "FETCH_HEAD")
    before = toy.git("for-each-ref"), toy.git("count-objects", "-v")

    assert costs(toy.json("compare", base, "HEAD", *QUICK, status=1)) == [10, 20]
    (found,) = toy.json("bisect", "HEAD~3..HEAD", *QUICK)["culprits"]
    assert found["revision"] == culprit
    assert (toy.git("for-each-ref"), toy.git("count-objects", "-v")) == before


def test_local_branches_tags_and_the_work_tree_are_the_clones(toy, host):
    work_in_a_clone(toy, host)
    toy.git("checkout", "-q", "-b", "feature")
    local = toy.commit(20)
    toy.git("tag", "-a", "-m", "Mine", "mine")
    write_files(toy.repo, {"src/toy/__init__.py": PACKAGE.format(cost=40)})
    assert costs(toy.json("compare", "main", *QUICK, status=1)) == [10, 40]

    toy.git("-C", host, "branch", "feature")
    toy.git("-C", host, "branch", "theirs")
    repository = opened(toy)
    assert {*map(repository.resolve, ("HEAD", "@", "feature", "mine", local[:8]))} == {local}
    first = toy.git("rev-parse", "main")
    assert {*map(repository.resolve, ("theirs", "origin/theirs", "mine^"))} == {first}
    assert repository.describe([local])[0].label == "mine"


def test_nights_follow_the_url_whatever_the_local_branch_holds(toy, host):
    work_in_a_clone(toy, host)
    first, pushed = toy.git("rev-parse", "HEAD"), commit_on(host, toy, 20)
    toy.stepwatch("run", first, *QUICK)
    assert opened(toy).tip_with_own_commits("main") == pushed
    unpushed = toy.commit(90)

    incidents = toy.json("nightly", *QUICK)["incidents"]
    assert [(each["before"], each["after"]) for each in incidents] == [(first, pushed)]
    assert unpushed not in {each["revision"] for each in toy.logged("round")}
    toy.stepwatch("run", *QUICK)
    assert toy.values(unpushed)["track_cost"] == [90]


def test_what_a_force_push_dropped_is_not_the_clones_own(toy, host):
    toy.commit(20)
    work_in_a_clone(toy, host)
    toy.git("-C", host, "reset", "-q", "--hard", "HEAD~1")
    rewritten = commit_on(host, toy, 30)
    assert opened(toy).tip_with_own_commits("main") == rewritten


@pytest.mark.parametrize("upstream", [True, False], ids=["with upstream", "as in its own CI"])
@pytest.mark.parametrize("flag", ["--depth=1", "--filter=blob:none"])
def test_a_clone_of_a_fork_counts(toy, host, upstream, flag):
    first, fork = toy.git("rev-parse", "HEAD"), toy.root / "fork"
    toy.git("clone", "-q", "--config", "uploadpack.allowFilter=true", host, fork)
    forked = commit_on(fork, toy, 20)
    work_in_a_clone(toy, fork, flag, "--no-checkout")
    toy.configure(repo=host.as_uri())
    if upstream:
        toy.git("remote", "add", "upstream", host)
    repository = opened(toy)
    assert [*map(repository.resolve, ("HEAD", "HEAD~1"))] == [forked, first]
    assert repository.tip("main") == first
    trees.check_out(repository, forked, toy.root / "out")
    assert "COST = 20" in (toy.root / "out/src/toy/__init__.py").read_text()


def test_a_repository_that_only_holds_the_benchmarks_is_no_clone_of_it(toy):
    tip = toy.commit()
    toy.configure(repo=toy.repo.as_uri())
    toy.git("-C", toy.folder, "init", "-q")
    toy.git("-C", toy.folder, "commit", "-q", "--allow-empty", "-m", "Benchmarks")
    assert opened(toy).resolve("HEAD") == tip


def test_a_clone_that_git_refuses_is_not_passed_over(toy, host):
    work_in_a_clone(toy, host)
    toy.variables |= {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_NOSYSTEM": "1"}
    assert "safe.directory" in toy.error("compare", "main", "HEAD", *QUICK, status=3)


def test_the_clone_serves_alone_when_the_url_is_out_of_reach(toy, host):
    work_in_a_clone(toy, host)
    pushed, local = toy.git("rev-parse", "HEAD"), toy.commit(20)
    host.rename(toy.root / "away")
    for repository in opened(toy), repository_at_hand(load_project(toy.folder / "asv.conf.json")):
        assert (repository.resolve("main"), repository.tip("main")) == (local, pushed)
    with pytest.raises(CannotMeasureError, match="Cannot fetch"):
        opened(toy, must_be_fresh=True)


@pytest.mark.parametrize(
    ("address", "is_it"),
    [
        ("https://gitlab-ci-token:made-up@example.invalid/us/toy.git", True),
        ("git@example.invalid:Us/Toy", True),
        ("ssh://git@example.invalid:2222/us/toy.git/", True),
        ("http://example.invalid/us/toy", True),
        ("ours:toy", True),
        ("https://example.invalid/us/toy-benchmarks.git", False),
    ],
)
def test_a_remote_is_known_by_any_protocol_and_login(toy, address, is_it):
    toy.git("config", "url.https://example.invalid/us/.insteadOf", "ours:")
    toy.git("remote", "add", "upstream", address)
    assert bool(remote_for(Repository(toy.repo), "https://example.invalid/us/toy.git")) == is_it


@pytest.mark.parametrize("where", ["the remote", "--repo"])
def test_a_token_in_an_address_is_used_and_not_kept(toy, host, where):
    plain, secret = "https://example.invalid/toy", "https://ci:made-up-token@example.invalid/toy"
    work_in_a_clone(toy, host)
    toy.configure(repo=plain)
    toy.git("remote", "set-url", "origin", secret if where == "the remote" else host)
    toy.variables["GIT_ALLOW_PROTOCOL"] = "file"
    flags = ["--repo", secret] * (where == "--repo")
    # This git stands for the host, which lets only the token in.
    reach = f'case "$*" in *clone*|*fetch*) set -- -c url.{host}.insteadOf={secret} "$@";; esac'
    write_files(toy.root, {"bin/git": f'#!/bin/sh\n{reach}\nexec {shutil.which("git")} "$@"'})
    (toy.root / "bin/git").chmod(0o755)
    toy.variables["PATH"] = f"{toy.root / 'bin'}:{toy.variables['PATH']}"
    for cost in 20, 30:
        pushed = commit_on(host, toy, cost)
        assert "made-up" not in toy.stepwatch("run", *flags, *QUICK).stderr
        assert toy.values(pushed)["track_cost"] == [cost]
    files = (x for x in toy.folder.rglob("*") if x.is_file() and ".git" not in x.parts)
    assert [file for file in files if b"made-up" in file.read_bytes()] == []


def test_commands_that_read_take_a_url(toy):
    toy.variables["GIT_COMMITTER_DATE"] = "2025-03-02T12:00:00Z"
    first = toy.commit(10)
    toy.variables["GIT_COMMITTER_DATE"] = "2025-03-01T12:00:00Z"
    second = toy.commit(20)
    toy.stepwatch("run", first, second, *QUICK)
    toy.configure(repo=None)
    url = ("--repo", toy.repo.as_uri())
    for flags in url, (*url, "--results", toy.results):
        (incident,) = toy.json("detect", *flags)["incidents"]
        assert (incident["kind"], incident["after"]) == ("regression", second)
        assert "site" in toy.json("publish", *flags)
    gone = (toy.root / "gone").as_uri()
    assert "Cannot fetch" in toy.error("publish", "--repo", gone, status=3)
