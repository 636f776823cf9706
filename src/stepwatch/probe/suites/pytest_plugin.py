"""Runs pytest for the benchmarks alone, and notes how the session went."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import importlib.util
import inspect
import os
from pathlib import Path
from typing import Any, Callable, Collection, Generator

import pytest

from .. import failures
from ..channel import Message
from .timing_loops import FIXTURES, TimingLoop

# They would trace the test, repeat it, interrupt it, reseed it, or move it to another process.
_BLOCKED = (
    *("pytest_cov", "memray", "pytest_profiling", "pytest-testmon", "timeout", "randomly"),
    *("rerunfailures", "flaky", "pytest_forked", "xdist.looponfail"),
)
_OPTIONS = (
    *("--capture=no", "--assert=plain", "--quiet", "--tb=short", "--no-header"),
    *("--continue-on-collection-errors", "--override-ini=required_plugins="),
    # The markers and settings of plugins that are not installed must do no harm.
    *("--override-ini=strict_markers=false", "--override-ini=strict_config=false"),
    *("-Wignore::pytest.PytestUnknownMarkWarning", "-Wignore::pytest.PytestConfigWarning"),
    "-Wignore:Benchmark fixture was not used",
)
_OVERRULED: dict[str, Any] = {
    **dict.fromkeys(("doctestmodules", "usepdb"), False),
    **dict.fromkeys(("maxfail", "numprocesses", "distload", "tx"), None),
    "dist": "no",
    **dict.fromkeys(("strict", "strict_markers", "strict_config"), False),  # Before pytest 9.
    # The plugins save and judge nothing.
    **{f"benchmark_{x}": None for x in ("save", "autosave", "json", "cprofile")},
    **{f"benchmark_{x}": [] for x in ("compare", "compare_fail", "histogram")},
    "codspeed": False,
}
_FOR_BENCHMARKS: dict[str, Any] = {
    # `addopts` is for the everyday run, which keeps benchmarks out or runs them untimed.
    **dict.fromkeys(("markexpr", "keyword"), ""),
    **dict.fromkeys(("benchmark_enable", "benchmark_only"), True),
    **dict.fromkeys(("benchmark_disable", "benchmark_skip"), False),
    "deselect": None,
}


def dotted(node: str) -> str:
    """A node's id, without its parameters, as the name of a benchmark or of its module."""
    path, *names = node.partition("[")[0].split("::")
    folders = (path[:-3] if path.endswith(".py") else path).split("/")
    return ".".join(each for each in (*folders, *names) if each.strip("."))


class Session:
    """One run of pytest on `paths`. Ordinary tests are selected as in the project's own runs."""

    def __init__(self, paths: list[str], folder: str, is_ordinary: bool = False) -> None:
        self._paths, self._folder, self._is_ordinary = paths, folder, is_ordinary
        self._timing_plugins = _timing_plugins()
        self.items: list[Any] = []
        """Also those that a hook has deselected, and in an order that no hook has changed."""
        self.root = ""
        self.function_patterns: list[str] = []
        self.files: set[Path] = set()
        """Those that pytest tried to import."""
        self.failures: dict[str, Message] = {}
        """By module. The key "" stands for all, or for the test that was run."""
        self.skips: dict[str, str] = {}
        """The reasons, with keys like those of `failures`."""

    def run(self, *options: str) -> None:
        # A conftest.py inside the project's package is the revision's, at another path.
        os.environ["PY_IGNORE_IMPORTMISMATCH"] = "1"
        for name in ("CODSPEED_ENV", "PYTEST_XDIST_WORKER"):  # They switch the plugins' modes.
            os.environ.pop(name, None)
        cache = f"--override-ini=cache_dir={os.path.join(self._folder, 'pytest-cache')}"
        plugins = [self] if "codspeed" in self._timing_plugins else [self, _NoCodspeed()]
        blocked = (f"-pno:{name}" for name in (*_BLOCKED, *_broken_plugins()))
        status = pytest.main([*blocked, *_OPTIONS, cache, *options, *self._paths], plugins=plugins)
        if status in (2, 3, 4) and not self.failures:
            self.failures[""] = {"cause": "import", "message": f"pytest ended with {status!r}"}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: Any, parser: Any, args: list[str]
    ) -> Generator[None, Any, None]:
        plugins = early_config.pluginmanager
        plugins.check_pending = lambda: None  # A conftest.py may have the blocked plugins' hooks.
        for name, plugin in self._timing_plugins.items():
            if not plugins.is_registered(plugin):  # It is lent, or the settings block it.
                plugins._name2plugin.pop(name, None)
                plugins.register(plugin, name)
        outcome = yield
        if outcome.excinfo:
            error = outcome.excinfo[1]
            self.failures[""] = failures.from_exception(error.__cause__ or error, "import")
        # `addopts` may hold their flags. The values that stay behind pass for paths.
        unknown = parser.parse_known_and_unknown_args(args)[1]
        args[:] = [each for each in args if each not in unknown or each[:1] != "-"]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        config.args, self.root = self._paths, str(config.rootpath)
        self.function_patterns = config.getini("python_functions")
        vars(config.option).update(_OVERRULED, benchmark_storage=f"file://{self._folder}")
        vars(config.option).update({} if self._is_ordinary else _FOR_BENCHMARKS)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        for name in FIXTURES:
            config.addinivalue_line("markers", f"{name}: a benchmark")
        # The plugin has just read that it is to measure nothing. A conftest.py may yet ask.
        config.option.codspeed = not self._is_ordinary

    def pytest_sessionstart(self, session: Any) -> None:
        if hasattr(session.config, "_benchmarksession"):
            session.config._benchmarksession.only = False  # It would skip those of pytest-codspeed.

    def pytest_collectstart(self, collector: Any) -> None:
        self.files.add(collector.path)

    def pytest_itemcollected(self, item: Any) -> None:
        self.items.append(item)

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            self.skips[dotted(report.nodeid)] = _reason(report)

    def pytest_exception_interact(self, node: Any, call: Any, report: Any) -> None:
        error = call.excinfo.value
        if report.when == "collect":
            failure = failures.from_exception(error.__cause__ or error, "import")
            self.failures[dotted(node.nodeid)] = failure
            return
        failure = failures.from_exception(error, "exception")
        if isinstance(error, pytest.FixtureLookupError):
            failure["message"] = (
                f"pytest finds no fixture {error.argname!r}. If it is a plugin's, add that plugin "
                "with --with, or to the environment of --python."
            ) + "".join(f" {each}" for each in _broken_plugins().values())
        self.failures.setdefault("", failure)

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.failures.setdefault("", failures.from_exception(excinfo.value, "exception"))


