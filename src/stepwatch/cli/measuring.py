"""The commands that measure."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from stepwatch.cli.app import Config, Json, ProjectName, app, interruptible, show
from stepwatch.cli.arguments import (
    Attribute,
    Bench,
    Budget,
    Command,
    Env,
    Environments,
    Machine,
    Package,
    Patch,
    Profiles,
    Pytest,
    Python,
    Releases,
    Repo,
    Script,
    ShardName,
    ShareCore,
    With,
    WithScriptArguments,
    seconds,
)
from stepwatch.errors import CannotMeasureError, ExitStatus, UsageError

if TYPE_CHECKING:
    from stepwatch.config.project import Project
    from stepwatch.model.culprits import Bisection

_RESUMES = "Interrupted. What was measured is stored; the same command resumes."


def _say_where(project: "Project") -> None:
    if project.is_inferred and project.has_code:
        where = shlex.quote(str(project.results_dir))
        print(f"For `detect`, `publish` and `export`: --results {where}", file=sys.stderr)


def _two_environments(old: str, new: str | None) -> tuple[str, str]:
    if new is None:
        raise UsageError("With --environments, name two: the old one, and then the new one.")
    return old, new


@app.command(cls=WithScriptArguments)
def run(
    revisions: Annotated[
        list[str] | None,
        Argument(
            metavar="[REV | A..B]...",
            help="Commits, tags, branches or versions. A..B leaves A out. "
            "Default: the tip of each branch, or the newest release.",
        ),
    ] = None,
    bench: Bench = None,
    script: Script = None,
    command: Command = None,
    pytest: Pytest = None,
    with_: With = None,
    new: Annotated[bool, Option("--new", help="Only what follows the last one measured.")] = False,
    last: Annotated[int | None, Option(min=1, metavar="N", help="Only the last N.")] = None,
    steps: Annotated[int | None, Option(min=1, metavar="N", help="N, evenly spaced.")] = None,
    releases: Releases = False,
    package: Package = None,
    repo: Repo = None,
    python: Python = None,
    env: Env = None,
    machine: Machine = None,
    attribute: Attribute = None,
    share_core: ShareCore = True,
    extra_seconds: Annotated[
        float | None, Option(min=0, metavar="N", help="Limit the time spent on doubtful verdicts.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Measure what is already stored, too.")] = False,
    shard: ShardName = None,
    installed: Annotated[
        bool, Option("--installed", help="Measure the release that --python holds, offline.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be measured, and what will not resolve.")
    ] = False,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Measure revisions and store the results."""
    from stepwatch.config.given import Given, project_with
    from stepwatch.fleet.shards import parse_shard
    from stepwatch.jobs import run as job
    from stepwatch.jobs.workbench import Where
    from stepwatch.measure.options import Options
    from stepwatch.report.formats import json_report
    from stepwatch.report.run import rehearsal_summary, run_summary
    from stepwatch.sources.git.selection import Selection

    selection = Selection(tuple(revisions or ()), new, last, steps)
    options = Options.parse(
        bench or (), attribute or (), again, extra_seconds, share_core=share_core
    )
    if installed and not selection.tips_only:
        raise UsageError("--installed is the revision to measure. Name no other.")
    where = Where(
        machine,
        repo,
        releases or installed,
        package,
        python,
        installed=installed,
        cells=tuple(env or ()),
    )
    given = Given(script or (), command or (), pytest or (), with_ or ())
    watched = project_with(given, config, project, repo, package, python)
    if dry_run:
        with interruptible("Interrupted."):
            cells = job.rehearse(watched, selection, where)
        show(rehearsal_summary(cells), json_report.rehearsal_report(cells) if json else None)
        raise typer.Exit(ExitStatus.CANNOT_MEASURE if any(x.obstacles for x in cells) else 0)
    with interruptible(_RESUMES):
        share = None if shard is None else parse_shard(shard)
        recorder = job.run(watched, selection, options, where, share)
    show(run_summary(recorder), json_report.run_report(recorder) if json else None)
    _say_where(watched)
    if recorder.tally.obstacles:
        raise CannotMeasureError("\nerror: ".join(dict.fromkeys(recorder.tally.obstacles)))
    if not recorder.tally.complete:
        raise typer.Exit(ExitStatus.CANNOT_MEASURE)


