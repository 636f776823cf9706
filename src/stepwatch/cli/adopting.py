"""The commands that set up a project and check a runner."""

from typing import Annotated

import typer
from typer import Argument, Option

from stepwatch.cli.app import Config, Json, ProjectName, app, interruptible, show
from stepwatch.cli.arguments import (
    Attribute,
    Bench,
    Budget,
    Machine,
    Package,
    Python,
    Releases,
    Repo,
    ShareCore,
    WithScriptArguments,
    seconds,
)
from stepwatch.errors import ExitStatus


@app.command(cls=WithScriptArguments)
def init(
    module: Annotated[
        str | None, Option(metavar="NAME", help="What users import, if that cannot be told.")
    ] = None,
    install: Annotated[
        str | None,
        Option(metavar="SPEC", help="Where workflows get stepwatch [where this copy came from]."),
    ] = None,
    script: Annotated[
        list[str] | None, Option(metavar="FILE", help="Watch this script or notebook.")
    ] = None,
    pytest: Annotated[
        list[str] | None, Option(metavar="PATH", help="Watch these tests [those that are found].")
    ] = None,
    workflows: Annotated[bool, Option(help="Write workflows for GitHub Actions.")] = True,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Adopt a project: write a config, a benchmark and workflows. Existing files are kept."""
    from stepwatch.jobs import init as job
    from stepwatch.report.init import init_report, init_summary

    named = script or (), pytest or ()
    result = job.init(job.InitRequest(config, project, module, install, workflows, *named))
    show(init_summary(result), init_report(result) if json else None)


@app.command()
def doctor(
    revision: Annotated[
        str | None, Argument(metavar="[REV]", help="Default: the tip, or the newest release.")
    ] = None,
    bench: Bench = None,
    budget: Budget = "1m",
    releases: Releases = False,
    package: Package = None,
    repo: Repo = None,
    python: Python = None,
    machine: Machine = None,
    attribute: Attribute = None,
    share_core: ShareCore = True,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Check this runner, and say what size of change it can detect."""
    from stepwatch.jobs import doctor as job
    from stepwatch.jobs.workbench import Where
    from stepwatch.measure.options import Options
    from stepwatch.report.doctor import diagnosis_report, diagnosis_summary

    options = Options.parse(bench or (), attribute or (), share_core=share_core)
    where = Where(machine, repo, releases, package, python)
    request = job.DoctorRequest(config, project, revision, options, where, seconds(budget))
    with interruptible("Interrupted."):
        diagnosis = job.doctor(request)
    show(diagnosis_summary(diagnosis), diagnosis_report(diagnosis) if json else None)
    if problems := {check.name for check in diagnosis.problems}:
        raise typer.Exit(ExitStatus.USAGE if "config" in problems else ExitStatus.CANNOT_MEASURE)
