"""`stepwatch notify`: tell people what they have not been told yet."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from stepwatch.analysis.findings import Findings
from stepwatch.config.project import Project
from stepwatch.report.incident_markdown import Origin
from stepwatch.report.job_summary import job_summary
from stepwatch.report.notified import Notified

_SUMMARY_LIMIT = 1024 * 1024


def notify(
    root: Project,
    projects: Mapping[str, Project],
    findings: Mapping[str, Findings],
    *,
    send: bool = True,
    remarks: Sequence[str] = (),
) -> Notified:
    """A delivery that fails is in the result, and never raised."""
    notified = Notified()
    found = {_origin(root, name, projects[name]): each for name, each in findings.items()}
    _write_summary(found, remarks, notified)
    return notified


def _origin(root: Project, name: str, project: Project) -> Origin:
    ours = root.settings.stepwatch
    site_url = ours.notify.site_url or ""
    return Origin(name, project.settings.show_commit_url, site_url, name in ours.projects)


def _write_summary(
    found: Mapping[Origin, Findings], remarks: Sequence[str], notified: Notified
) -> None:
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    try:
        with Path(name).open("ab") as file:
            # GitHub drops the whole of a summary that is too long, with what others wrote.
            room = _SUMMARY_LIMIT - file.tell()
            if (
                len(text := b"\n" + job_summary(found, remarks, notified, room - 1).encode())
                <= room
            ):
                file.write(text)
    except OSError as error:
        problem = f"Cannot write {name}: {error.strerror}. Check GITHUB_STEP_SUMMARY."
        notified.failed.append({"channel": "summary", "error": problem})
