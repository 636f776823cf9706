"""Secrets are planted, and then sought in every file, stream and request that comes out."""

import json
import shutil

import pytest
from support.notifying import github  # noqa: F401
from support.stores import commit_id, write_nights
from support.toy import write_files

# ruff: noqa: F811

MARK = "madeUp7"
"""Every secret here holds it."""

SUITE = """
import os, pathlib, toy

def track_load():
    if toy.COST > 10:
        print(dict(os.environ), os.environ["LAB_KEY"])
        print(pathlib.Path(os.environ["LOGIN"]).read_text())
        raise RuntimeError(f"401 for {os.environ['HF_TOKEN']}")
    return len(os.environ["HF_TOKEN"])

def track_fetch(address):
    return toy.COST + len("ghp_madeUp7InTheSource0123456789")
track_fetch.params = [f"https://a.invalid/w.bin?token={os.environ['HF_TOKEN']}"]
track_fetch.own_counters = lambda _: {os.environ["HF_TOKEN"]: 1}

def track_skips():
    raise NotImplementedError
def skip():
    raise NotImplementedError(os.environ["HF_TOKEN"])
track_skips.setup = skip
"""


def leaks(*folders):
    files = (path for folder in folders for path in folder.rglob("*"))
    return [
        path
        for path in files
        if MARK in path.name or (path.is_file() and MARK.encode() in path.read_bytes())
    ]


def said(toy, *arguments, status=0):
    done = toy.stepwatch(*arguments, status=status)
    assert MARK not in done.stdout + done.stderr
    return done.stdout


def share(toy, **settings):
    """Configure every channel, and return the repository of the results branch."""
    remote = toy.root / "remote.git"
    toy.git("init", "-q", "--bare", remote)
    ours = {
        "source_dirs": ["src"],
        "site_dir": "site",
        "results_branch": f"{remote}#results",
        "notify": {"github_issues": True, "webhook": True},
    }
    toy.configure(
        show_commit_url="https://me:madeUp7link@git.invalid/c/", stepwatch=ours, **settings
    )
    return remote


def assert_nothing_leaves(toy, github, remote):
    for command in ("publish", "notify", "sync", "detect --all", "detect --json", "pack out/pack"):
        said(toy, *command.split())
    said(toy, "export", "--out", "out/values.csv")
    toy.git("clone", "-q", "--branch=results", remote, toy.folder / "out" / "branch")
    assert github.issues and github.messages
    assert MARK not in str([github.issues, github.comments, github.messages])
    assert leaks(toy.folder / "site", toy.folder / "out") == []


def test_nothing_that_is_measured_stores_or_sends_a_secret(toy, github):
    login = toy.root / "hub" / "token"
    write_files(toy.root, {"hub/token": "madeUp7InAFile\n"})
    toy.variables |= {"HF_HOME": str(login.parent), "LOGIN": str(login), "HF_TOKEN": "madeUp7first"}
    remote = share(toy, matrix={"env_nobuild": {"LAB_KEY": ["madeUp7InTheMatrix"]}})
    toy.suite(SUITE)
    good = toy.commit(10)
    said(toy, "run", good)
    toy.variables["HF_TOKEN"] = "madeUp7second"
    toy.configure(
        **json.loads((toy.folder / "asv.conf.json").read_text())
        | {"matrix": {"env_nobuild": {"LAB_KEY": ["madeUp7Rotated"]}}}
    )
    bad = toy.commit(20, message="Log in with madeUp7second")
    assert "RuntimeError: 401 for ****" in said(toy, "run", bad, status=3)
    assert toy.values(good)["track_load"] == [len("madeUp7first")]

    changes = {(x["benchmark"], x["kind"]) for x in toy.json("detect")["changes"]}
    assert changes == {("suite.track_load", "broke"), ("suite.track_fetch", "regression")}
    (toy.folder / "out").mkdir()
    reports = ("--json", "--markdown", "out/c.md", "--junit", "out/c.xml")
    said(toy, "compare", good, bad, *reports, status=1)
    assert_nothing_leaves(toy, github, remote)
    assert leaks(toy.results) == []


def test_environments_that_only_their_secrets_tell_apart_are_both_measured(toy):
    toy.configure(matrix={"env_nobuild": {"HF_TOKEN": ["madeUp7", "madeUp7other"]}})
    toy.suite("import os\ndef track_length(): return len(os.environ['HF_TOKEN'])")
    said(toy, "run", toy.commit())
    values = {x["env"].partition("HF_TOKEN")[2]: x["samples"] for x in toy.logged("round")}
    assert values == {"____": [7], "____-2": [12]}


