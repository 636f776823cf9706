"""`stepwatch publish` and `stepwatch serve`."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from stepwatch.analysis.findings import Findings
from stepwatch.config.project import Project
from stepwatch.config.settings import StepwatchSettings
from stepwatch.errors import UsageError
from stepwatch.jobs.detect import Results, detect, detect_each, keep_ids, warn_of_skipped_files
from stepwatch.parallel import usable_cores
from stepwatch.report.origin import Origin
from stepwatch.report.site.building import publish_site
from stepwatch.report.site.project import SiteProject
from stepwatch.store.files import as_text

_PLAIN_FOLDERS = ("results", ".asv", "asv", "asv_bench", "benchmarks")


def site_folder(project: Project | None, out: Path | None) -> Path:
    return out or (project.site_dir if project else Path(StepwatchSettings().site_dir))


def publish_folder(results: Results, out: Path | None) -> Path:
    """From a folder of results, which needs no config. Returns the front page, as do the next."""
    findings = detect(results)
    # A folder that only stock asv has written to may be anybody's, and is left as it is.
    is_ours = any(each.recorded for each in findings.identities.values())
    is_ours |= bool(results.project or findings.table.history.batches)
    keep_ids(findings, results.store.folder, privately=not is_ours)
    if project := results.project:
        name = project.settings.project
        return publish_findings({name: project}, {name: findings}, out)
    name = next((batch.project for batch in findings.table.history.batches), "")
    warn_of_skipped_files(findings.table.history)
    title = "" if name else _title_of(results.store.folder)
    watched = SiteProject(Origin(name or "Benchmarks", findings.table), findings, title)
    return publish_site([watched], site_folder(None, out), "", results.store.workers)


def _title_of(folder: Path) -> str:
    """The nearest folder whose name says more than that it holds results."""
    names = reversed(folder.resolve().parts[1:])
    return next((as_text(x) for x in names if x.lower() not in _PLAIN_FOLDERS), "Benchmarks")


def publish(projects: Mapping[str, Project], repo: str | None, out: Path | None) -> Path:
    """One site for the projects that have results. `repo` is a clone of the first."""
    findings = detect_each(projects, repo, must_find_any=True)
    for name, found in findings.items():
        keep_ids(found, projects[name].results_dir)
    return publish_findings(projects, findings, out)


def publish_findings(
    projects: Mapping[str, Project], findings: Mapping[str, Findings], out: Path | None
) -> Path:
    """The first of `projects` says where the site goes, whether or not it has findings."""
    first, watched = next(iter(projects.values())), []
    site_url = first.settings.stepwatch.notify.site_url or ""
    for name in (name for name in projects if name in findings):
        project = projects[name]
        warn_of_skipped_files(findings[name].table.history)
        # The config's own project answers to --project too, so a doubt costs only a flag.
        is_own = project is first and (project.folder, project.settings.project) == (
            Path.cwd(),
            name,
        )
        commit_url = project.settings.show_commit_url
        origin = Origin(name, findings[name].table, commit_url, site_url, listed=not is_own)
        watched.append(SiteProject(origin, findings[name]))
    return publish_site(watched, site_folder(first, out), site_url, usable_cores())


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
