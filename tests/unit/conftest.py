import subprocess

import pytest
from support.stores import AsvStore


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    def refuse(_, command, *rest, **options):
        pytest.fail(f"A test that starts a process belongs in tests/cli: {command}")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)


@pytest.fixture
def store(tmp_path):
    return AsvStore(tmp_path / "results")
