"""The commands for many machines."""

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from stepwatch.cli.app import Config, Json, ProjectName, app, interruptible, show
from stepwatch.cli.arguments import seconds
from stepwatch.errors import UsageError

if TYPE_CHECKING:
    from stepwatch.fleet.slurm import JobResult

log = logging.getLogger(__name__)

_REPEAT = "Interrupted. Nothing is lost; run the same command again."
_SHORTEST_JOB = 300  # Slurm's warning comes up to 150 seconds before the end.


@app.command()
def sync(
    pull_only: Annotated[bool, Option("--pull-only", help="Leave the branch as it is.")] = False,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Exchange results with the results branch."""
    from stepwatch.config.project import load_project, load_projects
    from stepwatch.jobs import sync as job
    from stepwatch.report.wording import counted

    with interruptible(_REPEAT):
        synced = job.sync(
            load_project(config), job.stores_of(load_projects(config, project)), pull_only
        )
    if synced is None:
        raise UsageError(
            'The config names no branch. Add "results_branch": "stepwatch-results" '
            'under its key "stepwatch".'
        )
    counts = [(name, pulled, synced.pushed[name]) for name, pulled in synced.pulled.items()]
    lines = [
        f"{name}: pulled {counted(pulled, 'log')}, pushed {counted(pushed, 'file')}"
        for name, pulled, pushed in counts
    ]
    projects = {name: {"pulled": pulled, "pushed": pushed} for name, pulled, pushed in counts}
    _report(lines, {"projects": projects}, json)


@app.command()
def pack(
    folder: Annotated[Path, Argument(metavar="DIR", file_okay=False, help="A CI artifact to be.")],
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Copy the logs that are not on the results branch into a folder, for `merge`."""
    from stepwatch.config.project import load_project, load_projects
    from stepwatch.jobs import merge as job
    from stepwatch.report.wording import counted

    counts = job.pack(load_project(config), load_projects(config, project), folder)
    lines = [f"{name}: packed {counted(count, 'log')}" for name, count in counts.items()]
    _report(lines, {"projects": {name: {"logs": count} for name, count in counts.items()}}, json)


@app.command()
def merge(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Packs, results folders, or folders of them.")
    ],
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Add other machines' results to the store, and say which shards are missing."""
    from stepwatch.config.project import load_projects
    from stepwatch.jobs import merge as job
    from stepwatch.report.wording import counted

    with interruptible(_REPEAT):
        arrived = job.merge(load_projects(config, project), folders)
    for name, each in arrived.items():
        for shard in each.missing:
            log.warning("%s: shard %s is missing. Merge it later, or measure anew.", name, shard)
    lines = [f"{name}: merged {counted(each.logs, 'new log')}" for name, each in arrived.items()]
    projects = {
        name: {"logs": each.logs, "missing_shards": [str(shard) for shard in each.missing]}
        for name, each in arrived.items()
    }
    _report(lines or ["There was nothing to merge."], {"projects": projects}, json)


@app.command()
def slurm(
    context: typer.Context,
    command: Annotated[
        list[str], Argument(metavar="-- run|nightly [ARGS]...", help="The command to split.")
    ],
    shards: Annotated[int, Option(min=1, max=1000, metavar="N", help="How many nodes.")] = 1,
    partition: Annotated[str | None, Option(metavar="NAME", help="Slurm's partition.")] = None,
    gpus: Annotated[int, Option(min=0, metavar="N", help="GPUs for each job.")] = 0,
    time: Annotated[str, Option("--time", metavar="TIME", help="The limit of each job.")] = "3h",
    sbatch: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="An option of sbatch, such as constraint=icelake."),
    ] = None,
    machine: Annotated[
        str | None, Option(metavar="NAME", help="The name of all nodes [slurm-PARTITION].")
    ] = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Run the shards of `run` or `nightly` as exclusive Slurm jobs, and wait for them."""
    from stepwatch.config.project import load_project, load_projects
    from stepwatch.fleet.slurm import Resources
    from stepwatch.jobs import slurm as job
    from stepwatch.measure.machine import machine_name

    given = _parse(context, command)
    config = Path(given["config"]) if given["config"] else config
    project, json = given["project"] or project, given["json"] or json
    default = f"slurm-{partition}" if partition else "slurm"
    machine = machine_name(given["machine"] or machine or default)
    shared = {"machine": machine, "config": config, "project": project}
    added = [f"--{key}={value}" for key, value in shared.items() if value and not given[key]]
    command = [command[0], *added, *(["--json"] if json else []), *command[1:]]
    resources = Resources(_time_limit(time), partition, gpus, dict(map(_sbatch, sbatch or ())))
    root, projects = load_project(config), load_projects(config, project)
    with interruptible("Interrupted, and the jobs are cancelled. The same command resumes."):
        done = job.slurm(root, projects.values(), command, shards, resources)
    lines = [_job_in_words(each) for each in (*done.shards, done.final) if each]
    if done.final and not json:
        lines += done.final.output.splitlines()
    report = {
        "machine": machine,
        "shards": [_job_report(each) for each in done.shards],
        "final": done.final and _job_report(done.final),
    }
    _report(lines, report, json)
    raise typer.Exit(done.status)


def _parse(context: typer.Context, command: list[str]) -> dict[str, Any]:
    """A mistake shows now, and not after hours in the queue."""
    name, *arguments = command
    if name not in ("run", "nightly"):
        raise UsageError(f"Only run and nightly have shards, not {name!r}. Write: -- nightly")
    root = context.find_root()
    commands: Any = root.command
    given = dict(commands.get_command(root, name).make_context(name, arguments, root).params)
    if given["shard"]:
        raise UsageError("Each job gets a --shard of its own. Give --shards N before the --.")
    return given


def _time_limit(text: str) -> float:
    try:
        limit = seconds(text)
    except UsageError:
        limit = 0
    if limit < _SHORTEST_JOB:
        raise UsageError(f"--time {text!r} is no time of 5 minutes or more. Write 30m or 1h30m.")
    return limit


def _sbatch(option: str) -> tuple[str, str | bool]:
    match = re.fullmatch(r"(?:--)?([a-z][a-z-]*)(?:=(.+))?", option)
    if not match or match[1] in ("array", "job-name", "output", "time"):
        raise UsageError(
            f"--sbatch {option!r} cannot be used. Write KEY=VALUE with a long option of sbatch, "
            "other than array, job-name, output and time."
        )
    return match[1], match[2] or True


def _job_in_words(result: "JobResult") -> str:
    from stepwatch.report.wording import counted

    after = f" after {counted(result.restarts, 'restart')}" if result.restarts else ""
    if result.status == 0:
        return f"{result.name} is done{after}."
    if result.status is None:
        return f"{result.name} did not finish{after} ({result.state.lower()}). See {result.log}"
    return f"{result.name} ended with status {result.status}{after}. See {result.log}"


def _job_report(result: "JobResult") -> dict[str, Any]:
    import json

    try:
        report = json.loads(result.output)
    except ValueError:
        report = None
    described = {key: getattr(result, key) for key in ("job", "state", "status", "restarts")}
    return described | {"log": str(result.log), "report": report}


def _report(lines: list[str], report: dict[str, Any], json: bool) -> None:
    from stepwatch.report.formats.terminal import line

    show(map(line, lines), report if json else None)
