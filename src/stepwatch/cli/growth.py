"""The command that reports growth."""

from typing import Annotated

from typer import Argument, Option

from stepwatch.cli.app import Config, Json, ProjectName, app, print_json, show
from stepwatch.cli.arguments import Bench
from stepwatch.cli.reading import Clone, ResultsDir, named_results


@app.command()
def growth(
    revision: Annotated[
        str | None, Argument(metavar="[REV]", help="Default: the newest that was measured.")
    ] = None,
    bench: Bench = None,
    metric: Annotated[
        str, Option(metavar="NAME", help="A counter, such as peak_memory.")
    ] = "value",
    at: Annotated[
        str | None, Option(metavar="SIZE", help="Project to this size, such as 10000 or 405GB.")
    ] = None,
    results: ResultsDir = None,
    repo: Clone = None,
    config: Config = None,
    project: ProjectName = None,
    json: Json = False,
) -> None:
    """List how benchmarks grow with their size, and project to a larger one."""
    from stepwatch.jobs import growth as job
    from stepwatch.measure.options import Options
    from stepwatch.report.growth import growth_report, growth_summary

    size = None if at is None else job.Size.parse(at)
    options = Options.parse(bench or ())
    listing = job.growth(
        named_results(results, repo, config, project), revision, options, metric, size
    )
    if json:
        print_json(growth_report(listing))
    else:
        show(growth_summary(listing))
