"""Stands in for pytest-benchmark and pytest-codspeed, and notes how a session went."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any, Generator

import pytest

from .. import failures
from ..channel import Message
from .benchmark_fixture import BenchmarkFixture

# They would time the test, trace it, move it to another process, or reorder its cases.
_BLOCKED = ("benchmark", "codspeed", "pytest_cov", "xdist", "xdist.looponfail", "randomly")
_OPTIONS = (
    *(f"-pno:{name}" for name in _BLOCKED),
    *("--capture=no", "--assert=plain", "--quiet", "--tb=short", "--no-header"),
    *("--continue-on-collection-errors", "--override-ini=required_plugins="),
    # The markers and settings of plugins that are not installed must do no harm.
    *("--override-ini=strict_markers=false", "--override-ini=strict_config=false"),
    *("-Wignore::pytest.PytestUnknownMarkWarning", "-Wignore::pytest.PytestConfigWarning"),
)
_NAMES = {"benchmark", "codspeed_benchmark"}
_SWITCHES = ("--benchmark-enable", "--benchmark-only", "--benchmark-disable", "--benchmark-skip")


def dotted(node: str) -> str:
    """A node's id, without its parameters, as the name of a benchmark or of its module."""
    path, *names = node.partition("[")[0].split("::")
    folders = (path[:-3] if path.endswith(".py") else path).split("/")
    return ".".join(each for each in (*folders, *names) if each.strip("."))


class Session:
    """Collects the benchmarks in `paths`, or with `node` runs that one."""

    def __init__(
        self, paths: list[str], node: str | None = None, fixture: BenchmarkFixture | None = None
    ) -> None:
        self._paths, self._node, self._fixture = paths, node, fixture
        self.root = ""
        self.items: list[Any] = []
        self.failures: dict[str, Message] = {}
        """By module. The key "" stands for all, or for the test that was run."""
        self.skipped = ""

    def run(self, folder: str, *options: str) -> None:
        # A conftest.py inside the project's package is the revision's, at another path.
        os.environ["PY_IGNORE_IMPORTMISMATCH"] = "1"
        cache = f"--override-ini=cache_dir={os.path.join(folder, 'pytest-cache')}"
        status = pytest.main([*_OPTIONS, cache, *options, *self._paths], plugins=[self])
        if status in (2, 3, 4) and not self.failures:
            self.failures[""] = {"cause": "import", "message": f"pytest ended with {status!r}"}

    def pytest_addoption(self, parser: Any) -> None:
        for switch in (*_SWITCHES, "--codspeed"):  # A conftest.py may ask for them.
            parser.addoption(switch, action="store_true")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: Any, parser: Any, args: list[str]
    ) -> Generator[None, Any, None]:
        plugins = early_config.pluginmanager
        plugins.check_pending = lambda: None  # A conftest.py may have the blocked plugins' hooks.
        del plugins._name2plugin["benchmark"]
        plugins.register(object(), "benchmark")
        outcome = yield
        if outcome.excinfo:
            error = outcome.excinfo[1]
            self.failures[""] = failures.from_exception(error.__cause__ or error, "import")
        # `addopts` may hold their flags. The values that stay behind pass for paths.
        unknown = parser.parse_known_and_unknown_args(args)[1]
        args[:] = [each for each in args if each not in unknown or each[:1] != "-"]

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: Any) -> None:
        config.args, self.root = self._paths, str(config.rootpath)
        for name in _NAMES:
            config.addinivalue_line("markers", f"{name}: a benchmark")
        option = config.option
        option.strict_markers = option.strict_config = False  # Before pytest 9.
        option.benchmark_enable, option.benchmark_disable, option.benchmark_skip = (
            True,
            False,
            False,
        )
        if "not benchmark" in option.markexpr:  # That keeps them out of the ordinary tests.
            option.markexpr = ""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        ours = [each for each in items if _has_fixture(each) or _is_marked(each)]
        self.items = items[:] = [each for each in ours if self._node in (None, each.nodeid)]

    def pytest_exception_interact(self, node: Any, call: Any, report: Any) -> None:
        error = call.excinfo.value
        if report.when == "collect":
            failure = failures.from_exception(error.__cause__ or error, "import")
            self.failures[dotted(node.nodeid)] = failure
        else:
            self.failures.setdefault("", failures.from_exception(error, "exception"))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if hasattr(report, "wasxfail") and report.skipped:
            self.skipped = f"xfail: {report.wasxfail}"
        elif report.skipped:
            self.skipped = report.longrepr[2].replace("Skipped: ", "", 1)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        """A test that has only the marker is timed whole."""
        if self._fixture and not _has_fixture(item):
            if inspect.iscoroutinefunction(inspect.unwrap(item.obj)) or item.instance:
                item.runtest = functools.partial(self._fixture, item.runtest)
            else:
                arguments = {name: item.funcargs[name] for name in item._fixtureinfo.argnames}
                item.runtest = functools.partial(self._fixture, item.obj, **arguments)
        yield

    @pytest.fixture
    def benchmark(self) -> BenchmarkFixture | None:
        return self._fixture

    @pytest.fixture
    def codspeed_benchmark(self) -> BenchmarkFixture | None:
        return self._fixture


def _has_fixture(item: Any) -> bool:
    return not _NAMES.isdisjoint(getattr(item, "fixturenames", ()))


def _is_marked(item: Any) -> bool:
    return hasattr(item, "function") and any(map(item.get_closest_marker, _NAMES))
