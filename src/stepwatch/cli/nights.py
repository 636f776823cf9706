"""The `nightly` command."""

import sys
import time
from typing import Annotated

import typer
from typer import Option

from stepwatch.cli.app import Config, Json, ProjectName, app, interruptible, show
from stepwatch.cli.arguments import (
    Attribute,
    Bench,
    Env,
    Machine,
    Python,
    Repo,
    ShardName,
    ShareCore,
    seconds,
)
from stepwatch.cli.reading import Site
from stepwatch.errors import ExitStatus


@app.command()
def nightly(
    budget: Annotated[
        str, Option(metavar="TIME", help="For everything, in all projects: 90s, 10m or 2h.")
    ] = "2h",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the plan and its expected time.")
    ] = False,
    check: Annotated[bool, Option("--check", help="Exit 1 if a regression is open.")] = False,
    notify: Annotated[bool, Option(help="Send the notifications that are configured.")] = True,
    shard: ShardName = None,
    out: Site = None,
    bench: Bench = None,
    repo: Repo = None,
    python: Python = None,
    env: Env = None,
    machine: Machine = None,
    attribute: Attribute = None,
    share_core: ShareCore = True,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Measure what is new, confirm and bisect regressions, publish and notify."""
    started = time.monotonic()
    from stepwatch.config.project import load_project, load_projects
    from stepwatch.fleet.shards import parse_shard
    from stepwatch.jobs import nightly as job
    from stepwatch.jobs.workbench import Where
    from stepwatch.measure.options import Options
    from stepwatch.report.nightly import night_report, night_summary

    request = job.NightRequest(
        budget=seconds(budget),
        started=started,
        options=Options.parse(bench or (), attribute or (), share_core=share_core),
        where=Where(machine, repo, python=python, cells=tuple(env or ())),
        only=project,
        shard=None if shard is None else parse_shard(shard),
        out=out,
        send=notify,
    )
    root = load_project(config)
    load_project(config, project)  # It refuses a name that the config does not list.
    with interruptible("Interrupted. What was measured is stored; the next night goes on."):
        night = (job.plan if dry_run else job.nightly)(root, load_projects(config), request)
    show(night_summary(night), night_report(night) if json else None)
    for problem in night.all_problems:
        print(f"error: {problem}", file=sys.stderr)
    if check and any(findings.alarms for findings in night.findings.values()):
        raise typer.Exit(ExitStatus.REGRESSION)
    raise typer.Exit(max(night.all_problems.values(), default=ExitStatus.DONE))
