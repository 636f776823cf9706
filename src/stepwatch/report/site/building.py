"""Build the whole site."""

import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from stepwatch.parallel import map_in_parallel
from stepwatch.report.site.data import write_data
from stepwatch.report.site.folder import replacing
from stepwatch.report.site.pages import Pages
from stepwatch.report.site.project import SiteProject

_SERIES_WORTH_A_FORK = 150


def publish_site(
    projects: Sequence[SiteProject], folder: Path, site_url: str, workers: int
) -> Path:
    """Write the site into `folder`, and return the path of its front page."""
    folder, dashboards = folder.resolve(), _dashboards()
    with replacing(folder) as new:
        shutil.copytree(dashboards / "static", new / "static", copy_function=shutil.copyfile)
        shutil.copyfile(_plotly_script(), new / "static" / "plotly.min.js")
        pages = Pages(projects, dashboards / "templates", new, site_url)
        parts = [
            pages.write_overviews,
            lambda: write_data(projects, new / "data"),
            pages.write_incidents,
        ]
        series = sum(len(sheet.rows) for project in projects for sheet in project.sheets)
        # Each part gets a process even on two cores, which then share them evenly.
        worth_it = workers > 1 and series > _SERIES_WORTH_A_FORK
        map_in_parallel(lambda part: part(), parts, len(parts) if worth_it else 1)
    return folder / "index.html"


def _dashboards() -> Path:
    """The dashboards folder: inside the package in a wheel, or at the top of a checkout."""
    report = Path(__file__).resolve().parent.parent
    packaged = report / "dashboards"
    return packaged if packaged.is_dir() else report.parents[2] / "dashboards"


def _plotly_script() -> Path:
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
