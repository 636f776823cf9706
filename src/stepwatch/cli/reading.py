"""The commands that only read results."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from stepwatch.cli.app import Config, Json, ProjectName, app, print_json, show
from stepwatch.errors import CannotMeasureError, ExitStatus, UsageError

if TYPE_CHECKING:
    from stepwatch.config.project import Project
    from stepwatch.jobs.detect import Results

ResultsDir = Annotated[
    Path | None, Option(metavar="DIR", help="Read this folder; no config needed.")
]
Clone = Annotated[
    str | None, Option(metavar="PATH", help="A clone or URL that gives the commits' order.")
]
Site = Annotated[Path | None, Option(metavar="DIR", help="The site's folder [stepwatch-site].")]


@app.command()
def detect(
    check: Annotated[bool, Option("--check", help="Exit 1 if a regression is open.")] = False,
    everything: Annotated[bool, Option("--all", help="Show every incident in full.")] = False,
    results: ResultsDir = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """List the changes and incidents in the stored results."""
    from stepwatch.jobs import detect as job
    from stepwatch.report.detect import detect_summary
    from stepwatch.report.formats import json_report

    findings = job.detect(named_results(results, repo, config, project))
    if json:
        print_json(json_report.detect_report(findings))
    else:
        show(detect_summary(findings, everything, _flags(results, repo, config, project)))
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
    results: ResultsDir = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Accept, dismiss or reopen incidents."""
    from stepwatch.jobs import triage as job
    from stepwatch.report.detect import incident_summary
    from stepwatch.report.formats import json_report

    incidents = job.triage(named_results(results, repo, config, project), ids, action, note)
    if json:
        print_json({"incidents": [*map(json_report.incident_report, incidents)]})
    else:
        flags = _flags(results, repo, config, project)
        show(line for each in incidents for line in incident_summary(each, flags=flags))


@app.command()
def export(
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Default: CSV on standard output.")
    ] = None,
    format: Annotated[
        Literal["csv", "parquet"] | None, Option(help="Default: by the end of the file's name.")
    ] = None,
    results: ResultsDir = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Write the stored values as a table, CSV or Parquet."""
    from stepwatch.jobs import export as job

    if json and not out:
        raise UsageError("--json and the table cannot share standard output. Add --out FILE.")
    rows = job.export(named_results(results, repo, config, project), out, format)
    if json:
        print_json({"path": str(out), "rows": rows})
    elif out:
        print(f"Wrote {rows:,} rows to {out}")


@app.command()
def publish(
    out: Site = None,
    results: ResultsDir = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Build one static site for all the projects that have results."""
    from stepwatch.config.locating import find_config
    from stepwatch.config.project import load_projects
    from stepwatch.jobs import publish as job

    if results or not (config or find_config()):
        front_page = job.publish_folder(named_results(results, repo, config, project), out)
    else:
        projects = load_projects(config, project)
        _fetch(repo, next(iter(projects.values())))
        front_page = job.publish(projects, repo, out)
    if json:
        print_json({"site": str(front_page.parent)})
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


def named_results(
    results: Path | None,
    repo: str | None,
    config: Path | None,
    name: str | None,
    *,
    may_be_new: bool = False,
) -> "Results":
    from stepwatch.jobs.detect import Results
    from stepwatch.store.store import Store

    project = _project_unless(results, config, name, repo, may_be_new=may_be_new)
    _fetch(repo, project)
    return Results(Store(results or (project.results_dir if project else Path())), project, repo)


def _fetch(repo: str | None, project: "Project | None") -> None:
    """Reading uses the network only for a URL that --repo names."""
    from stepwatch.sources.git.clones import open_repository

    if repo:
        open_repository(project, repo, must_be_fresh=False)


def _project_unless(
    folder: Path | None,
    config: Path | None,
    name: str | None,
    repo: str | None = None,
    *,
    may_be_new: bool = False,
) -> "Project | None":
    """A folder given by name stands alone, unless a config is asked for as well.

    A clone with no config has its results where the commands that measure put them.
    """
    from stepwatch.config.inferring import inferred_project
    from stepwatch.config.locating import find_config
    from stepwatch.config.project import load_project

    if folder and not (config or name):
        return None
    if not (config or find_config()):
        project = inferred_project(repo, name)
        if folder or project.results_dir.is_dir() or (may_be_new and project.settings.repo):
            return project
        raise UsageError(
            "There are neither results nor a config here. Name a folder with --results DIR or "
            "a config with --config FILE, or write one with `stepwatch init`."
        )
    return load_project(config, name)


def _flags(
    results: Path | None, repo: str | None, config: Path | None, name: str | None
) -> list[str]:
    """Those that lead another command to the same results. An address may hold a token."""
    repo = None if re.search(r"://[^/]*@", repo or "") else repo
    given = {"--results": results, "--repo": repo, "--config": config, "--project": name}
    return [word for flag, value in given.items() if value for word in (flag, str(value))]
