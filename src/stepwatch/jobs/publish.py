"""`stepwatch publish` and `stepwatch serve`."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from stepwatch.analysis.findings import Findings
from stepwatch.config.project import Project
from stepwatch.config.settings import StepwatchSettings
from stepwatch.errors import UsageError
from stepwatch.jobs.detect import Store, detect
from stepwatch.report.site import publish_site

log = logging.getLogger(__name__)


def site_folder(project: Project | None, out: Path | None) -> Path:
    return out or (project.site_dir if project else Path(StepwatchSettings().site_dir))


def publish(store: Store, out: Path | None) -> Path:
    findings, project = detect(store), store.project
    history = findings.table.history
    for file in history.skipped_files:
        log.warning("Could not read all of %s: %s", file.path, file.reason)
    if project:
        title, commit_url = project.settings.project, project.settings.show_commit_url
    else:
        title, commit_url = next((b.project for b in history.batches), "Benchmarks"), ""
    return publish_site(findings, site_folder(project, out), title, commit_url)


def publish_findings(
    projects: Mapping[str, Project], findings: Mapping[str, Findings], out: Path | None
) -> Path:
    """Returns the front page, which shows the first project that has findings."""
    name = next(iter(findings))
    folder = site_folder(next(iter(projects.values())), out)
    return publish_site(findings[name], folder, name, projects[name].settings.show_commit_url)


def serve(folder: Path, port: int) -> None:
    if not (folder / "index.html").is_file():
        raise UsageError(f"There is no site at {folder}. Build it with `stepwatch publish`.")
    handler = partial(SimpleHTTPRequestHandler, directory=str(folder))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), handler)
    except OSError as error:
        raise UsageError(f"Cannot use port {port}: {error.strerror}. Try --port 0.") from None
    with server, suppress(KeyboardInterrupt):
        print(f"Serving http://127.0.0.1:{server.server_port}/ until Ctrl-C", flush=True)
        server.serve_forever()