@app.command(cls=WithScriptArguments)
def compare(
    before: Annotated[str, Argument(metavar="A", help="A commit, tag, branch or version.")],
    after: Annotated[str | None, Argument(metavar="[B]", help="Default: the work tree.")] = None,
    bench: Bench = None,
    script: Script = None,
    command: Command = None,
    pytest: Pytest = None,
    with_: With = None,
    tests: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Also time the ordinary tests that run the edited code."),
    ] = None,
    metric: Annotated[
        str, Option(metavar="NAME", help="Judge by a counter, such as calls.")
    ] = "value",
    budget: Budget = "10m",
    explain: Annotated[
        bool, Option("--explain", help="Find the functions and lines behind a change.")
    ] = False,
    patch: Patch = None,
    profiles: Profiles = None,
    merge_base: Annotated[
        bool, Option(help="Where A is a branch, start from where B left it.")
    ] = True,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write Markdown.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    environments: Environments = False,
    releases: Releases = False,
    package: Package = None,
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
    """Measure two revisions side by side. Exit 1 if B is slower, and 4 if that is unclear."""
    from stepwatch.config.given import Given, project_with
    from stepwatch.jobs import compare as job
    from stepwatch.jobs.environments import project_of_environments
    from stepwatch.jobs.workbench import Where
    from stepwatch.measure.options import Options
    from stepwatch.report.compare import compare_summary
    from stepwatch.report.formats import compare_json
    from stepwatch.report.formats.compare_junit import comparison_as_junit
    from stepwatch.report.formats.compare_markdown import comparison_as_markdown
    from stepwatch.store.files import replace_file

    if environments:
        _two_environments(before, after)
    if after is None and ".." in before:
        raise UsageError(f"compare takes two revisions, not the range {before}. Write A B.")
    for file in (each for each in (markdown, junit) if each and each.is_dir()):
        raise UsageError(f"{file} is a folder. Name a file.")
    options = Options.parse(bench or (), attribute or (), share_core=share_core)
    where = Where(machine, repo, releases, package, python, cells=tuple(env or ()))
    how = seconds(budget), merge_base, explain or bool(patch), profiles, metric, patch
    request = job.CompareRequest(before, after, options, where, *how)
    given = Given(script or (), command or (), pytest or (), with_ or (), tests or ())
    if environments:
        watched = project_of_environments(given, config, project, where)
    else:
        watched = project_with(given, config, project, repo, package, python)
    with interruptible("Interrupted."):
        comparison = job.compare(watched, request)
    show(compare_summary(comparison), compare_json.compare_report(comparison) if json else None)
    for path, view in ((markdown, comparison_as_markdown), (junit, comparison_as_junit)):
        if path:
            replace_file(path, view(comparison).encode(errors="replace"))
    statuses = {"slower": ExitStatus.REGRESSION, "inconclusive": ExitStatus.INCONCLUSIVE}
    raise typer.Exit(statuses.get(comparison.verdict, ExitStatus.DONE))


@app.command(cls=WithScriptArguments)
def bisect(
    target: Annotated[
        str,
        Argument(
            metavar="GOOD..BAD | ID | OLD", help="A range, an incident's id, or an environment."
        ),
    ],
    new: Annotated[
        str | None, Argument(metavar="[NEW]", help="With --environments, the second one.")
    ] = None,
    bench: Bench = None,
    script: Script = None,
    command: Command = None,
    pytest: Pytest = None,
    with_: With = None,
    metric: Annotated[
        str, Option(metavar="NAME", help="growth, or a counter such as peak_memory.")
    ] = "value",
    budget: Budget = "30m",
    patch: Patch = None,
    profiles: Profiles = None,
    again: Annotated[bool, Option("--again", help="Start afresh, and do not resume.")] = False,
    results: Annotated[
        Path | None, Option(metavar="DIR", help="The store that has the id, and gets the finding.")
    ] = None,
    environments: Environments = False,
    releases: Releases = False,
    package: Package = None,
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
    """Find the commit that changed a benchmark, and the lines behind it."""
    from stepwatch.config.given import Given
    from stepwatch.jobs import bisect as job
    from stepwatch.jobs.bisect.aiming import aim
    from stepwatch.jobs.workbench import Where
    from stepwatch.measure.options import Options
    from stepwatch.report.bisect import bisect_summary
    from stepwatch.report.formats import bisect_json

    if new and not environments:
        raise UsageError(f"Write the range as {target}..{new}, or add --environments.")
    options = Options.parse(bench or (), attribute or (), again, share_core=share_core)
    where = Where(machine, repo, releases, package, python, cells=tuple(env or ()))
    wanted = _two_environments(target, new) if environments else target
    request = job.BisectRequest(wanted, options, where, seconds(budget), metric, profiles, patch)
    given = Given(script or (), command or (), pytest or (), with_ or ())
    watched, request = aim(request, given, config, project, results)

    def report(bisection: "Bisection") -> None:
        show(bisect_summary(bisection), bisect_json.bisect_report(bisection) if json else None)

    with interruptible(_RESUMES):
        try:
            report(bisection := job.bisect_and_check(watched, request))
        except job.Interrupted as interruption:
            report(interruption.bisection)
            raise
    _say_where(watched)
    if bisection.verdict == "inconclusive":
        raise typer.Exit(ExitStatus.INCONCLUSIVE)
