import os
import signal

import pytest
from support.index import Index
from support.stores import AsvStore
from support.toy import Bare, Toy

# No test may write the real job summary, or hold a real token.
for name in [name for name in os.environ if name.startswith(("GITHUB_", "GH_", "STEPWATCH_WEB"))]:
    del os.environ[name]

# A shell ignores Ctrl-C for what it starts in the background, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a missing system package must fail the run, not shrink it."""
    report = yield
    if (
        report.skipped
        and os.environ.get("STEPWATCH_NO_SKIPS")
        and not item.get_closest_marker("gpu")
    ):
        report.outcome = "failed"
        report.longrepr = f"{item.nodeid} skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


@pytest.fixture
def index(toy, tmp_path):
    """A package index on loopback, and the only one that `toy` knows."""
    with Index(tmp_path / "index") as served:
        toy.use_only(PIP_INDEX_URL=served.url)
        yield served


@pytest.fixture
def store(toy):
    return AsvStore(toy.results, toy)


@pytest.fixture
def bare(tmp_path):
    (tmp_path / "bare").mkdir()
    return Bare(tmp_path / "bare")


def pytest_collection_modifyitems(items):
    """The year takes minutes in one process, so it must not be left until last."""
    items.sort(key=lambda item: item.path.name != "test_year.py")
