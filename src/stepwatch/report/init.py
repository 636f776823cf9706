"""What `init` did, for people and for programs."""

import re
import shlex
from collections.abc import Iterator

from rich.text import Text

from stepwatch.job_results.init import InitResult
from stepwatch.model.records import JsonObject
from stepwatch.report.formats.terminal import columns, line
from stepwatch.scaffold.workflows import where_flags


def init_summary(result: InitResult) -> Iterator[Text]:
    yield line(result.found, "bold")
    files = [("wrote", path) for path in result.written]
    yield from map(line, columns(files + [("kept", path) for path in result.kept]))
    for advice in result.advice:
        yield line(f"\n{advice}", "yellow")
    yield line("\nNext:", "bold")
    yield from map(line, columns([(what, f"# {why}") for what, why in _next_commands(result)]))
    if result.written:
        patterns = (re.sub(r"stepwatch-\w+\.yml$", "stepwatch-*.yml", p) for p in result.written)
        yield line(f"  {shlex.join(['git', 'add', *dict.fromkeys(patterns)])}")
    if result.install:
        yield line(
            "\nOnce pushed, the workflows measure each night and each pull request. To publish the "
            "site, set GitHub Pages to deploy from Actions, and the repository variable "
            "STEPWATCH_PAGES to true."
        )


def init_report(result: InitResult) -> JsonObject:
    return {
        "config": result.config,
        "written": result.written,
        "kept": result.kept,
        "advice": result.advice,
        "install": result.install,
        "next": [command for command, _ in _next_commands(result)],
    }


def _next_commands(result: InitResult) -> list[tuple[str, str]]:
    where = where_flags(result.config, result.project)
    return [
        (f"stepwatch doctor{where}", "check this machine and measure its noise"),
        (f"stepwatch run --last 5{where}", "measure the last five commits"),
        (f"stepwatch publish{where}", "build the site"),
    ]
