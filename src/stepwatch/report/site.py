"""The static site. It works from disk and loads nothing from another host."""

import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import jinja2

from stepwatch.analysis.findings import Findings
from stepwatch.errors import UsageError
from stepwatch.model import Failure, Revision, Row, digest
from stepwatch.report import wording
from stepwatch.report.charts import charts_of, revisions_of
from stepwatch.store.table import Series

_MARKER = ".stepwatch-site"


def publish_site(findings: Findings, folder: Path, title: str, commit_url: str) -> Path:
    """The old site stays until the new one is whole. Returns the front page."""
    folder = folder.resolve()
    foreign = folder.exists() and not (folder / _MARKER).exists()
    if foreign and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(
            f"{folder} holds files that stepwatch did not write. Name an empty or new folder "
            "with --out DIR."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as temporary:
        new = Path(temporary, "new")
        _write(findings, new, title, commit_url)
        if folder.exists():
            folder.rename(Path(temporary, "old"))
        new.rename(folder)
    return folder / "index.html"


def page_of(benchmark: str) -> str:
    """Safe as a file name, and distinct even where file names ignore case."""
    return (
        f"{re.sub(r'[^A-Za-z0-9_.]', '_', benchmark).lstrip('.')[:80]}-{digest(benchmark)[:6]}.html"
    )


def _write(findings: Findings, folder: Path, title: str, commit_url: str) -> None:
    dashboards = _dashboards()
    shutil.copytree(dashboards / "static", folder / "static", copy_function=shutil.copyfile)
    shutil.copyfile(_plotly_script(), folder / "static" / "plotly.min.js")
    (folder / _MARKER).write_text("`stepwatch publish` replaces this folder.\n")

    lines = findings.timeline.lines
    (folder / "lines").mkdir()
    for number, line in enumerate(lines):
        # A script, since a page that is opened from disk may not fetch.
        script = f"LINES[{number}] = {json.dumps(revisions_of(line))};\n"
        (folder / "lines" / f"{number}.js").write_text(script)

    def link_to(revision: Revision) -> str | None:
        linkable = commit_url.startswith(("https://", "http://")) and not revision.package
        return commit_url + revision.id if linkable else None

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(dashboards / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(wording=wording, page_of=page_of, link_to=link_to, project=title)
    templates.globals["several_settings"] = len(findings.table.series) > 1

    def render(template: str, page: Path, **context: object) -> None:
        page.parent.mkdir(exist_ok=True)
        page.write_text(templates.get_template(template).render(context), "utf-8", "replace")

    by_name: dict[str, list[Series]] = defaultdict(list)
    for series in findings.table.all_series():
        by_name[series.row.benchmark].append(series)
    changes = defaultdict(list)
    for change in findings.changes:
        changes[change.series.row.benchmark].append(change)
    troubled = {
        c.series.row.benchmark for i in findings.alarms for c in i.changes if not c.fixed_at
    }

    render(
        "index.html",
        folder / "index.html",
        root="",
        findings=findings,
        benchmarks=dict(sorted(by_name.items())),
        troubled=troubled,
    )
    for name, rows in by_name.items():
        render(
            "benchmark.html",
            folder / "benchmarks" / page_of(name),
            root="../",
            benchmark=findings.table.history.benchmark_of(Row(name, "newest", ())),
            failures=[(series, *each) for series in rows for each in _failures(series, findings)],
            changes=changes[name],
            charts=list(charts_of(rows, changes[name], lines)),
        )


def _failures(series: Series, findings: Findings) -> Iterator[tuple[Revision, Failure]]:
    """Those that have a known cause."""
    for name in series.rounds:
        failure = series.standing(name)[-1].failure
        if failure and failure.cause != "unknown":
            yield findings.timeline.revisions[name], failure


def _dashboards() -> Path:
    """Inside the package in a wheel, and at the top of a checkout."""
    here = Path(__file__).resolve().parent
    return here / "dashboards" if (here / "dashboards").is_dir() else here.parents[2] / "dashboards"


def _plotly_script() -> Path:
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
