"""The command line's root, and what its commands share.

Each command imports its job when called, to keep `--help` quick.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from stepwatch._version import __version__
from stepwatch.errors import ExitStatus

if TYPE_CHECKING:
    from rich.text import Text

    from stepwatch.model.records import JsonObject


log = logging.getLogger(__name__)

_held_back: "list[JsonObject]" = []

app = typer.Typer(
    help="Find where a Python project got slower, with asv suites on noisy runners.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Config = Annotated[Path | None, Option(metavar="FILE", help="The asv config [asv.conf.json].")]
ProjectName = Annotated[str | None, Option(metavar="NAME", help="A project that the config lists.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stepwatch {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def show(lines: "Iterable[Text]", report: "JsonObject | None" = None) -> None:
    """Print the lines. With a report, they go to standard error and it to standard output."""
    from rich.console import Console

    for handler in logging.getLogger("stepwatch").handlers:
        handler.flush()
    console = Console(stderr=report is not None, soft_wrap=True)
    for line in lines:
        console.print(line)
    if report is not None:
        print_json(report)


@contextmanager
def one_object() -> "Iterator[JsonObject]":
    """Hold back a command's report, so that an error which follows can become a part of it."""
    report: JsonObject = {}
    _held_back.append(report)
    try:
        yield report
    finally:
        _held_back.pop()
    if report:
        print_json(report)


def print_json(report: "JsonObject") -> None:
    from stepwatch.report.formats.json_report import encode

    if _held_back:
        _held_back[-1].update(report)
    else:
        print(encode(report))


@contextmanager
def interruptible(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.warning("%s", message)
        raise typer.Exit(ExitStatus.INTERRUPTED) from None
