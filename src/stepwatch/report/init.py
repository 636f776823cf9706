"""What `init` did, for people and for programs."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.text import Text

from stepwatch.model.records import JsonObject
from stepwatch.report.formats.terminal import columns, line
from stepwatch.scaffold.workflows import where_flags


@dataclass
class InitResult:
    """Paths are relative to the current folder."""

    config: str
    project: str | None
    found: str = ""
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    """What is left to do by hand."""
    install: str | None = None
    """What new workflows install stepwatch from."""

    def next_commands(self) -> list[tuple[str, str]]:
        where = where_flags(self.config, self.project)
        return [
            (f"stepwatch doctor{where}", "check this machine and measure its noise"),
            (f"stepwatch run --last 5{where}", "measure the last five commits"),
            (f"stepwatch publish{where}", "build the site"),
        ]


def adoption_summary(adoption: InitResult) -> Iterator[Text]:
    yield line(adoption.found, "bold")
    files = [("wrote", path) for path in adoption.written]
    yield from map(line, columns(files + [("kept", path) for path in adoption.kept]))
    for advice in adoption.advice:
        yield line(f"\n{advice}", "yellow")
    yield line("\nNext:", "bold")
    yield from map(line, columns([(what, f"# {why}") for what, why in adoption.next_commands()]))
    if adoption.written:
        patterns = (re.sub(r"stepwatch-\w+\.yml$", "stepwatch-*.yml", p) for p in adoption.written)
        yield line(f"  {shlex.join(['git', 'add', *dict.fromkeys(patterns)])}")
    if adoption.install:
        yield line(
            "\nOnce pushed, the workflows measure each night and each pull request. To publish the "
            "site, set GitHub Pages to deploy from Actions, and the repository variable "
            "STEPWATCH_PAGES to true."
        )


def adoption_report(adoption: InitResult) -> JsonObject:
    return {
        "config": adoption.config,
        "written": adoption.written,
        "kept": adoption.kept,
        "advice": adoption.advice,
        "install": adoption.install,
        "next": [command for command, _ in adoption.next_commands()],
    }
