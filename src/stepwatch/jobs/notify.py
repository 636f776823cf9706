"""`stepwatch notify`: tell people what they have not been told yet."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.news import News
from stepwatch.config.project import Project
from stepwatch.errors import StepwatchError
from stepwatch.job_results.notified import Notified
from stepwatch.jobs.detect import keep_ids
from stepwatch.notify.dispatch import GITHUB, WEBHOOK, Dispatch
from stepwatch.report.formats.night_markdown import job_summary
from stepwatch.report.origin import Origin
from stepwatch.store.files import locked
from stepwatch.store.notices import FOLDER, Ledger

_SUMMARY_LIMIT = 1024 * 1024


def notify(
    root: Project,
    projects: Mapping[str, Project],
    findings: Mapping[str, Findings],
    *,
    send: bool = True,
    remarks: Sequence[str] = (),
    news: Mapping[str, News] | None = None,
) -> Notified:
    """Send what is due and write the job summary. Failures are returned, never raised."""
    notified, found = Notified(), _by_origin(root, projects, findings)
    for name, each in findings.items():
        keep_ids(each, projects[name].results_dir)
    if send and is_configured(root):
        with _noting_failure("record", notified):
            (folder := root.results_dir / FOLDER).mkdir(parents=True, exist_ok=True)
            with locked(folder):
                _dispatch(root, projects, found, notified, dry_run=False)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with _noting_failure("summary", notified), Path(path).open("ab") as file:
            # GitHub drops the whole of a summary that is too long, with what others wrote.
            room = _SUMMARY_LIMIT - file.tell() - 1
            if (
                len(text := job_summary(found, news or {}, remarks, notified, room).encode())
                <= room
            ):
                file.write(b"\n" + text)
    return notified


def preview(
    root: Project, projects: Mapping[str, Project], findings: Mapping[str, Findings]
) -> Notified:
    """List what would be sent, from the ledger alone. It needs no network and writes nothing."""
    notified = Notified()
    _dispatch(root, projects, _by_origin(root, projects, findings), notified, dry_run=True)
    return notified


def is_configured(root: Project) -> bool:
    settings = root.settings.stepwatch.notify
    return settings.github_issues or settings.webhook


def _dispatch(
    root: Project,
    projects: Mapping[str, Project],
    found: Mapping[Origin, Findings],
    notified: Notified,
    *,
    dry_run: bool,
) -> None:
    settings = root.settings.stepwatch.notify
    ledger = Ledger({origin.project: projects[origin.project].results_dir for origin in found})
    dispatch = Dispatch(found, ledger, settings.max_new, notified, dry_run)
    # Issues first, so that messages can link to them.
    if settings.github_issues:
        with _noting_failure(GITHUB, notified):
            dispatch.to_github()
    if settings.webhook:
        with _noting_failure(WEBHOOK, notified):
            dispatch.to_webhook()


def _by_origin(
    root: Project, projects: Mapping[str, Project], findings: Mapping[str, Findings]
) -> dict[Origin, Findings]:
    ours = root.settings.stepwatch
    site_url = ours.notify.site_url or ""
    return {
        Origin(
            name,
            each.table,
            projects[name].settings.show_commit_url,
            site_url,
            name in ours.projects,
        ): each
        for name, each in findings.items()
    }


@contextmanager
def _noting_failure(channel: str, notified: Notified) -> Iterator[None]:
    try:
        yield
    except StepwatchError as error:
        notified.failed.append({"channel": channel, "error": str(error)})
    except OSError as error:
        notified.failed.append(
            {"channel": channel, "error": f"{error}. Check permissions and free space."}
        )
