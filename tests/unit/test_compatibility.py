"""Every release opens tests/stores/format-1 whole. Neither it nor its JSON is ever regenerated."""

import json
from collections import Counter

import msgspec
import pytest
from support.reading import FORMAT_1, copy_of_format_1, detected

from stepwatch import load_results
from stepwatch.errors import UsageError
from stepwatch.store.history import Setting
from stepwatch.store.logs.reading import read_log
from stepwatch.store.notices import Ledger
from stepwatch.store.store import Store
from stepwatch.store.triage import read_decisions


def holds(found, stored):
    """Later releases may add keys."""
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], each) for key, each in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == (pytest.approx(stored) if isinstance(stored, float) else stored)


def opened(folder):
    store, table = Store(folder), load_results(folder)
    history = store.history
    logs = [read_log(path)[0] for path in sorted(folder.glob("*/batches/*"))]
    columns = ["machine", "benchmark", "params", "metric", "unit", "revision", "value"]
    found = {
        "entries": Counter(key for log in logs for x in log for key in msgspec.to_builtins(x)),
        "skipped_files": history.skipped_files,
        "measured": sorted(store.measured(Setting("box", "virtualenv-py3.11"))),
        "values": table[columns].to_numpy().tolist(),
        "culprits": [c.revision.id for _, each in history.bisections for c in each.culprits],
        "unfinished": history.unfinished,
        "decisions": read_decisions(folder)[0],
        "notices": Ledger({"toy": folder}).latest("github", "sent"),
    }
    return json.loads(msgspec.json.encode(found))


def test_format_1_opens_whole():
    expected = json.loads(FORMAT_1.with_suffix(".json").read_bytes())
    found = opened(FORMAT_1)
    assert [key for key in expected if not holds(found[key], expected[key])] == []
    (incident,) = detected(FORMAT_1)["incidents"]
    assert (incident["state"], incident["culprit"]["revision"]) == ("accepted", *found["culprits"])
    assert incident["culprit"]["explanation"][0]["function"] == "step"


def test_no_field_of_any_line_is_dropped():
    logs = list(FORMAT_1.glob("*/batches/*"))
    assert len(logs) == 5
    for path in logs:
        entries, damage = read_log(path)
        stored = [json.loads(line) for line in path.read_bytes().splitlines()]
        assert damage is None
        assert holds(json.loads(msgspec.json.encode(entries)), stored)


@pytest.mark.parametrize("folder", ["triage", "notified"])
def test_newer_decisions_and_notices_are_refused(tmp_path, folder):
    (copy_of_format_1(tmp_path / "r") / folder / "later.jsonl").write_text('{"format": 2}\n')
    with pytest.raises(UsageError, match="Upgrade"):
        opened(tmp_path / "r")