class Stragglers(Session):
    """Collects only `files`, which the settings pass over. A conftest.py may still ignore them."""

    def __init__(self, paths: list[str], folder: str, files: Collection[Path]) -> None:
        super().__init__([*filter(os.path.isdir, paths)], folder)
        self._wanted = {each for file in files for each in (file, *file.parents)}

    def run(self, *options: str) -> None:
        super().run("--override-ini=python_files=*.py", "--override-ini=norecursedirs=", *options)

    def pytest_collection(self, session: Any) -> None:
        session.config.option.ignore = session.config.option.ignore_glob = None

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return None if collection_path in self._wanted else True


class OneTest(Session):
    """Runs the test `node` of a file, with `loop` in place of the plugins' own."""

    def __init__(
        self, file: str, folder: str, node: str, loop: TimingLoop, is_ordinary: bool
    ) -> None:
        super().__init__([file], folder, is_ordinary)
        self._node, self._loop = node, loop

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        was_there = any(each.nodeid == self._node for each in items)
        yield
        items[:] = [each for each in items if each.nodeid == self._node]
        if not items:
            changed = "its id differs each time that pytest collects it"
            self.skips[""] = "a conftest.py or a plugin deselects it" if was_there else changed
        self._loop.take_over()

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.skipped:
            self.skips[""] = _reason(report)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        """A test that has only the marker is timed whole, as pytest-codspeed does."""
        if self._is_ordinary:
            intercept(item, self._loop.as_a_whole_test)
        elif not _has_fixture(item):
            if inspect.iscoroutinefunction(inspect.unwrap(item.obj)) or item.instance:
                item.runtest = functools.partial(self._loop.as_codspeed, item.runtest)
            else:
                arguments = {name: item.funcargs[name] for name in item._fixtureinfo.argnames}
                item.runtest = functools.partial(self._loop.as_codspeed, item.obj, **arguments)
        yield


class _NoCodspeed:
    """pytest-codspeed is compiled, so it cannot be lent to the environment of `--python`."""

    def pytest_addoption(self, parser: Any) -> None:
        parser.addoption("--codspeed", action="store_true")

    @pytest.fixture
    def codspeed_benchmark(self, benchmark: Any) -> Any:
        benchmark._disable_gc = True
        return benchmark


def _timing_plugins() -> dict[str, Any]:
    """The modules of those that are installed or lent, by the names of their entry points."""
    found: dict[str, Any] = {}
    for name in (x for x in ("benchmark", "codspeed") if importlib.util.find_spec(f"pytest_{x}")):
        try:
            found[name] = importlib.import_module(f"pytest_{name}.plugin")
        except Exception as error:
            failure = failures.from_exception(error, "import")
            cure = f"Install a pytest-{name} that fits this Python and this pytest."
            message = f"pytest-{name} cannot be loaded ({failure['message']}). {cure}"
            raise failures.Failed({**failure, "message": message}) from None
    if "benchmark" in found:
        found["benchmark"].get_tag = lambda: "unsaved"  # It would run git in every round.
    return found


@functools.lru_cache(maxsize=None)
def _broken_plugins() -> dict[str, str]:
    """Why each cannot be loaded. Only the tests that use one should fail for it."""
    broken = {}
    for package in importlib.metadata.distributions():
        for entry in (x for x in package.entry_points if x.group == "pytest11"):
            try:
                if entry.name not in _BLOCKED:
                    entry.load()
            except Exception as error:
                broken[entry.name] = f"{package.metadata['Name']} cannot be loaded: {error}."
    return broken


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"xfail: {report.wasxfail}"
    return str(report.longrepr[2]).replace("Skipped: ", "", 1)


def intercept(item: Any, run: Callable[[Callable[[], object]], object]) -> None:
    """Hand a test's own call to `run`, once its fixtures and any `setUp` are ready."""
    test = item.obj

    @functools.wraps(test)
    def stand_in(*arguments: Any, **named: Any) -> None:
        run(functools.partial(test, *arguments, **named))

    if inspect.iscoroutinefunction(inspect.unwrap(test)):  # Only its plugin knows how to run it.
        item.runtest = functools.partial(run, item.runtest)
    else:
        item.obj = stand_in


def is_benchmark(item: Any) -> bool:
    is_marked = hasattr(item, "function") and any(map(item.get_closest_marker, FIXTURES))
    return is_marked or _has_fixture(item)


def _has_fixture(item: Any) -> bool:
    code = getattr(getattr(item, "function", None), "__code__", None)
    asked_late = code.co_consts if code and "getfixturevalue" in code.co_names else ()
    return any(name in (*getattr(item, "fixturenames", ()), *asked_late) for name in FIXTURES)
