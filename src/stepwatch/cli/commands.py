"""The commands and their arguments. Each imports its job when called, to keep `--help` quick."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from stepwatch._version import __version__
from stepwatch.errors import CannotMeasureError, ExitStatus, UsageError

if TYPE_CHECKING:
    from rich.text import Text

    from stepwatch.config.project import Project
    from stepwatch.jobs.detect import Store

log = logging.getLogger(__name__)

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
Results = Annotated[Path | None, Option(metavar="DIR", help="Read this folder; no config needed.")]
Clone = Annotated[
    Path | None, Option(metavar="PATH", help="A clone that gives the commits' order.")
]
Site = Annotated[Path | None, Option(metavar="DIR", help="The site's folder [stepwatch-site].")]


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


@app.command()
def run(
    revisions: Annotated[
        list[str] | None,
        Argument(
            metavar="[REV | A..B]...",
            help="Commits, tags, branches or versions. A..B leaves A out. "
            "Default: the tip of each branch, or the newest release.",
        ),
    ] = None,
    bench: Annotated[
        list[str] | None, Option("--bench", "-b", metavar="REGEX", help="Only these benchmarks.")
    ] = None,
    new: Annotated[bool, Option("--new", help="Only what follows the last one measured.")] = False,
    last: Annotated[int | None, Option(min=1, metavar="N", help="Only the last N.")] = None,
    steps: Annotated[int | None, Option(min=1, metavar="N", help="N, evenly spaced.")] = None,
    releases: Annotated[
        bool, Option("--releases", help="Revisions are published versions.")
    ] = False,
    package: Annotated[
        str | None, Option(metavar="NAME", help="The name that releases are published under.")
    ] = None,
    repo: Annotated[
        str | None, Option(metavar="PATH", help="A clone or URL in place of the config's.")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="Use this environment and install nothing.")
    ] = None,
    machine: Annotated[
        str | None, Option(metavar="NAME", help="This runner's name [asv's, or the host name].")
    ] = None,
    attribute: Annotated[
        list[str] | None,
        Option("--attribute", "-a", metavar="KEY=VALUE", help="Override rounds, repeat and such."),
    ] = None,
    extra_seconds: Annotated[
        float | None, Option(min=0, metavar="N", help="Limit the time spent on doubtful verdicts.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Measure what is already stored, too.")] = False,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Measure revisions and store the results."""
    from stepwatch.config.project import load_project
    from stepwatch.jobs import run as job
    from stepwatch.measure.options import Options
    from stepwatch.report import json_report
    from stepwatch.report.run_summary import run_summary
    from stepwatch.sources.selection import Selection

    if package and not releases:
        raise UsageError("--package names published releases. Add --releases.")
    request = job.RunRequest(
        Selection(tuple(revisions or ()), new, last, steps),
        Options.parse(bench or (), attribute or (), again, extra_seconds),
        machine=machine,
        repo=repo,
        releases=releases,
        package=package,
        python=python,
    )
    try:
        recorder = job.run(load_project(config, project), request)
    except KeyboardInterrupt:
        log.warning("Interrupted. What was measured is stored; the same command resumes.")
        raise typer.Exit(ExitStatus.INTERRUPTED) from None
    _show(run_summary(recorder), stderr=json)
    if json:
        print(json_report.encode(json_report.run_report(recorder)))
    if recorder.tally.obstacles:
        raise CannotMeasureError("\nerror: ".join(dict.fromkeys(recorder.tally.obstacles)))
    if not recorder.tally.complete:
        raise typer.Exit(ExitStatus.CANNOT_MEASURE)


@app.command()
def detect(
    check: Annotated[bool, Option("--check", help="Exit 1 if a regression is open.")] = False,
    everything: Annotated[bool, Option("--all", help="Show every incident in full.")] = False,
    results: Results = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """List the changes and incidents in the stored results."""
    from stepwatch.jobs import detect as job
    from stepwatch.report import json_report
    from stepwatch.report.detect_summary import detect_summary

    findings = job.detect(_store(results, repo, config, project))
    if json:
        print(json_report.encode(json_report.detect_report(findings)))
    else:
        _show(detect_summary(findings, everything))
    if check and findings.alarms:
        raise typer.Exit(ExitStatus.REGRESSION)
    if check and not findings.table.series:
        raise CannotMeasureError("No result could be read, so nothing was checked.")


@app.command()
def triage(
    action: Annotated[
        Literal["accept", "dismiss", "reopen"],
        Argument(
            metavar="accept|dismiss|reopen",
            help="accept: real, and we live with it. dismiss: a false alarm. reopen: undo either.",
        ),
    ],
    ids: Annotated[list[str], Argument(metavar="ID...", help="As `detect` shows them.")],
    note: Annotated[str, Option("--note", "-m", metavar="TEXT", help="Why.")] = "",
    results: Results = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Accept, dismiss or reopen incidents."""
    from stepwatch.jobs import triage as job
    from stepwatch.report import json_report
    from stepwatch.report.detect_summary import incident_summary

    incidents = job.triage(_store(results, repo, config, project), ids, action, note)
    if json:
        print(json_report.encode({"incidents": [*map(json_report.incident_report, incidents)]}))
    else:
        _show(line for incident in incidents for line in incident_summary(incident))


@app.command()
def export(
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Default: CSV on standard output.")
    ] = None,
    format: Annotated[
        Literal["csv", "parquet"] | None, Option(help="Default: by the end of the file's name.")
    ] = None,
    results: Results = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Write the stored values as a table, CSV or Parquet."""
    from stepwatch.jobs import export as job
    from stepwatch.report import json_report

    if json and not out:
        raise UsageError("--json and the table cannot share standard output. Add --out FILE.")
    rows = job.export(_store(results, repo, config, project), out, format)
    if json:
        print(json_report.encode({"path": str(out), "rows": rows}))
    elif out:
        print(f"Wrote {rows:,} rows to {out}")


@app.command()
def publish(
    out: Site = None,
    results: Results = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Build the static site."""
    from stepwatch.jobs import publish as job
    from stepwatch.report import json_report

    front_page = job.publish(_store(results, repo, config, project), out)
    if json:
        print(json_report.encode({"site": str(front_page.parent)}))
    else:
        print(f"The site is ready. Open it in a browser: {front_page.as_uri()}")


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 for any free one.")] = 8080,
    out: Site = None,
    config: Config = None,
    project: ProjectName = None,
) -> None:
    """Show the published site on this machine only."""
    from stepwatch.jobs import publish as job

    job.serve(job.site_folder(_project_unless(out, config, project), out), port)


def _store(
    results: Path | None, repo: Path | None, config: Path | None, name: str | None
) -> "Store":
    from stepwatch.jobs.detect import Store
    from stepwatch.parallel import usable_cores

    return Store(_project_unless(results, config, name), results, repo, usable_cores())


def _project_unless(folder: Path | None, config: Path | None, name: str | None) -> "Project | None":
    """A folder given by name stands alone, unless a config is asked for as well."""
    from stepwatch.config.project import load_project

    return load_project(config, name) if config or name or not folder else None


def _show(lines: "Iterable[Text]", stderr: bool = False) -> None:
    from rich.console import Console

    for handler in logging.getLogger("stepwatch").handlers:
        handler.flush()
    console = Console(stderr=stderr, soft_wrap=True)
    for line in lines:
        console.print(line)
