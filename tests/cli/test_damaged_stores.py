"""Hostile names lead nowhere, and a disk that fails loses nothing."""

import json
import subprocess
import sys

import pytest
from support.reading import call, contents, copy_of_format_1

from stepwatch import load_results
from stepwatch.fleet.merging import merge_into
from stepwatch.store.store import Store


@pytest.fixture
def results(tmp_path):
    return copy_of_format_1(tmp_path / "results")


@pytest.mark.parametrize(
    "name", ["../../../out", "--output=out", "a\0b", "C:\\out", "$(touch out)"]
)
def test_names_in_a_store_lead_nowhere(toy, store, monkeypatch, name):
    toy.commit()
    results, text = copy_of_format_1(toy.results), json.dumps(name)
    log = min(results.glob("box/batches/*"))
    content = log.read_text()
    revision = json.loads(next(x for x in content.splitlines() if x.startswith('{"revision"')))
    olds = [revision["revision"]["id"], "virtualenv-py3.11", "suite.track_fails", "box"]
    for number, old in enumerate(olds):
        log.with_name(f"{number}.jsonl").write_text(content.replace(f'"{old}"', text))
    path = store.write(0, {name: 1})
    path.write_text(json.dumps(json.loads(path.read_text()) | {"commit_hash": name}))
    before = contents(toy.root)
    monkeypatch.chdir(toy.folder)
    merge_into(Store(results), [])
    call("publish")
    written = {file for file, now in contents(toy.root).items() if before.get(file) != now}
    assert {tuple(file.split("/")[:2]) for file in written} == {
        ("watch", "results"),
        ("watch", "stepwatch-site"),
    }


ON_A_SMALL_DISK = """
set -e; mkdir results; mount -t tmpfs -o size=8k,ro tmpfs results; set +e
"$@" 2>read-only.txt; echo $?; ls "$TRACE"
mount -o remount,rw results
"$@" 2>full.txt; echo $?; cp -r results full
mount -o remount,size=9m results
"$@" >/dev/null; echo $?; cp -r results roomy
"""


def test_a_read_only_folder_is_refused_early_and_a_full_disk_loses_nothing(toy):
    namespace = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*namespace, "mount", "-t", "tmpfs", "tmpfs", toy.folder]).returncode:
        pytest.skip("this user may not mount a tmpfs in a namespace")
    toy.suite(
        "import os\nopen(os.environ['TRACE'], 'w').close()\n"
        "def track_a(x):\n    return x\ntrack_a.params = list(range(30))"
    )
    run = ["-m", "stepwatch", "run", toy.commit(), "--machine", "box", "--python", sys.executable]
    command = [*namespace, "sh", "-c", ON_A_SMALL_DISK, "sh", sys.executable, *run]
    done = subprocess.run(command, cwd=toy.folder, env=toy.variables, capture_output=True)
    assert done.stdout.split() == [b"3", b"3", b"0"], done.stderr
    assert f"{toy.results} is read-only" in (toy.folder / "read-only.txt").read_text()
    assert f"No space left on device: {toy.results}" in (toy.folder / "full.txt").read_text()
    ((name, kept),) = contents(toy.folder / "full").items()
    assert kept.endswith(b"\n")
    assert contents(toy.folder / "roomy")[name] == kept
    rounds = b"".join(contents(toy.folder / "roomy").values()).count(b'{"round"')
    assert 0 < kept.count(b'{"round"') < rounds
    table = load_results(toy.folder / "roomy")
    assert sorted(table[table.metric == "value"].value) == list(range(30))
