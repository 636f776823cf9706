"""Shallow, partial, rewritten and damaged clones. None of their faults is a revision's."""

import shutil
import sys

import pytest
from support.toy import write_files

from stepwatch.config.project import load_project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.sources.git import trees
from stepwatch.sources.git.clones import open_repository, repository_at_hand
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import Selection, commits_between, select_commits
from stepwatch.sources.git.worktree import snapshot

QUICK = ("--python", sys.executable, "--bench", "track_cost", "--machine", "box")


def clone(toy, *flags):
    toy.git("config", "uploadpack.allowFilter", "true")
    toy.git("clone", "-q", *flags, toy.repo.as_uri(), toy.root / "clone")
    toy.configure(repo="../clone")
    return Repository(toy.root / "clone")


def cost_in(folder):
    return (folder / "src/toy/__init__.py").read_text().split("COST = ")[1].split()[0]


@pytest.mark.parametrize("without", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_what_a_commit_needs(toy, without):
    commits = [toy.commit(cost) for cost in range(5)]
    partial = clone(toy, f"--filter={without}")
    scratch, _ = snapshot(partial, toy.root / "scratch.git")
    for cost, repository in (0, partial), (2, scratch):
        trees.Exporter(repository).export(commits[cost], ["src"], toy.root / f"{cost}")
        trees.check_out(repository, commits[cost + 1], toy.root / f"{cost + 1}")
    assert [cost_in(toy.root / name) for name in "0123"] == list("0123")


def test_a_partial_clone_whose_remote_is_gone_stores_no_failure(toy):
    old, new = toy.commit(10), toy.commit(20)
    partial = clone(toy, "--filter=blob:none")
    toy.repo.rename(toy.root / "away")
    for command in ("run", old), ("bisect", f"{old}..{new}"):
        assert "partial clone, check its remote" in toy.error(*command, *QUICK, status=3)
    with pytest.raises(CannotMeasureError, match="partial clone"):
        trees.check_out(partial, old, toy.root / "checkout")
    assert partial.first_parents([new, "1" * 40]) == {new: old, old: None}
    assert not any(attempt.get("failures") for attempt in toy.logged("attempt"))
    (toy.root / "away").rename(toy.repo)
    toy.stepwatch("run", old, *QUICK)
    assert toy.values(old)["track_cost"] == [10]


def test_a_shallow_clone_builds_remote_branches_and_names_its_cure(toy, caplog):
    first = toy.commit(1)
    toy.git("checkout", "-q", "-b", "side")
    side = toy.commit(2)
    toy.git("checkout", "-q", "main")
    tip = toy.commit(3)
    toy.git("tag", "v1")
    shallow = clone(toy, "--depth=1", "--no-single-branch")
    for name, repository in ("a", shallow), ("b", snapshot(shallow, toy.root / "scratch.git")[0]):
        trees.check_out(repository, side, toy.root / name)
        assert cost_in(toy.root / name) == "2"
        assert toy.git("-C", toy.root / name, "describe", "--tags", tip) == "v1"
    with pytest.raises(UsageError, match="--unshallow"):
        shallow.resolve(first)
    with pytest.raises(CannotMeasureError, match="--unshallow"):
        commits_between(shallow, side, tip, notes=[])
    assert "too shallow" in toy.error("compare", "main", "side", *QUICK, status=3)
    assert len(select_commits(shallow, ["main"], Selection(last=5), ())) == 1
    assert "is a shallow clone" in caplog.text


def test_nights_go_on_through_a_force_push_and_in_a_shallow_clone(toy):
    toy.configure(repo=toy.repo.as_uri())
    base, dropped = toy.commit(10), toy.commit(30)
    toy.stepwatch("run", base, dropped, *QUICK)
    toy.git("reset", "-q", "--hard", base)
    rewritten = toy.commit(20)
    incidents = toy.json("nightly", *QUICK)["incidents"]
    assert [(each["before"], each["after"]) for each in incidents] == [(base, rewritten)]
    assert toy.values(dropped)["track_cost"] == [30]

    tip = toy.commit(20)
    clone(toy, "--depth=1")
    assert "--unshallow" in toy.stepwatch("nightly", *QUICK).stderr
    assert toy.values(tip)["track_cost"] == [20]
    assert toy.json("detect")["points"] == 4


def lose_head(mirror):
    (mirror / "HEAD").unlink()


def lose_objects(mirror):
    shutil.rmtree(mirror / "objects/pack")


def lose_empty_folders(mirror):
    shutil.rmtree(mirror / "refs")


def kill_a_fetch(mirror):
    write_files(mirror, {"refs/heads/trunk.lock": "", "packed-refs.lock": ""})


def kill_the_clone(mirror):
    mirror.with_suffix(".done").unlink()


@pytest.mark.parametrize(
    "damage", [lose_head, lose_objects, lose_empty_folders, kill_a_fetch, kill_the_clone]
)
def test_a_damaged_mirror_is_mended_and_the_repository_around_it_left_alone(toy, damage):
    toy.commit()
    toy.configure(repo=toy.repo.as_uri())
    toy.git("-C", toy.folder, "init", "-q")
    toy.git("-C", toy.folder, "remote", "add", "origin", toy.repo)
    project = load_project(toy.folder / "asv.conf.json")
    damage(open_repository(project, None, must_be_fresh=True).path)
    if damage in (lose_head, kill_the_clone):
        assert repository_at_hand(project) is None
    toy.git("branch", "-m", "trunk")
    tip = toy.commit()
    assert open_repository(project, None, must_be_fresh=True).resolve("HEAD") == tip
    assert toy.git("-C", toy.folder, "for-each-ref") == ""


@pytest.mark.parametrize("name", ["--output=written", "--all", "-h", "^main", "a\0b"])
def test_a_name_is_never_an_option(toy, name):
    toy.commit()
    repository = Repository(toy.repo)
    for selection in Selection(), Selection((name,)), Selection((f"{name}..main",)):
        with pytest.raises(UsageError):
            select_commits(repository, [name], selection, ())
    assert not repository.is_branch(name)
    assert repository.first_parents([name]) == {}
    assert toy.git("status", "--porcelain") == ""
