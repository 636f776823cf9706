"""What a hosted runner brings: newer defaults of git, no keys, outages, and a changing image."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support.toy import write_files

SOURCES = {"source_dirs": ["src"]}


def with_git_settings(toy, **settings):
    lines = (f"[{key.split('_')[0]}]\n{key.split('_')[1]} = {x}\n" for key, x in settings.items())
    write_files(toy.root, {"gitconfig": "".join(lines)})
    toy.variables["GIT_CONFIG_GLOBAL"] = str(toy.root / "gitconfig")


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_mirrors_and_a_results_path_work_with_gits_coming_defaults(toy, hashing):
    toy.commit()
    toy.git("init", "-q", "-b", "main", f"--object-format={hashing}", toy.root / "kept")
    toy.git("-C", toy.root / "kept", "commit", "-q", "--allow-empty", "-m", "First")
    toy.configure(repo=toy.repo.as_uri(), stepwatch=SOURCES | {"results_branch": "../kept#results"})
    with_git_settings(toy, safe_bareRepository="explicit")
    toy.variables["GIT_DEFAULT_HASH"] = "sha256"
    assert len(toy.json("nightly", "--budget", "1m")["projects"][0]["measured"]) == 1
    shutil.rmtree(toy.results)
    assert toy.json("sync")["projects"]["toy"]["pulled"] > 0


def test_an_ssh_address_is_fetched_as_the_checkout_was(toy):
    tip = toy.commit()
    toy.git("init", "-q", toy.folder)
    toy.git("-C", toy.folder, "remote", "add", "origin", "https://example.invalid/team/toy")
    toy.git(
        "config",
        "--file",
        toy.root / "gitconfig",
        f"url.{toy.repo}.insteadOf",
        "https://example.invalid/team/toy",
    )
    toy.variables |= {"GIT_CONFIG_GLOBAL": str(toy.root / "gitconfig"), "GIT_SSH_COMMAND": "false"}
    toy.configure(repo="git@example.invalid:team/toy.git")
    assert toy.json("run")["measured"] == [tip]
    tip = toy.commit()
    assert toy.json("run")["measured"] == [tip]


def test_a_server_error_for_a_submodule_is_no_failure_of_the_commit(toy):
    class Unavailable(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    with HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/part.git"
        first = toy.commit(files={".gitmodules": f'[submodule "p"]\npath = src/p\nurl = {url}\n'})
        toy.git("update-index", "--add", "--cacheinfo", f"160000,{first},src/p")
        toy.git("commit", "-q", "-m", "Add a submodule")
        assert "503" in toy.error("run", status=3)
        server.shutdown()
    assert toy.logged("attempt") == []


def test_shards_alone_never_replace_the_site_when_the_branch_cannot_be_pulled(toy):
    toy.commit()
    toy.stepwatch("nightly", "--shard", "1/1", "--budget", "1m")
    toy.stepwatch("pack", toy.root / "shard")
    shutil.rmtree(toy.results)
    toy.configure(stepwatch=SOURCES | {"results_branch": "../missing#results"})
    toy.stepwatch("merge", toy.root / "shard")
    assert "Cannot pull" in toy.error("nightly", "--budget", "1m", status=3)
    assert not (toy.folder / "stepwatch-site").exists()


def test_the_reporting_job_counts_what_the_shards_skipped(toy):
    toy.suite("def setup():\n    raise NotImplementedError('no GPU')\ndef track_it(): pass")
    toy.commit()
    toy.stepwatch("nightly", "--shard", "1/1", "--budget", "1m")
    assert "Skipped 1 row: no GPU" in toy.stepwatch("nightly", "--budget", "1m").stdout


def test_another_copy_of_python_keeps_the_packages_and_drops_the_old_environment(toy, index):
    def run_with(name):
        """stepwatch takes its own interpreter for the config's Python."""
        python = toy.root / name / "bin/python"
        subprocess.run(
            [sys.executable, "-m", "venv", "--copies", "--without-pip", python.parents[1]],
            check=True,
        )
        (site,) = python.parents[1].glob("lib/*/site-packages")
        (site / "ours.pth").write_text("\n".join(filter(None, sys.path)))
        command = [python, "-m", "stepwatch", "nightly", "--machine", "box", "--budget", "1m"]
        subprocess.run(command, cwd=toy.folder, env=toy.variables, check=True)
        return {each.parent for each in toy.folder.glob("env/stepwatch/environments/*/lock.txt")}

    toy.configure(matrix={"helper": [""]})
    index.publish("helper", "1.0")
    toy.commit()
    (old,) = run_with("3.x.1")
    os.utime(Path(f"{old}.done"), (0, 0))
    index.publish("helper", "2.0")
    toy.commit()
    (new,) = run_with("3.x.2")
    assert new != old
    assert {lock["packages"]["helper"] for lock in toy.logged("lock")} == {"1.0"}
