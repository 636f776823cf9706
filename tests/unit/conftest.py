import subprocess

import platformdirs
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


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: folder)
    return folder