def test_a_command_line_names_its_row_without_its_secret(toy):
    commit = toy.commit()
    for token in ("madeUp7first", "madeUp7second"):
        command = f"echo --token {token} >> $TRACE"
        report = json.loads(said(toy, "run", commit, "--command", command, "--json"))
    assert report["already_measured"] == [commit]
    assert set(toy.traced()) == {"--token madeUp7first"}
    assert toy.logged("round")[0]["row"][2] == ["'echo --token **** >> $TRACE'"]
    assert leaks(toy.results) == []


@pytest.mark.parametrize("form", ["dep @ {}", "{}?X-Amz-Signature=madeUp7signed"])
def test_a_requirements_token_reaches_only_its_server(toy, index, form):
    index.publish("dep", "1.0")
    toy.suite("import dep, toy\ndef track_cost(): return toy.COST")
    for cost, token in [(10, "madeUp7first"), (20, "madeUp7second")]:
        address = index.url.replace("://", f"://me:{token}@") + "/dep-1.0-py3-none-any.whl"
        said(toy, "run", toy.commit(cost), "--with", form.format(address))
    assert "me:madeUp7first" in index.logins
    (incident,) = toy.json("detect")["incidents"]
    assert (incident["ratio"], incident["cause"]) == (2, "code")
    assert leaks(toy.folder) == []


def test_an_older_store_is_shown_and_sent_masked_and_stays_as_it_is(toy, github, store):
    remote = share(toy, repo=None)
    write_nights(toy.results, 8, lambda name, commit, _: 1 + (commit > 3), lambda night: 1)
    logs = sorted(toy.results.glob("box/batches/*"))
    for night, log in enumerate(logs):
        token = f"madeUp7no{night // 3}"  # It was replaced twice.
        name = f"virtualenv-py3.11-dephttps___me_{token}@a.invalid_dep.whl"
        needs = {"dep": f"https://me:{token}@a.invalid/dep.whl"}
        failure = {"cause": "exception", "message": f"401 for {token}", "output": f"hf_{token * 2}"}
        place = {"revision": commit_id(night), "env": name, "started": 1}
        row = ["track_a", "", [f"'--api-key {token}'"]]
        result = {"failure": failure} if night > 5 else {"samples": [1]}
        lines = [
            {"environment": {"name": name, "python": "3.11", "requirements": needs}},
            {"round": place | {"row": row, "launch": "fork"} | result},
        ]
        text = log.read_text().replace('"env": "e"', f'"env": "{name}"')
        text = text.replace('"date"', f'"subject": "Use {token}", "date"')
        log.write_text(text + "".join(json.dumps(line) + "\n" for line in lines))
    for number in range(3):
        values = {"time_stock": [[1.0], [["'hf_madeUp7madeUp7madeUp7'"]]]}
        store.write(number, values, env="py3.9-https___madeUp7@a.invalid", machine="stock")
    stored = {path: content for path, content in store.snapshot().items() if content}

    report = json.loads(said(toy, "detect", "--json"))
    assert {each["kind"] for each in report["incidents"]} == {"regression", "broke"}
    assert_nothing_leaves(toy, github, remote)
    values = (toy.folder / "out" / "values.csv").read_text()
    assert len(values.splitlines()) == 1 + 2 * 8 + 6 + 3

    tip = toy.git("-C", remote, "rev-parse", "results")
    said(toy, "sync")
    assert toy.git("-C", remote, "rev-parse", "results") == tip
    assert stored.items() <= store.snapshot().items()
    shutil.rmtree(toy.results)
    said(toy, "sync")
    assert sorted(said(toy, "export").splitlines()) == sorted(values.splitlines())


def test_an_older_report_is_masked_in_its_comment(toy, github):
    github.add_pull(7, "fork", "main", "a" * 40)
    failure = {"cause": "exception", "message": "401 for https://me:madeUp7@a.invalid/"}
    row = {"benchmark": "time_a", "verdict": "slower", "failure": failure}
    row["params"] = {"name": f"'hf_{MARK * 3}'"}
    report = {"format": 1, "verdict": "slower", "before": "b", "after": "a", "rows": [row]}
    (toy.folder / "report.json").write_text(json.dumps(report))
    said(toy, "comment", "report.json", "--pr", "7")
    assert "401 for" in github.comments[0]["body"] and MARK not in github.comments[0]["body"]
