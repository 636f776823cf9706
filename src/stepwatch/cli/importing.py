"""The command that brings history from elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stepwatch.cli.app import Config, Json, ProjectName, app, interruptible, show
from stepwatch.cli.reading import named_results
from stepwatch.errors import UsageError


@app.command("import")
def import_files(
    files: Annotated[
        list[Path],
        Argument(
            metavar="PATH...",
            readable=False,  # The job names such a file, and goes on with the others.
            help="The JSON of pytest-benchmark or pytest-codspeed, github-action-benchmark's "
            "data.js, an exported CSV, or a folder of them.",
        ),
    ],
    results: Annotated[
        Path | None, Option(metavar="DIR", help="Add to this folder; no config needed.")
    ] = None,
    machine: Annotated[
        str | None, Option(metavar="NAME", help="The runner that measured them [the file's].")
    ] = None,
    commit: Annotated[
        str | None, Option(metavar="HASH", help="For a file that names none.")
    ] = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """Add the history that other tools have kept, or an export, to the results."""
    from rich.text import Text

    from stepwatch.jobs import importing as job
    from stepwatch.report.importing import imported_lines, imported_report, refusal

    target = named_results(results, None, config, project, may_be_new=True)
    with interruptible("Interrupted. The same command adds the rest."):
        imported = job.import_files(target, files, machine, commit)
    show(map(Text, imported_lines(imported)), imported_report(imported) if json else None)
    if imported.skipped_files:
        raise UsageError(refusal(imported))
