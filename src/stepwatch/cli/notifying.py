"""The `notify` and `comment` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from stepwatch.cli.app import Config, Json, ProjectName, app, print_json, show
from stepwatch.errors import ExitStatus


@app.command()
def notify(
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what is due.")] = False,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Tell GitHub and the webhook what is new in the stored results."""
    from dataclasses import asdict

    from stepwatch.config.project import load_project, load_projects
    from stepwatch.jobs import notify as job
    from stepwatch.jobs.detect import detect_each
    from stepwatch.report.formats.terminal import line
    from stepwatch.report.notify import notified_lines

    root, projects = load_project(config), load_projects(config, project)
    findings = detect_each(projects, None, must_find_any=bool(project))
    notified = (job.preview if dry_run else job.notify)(root, projects, findings)
    lines = notified_lines(notified) or ["Nothing new to tell."]
    if not job.is_configured(root):
        lines = [
            *notified_lines(notified),
            'Nothing is sent: set "github_issues" or "webhook" in "notify".',
        ]
    report = {"dry_run": dry_run, **asdict(notified)}
    show(map(line, ["Dry run: nothing is sent."] * dry_run + lines), report if json else None)
    if notified.failed:
        raise typer.Exit(ExitStatus.CANNOT_MEASURE)


@app.command()
def comment(
    report: Annotated[Path, Argument(metavar="REPORT", help="The output of `compare --json`.")],
    pr: Annotated[
        int | None, Option(min=1, metavar="N", help="Default: that of the workflow's event.")
    ] = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Keep one comment with a comparison on its pull request."""
    from stepwatch.config.project import load_project
    from stepwatch.jobs import comment as job

    if config or project:
        load_project(config, project)  # A misspelt name would start a second comment.
    done = job.comment(report, pr, project)
    if json:
        print_json(done)
    elif done["url"]:
        print(f"Comment {done['action']}: {done['url']}")
    else:
        print("No comment: no open pull request is at the commit that was measured.")
