"""`stepwatch comment`: put the report of an untrusted job on its pull request."""

import stat
from pathlib import Path

from stepwatch.errors import UsageError
from stepwatch.model.records import JsonObject, digest
from stepwatch.notify.github import BODY_LIMIT, GitHub
from stepwatch.notify.pull_requests import Pull, keep_comment, pull_of_event
from stepwatch.report.comment import parse_report, report_as_comment

_REPORT_LIMIT = 8 * 1024 * 1024


def comment(path: Path, number: int | None, project: str | None) -> JsonObject:
    """Create or update the project's comment. The report never chooses the pull request."""
    report = parse_report(_read(path), str(path))
    github = GitHub()
    pull = github.ask("GET", f"pulls/{number}", Pull) if number else pull_of_event(github)
    if pull is None:
        return {"action": "outdated", "pull_request": None, "url": None}
    marker = f"<!-- stepwatch compare{f' {digest(project)}' if project else ''} -->"
    text = report_as_comment(report, pull.head.sha, BODY_LIMIT - len(marker) - 2)
    action, post = keep_comment(github, pull.number, marker, text)
    return {"action": action, "pull_request": pull.number, "url": post.html_url}


def _read(path: Path) -> bytes:
    cure = "Pass the output of `stepwatch compare --json`."
    try:
        found = path.lstat()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. {cure}") from None
    # A link could lead to one of this job's own files.
    if not stat.S_ISREG(found.st_mode):
        raise UsageError(f"{path} is no plain file. {cure}")
    if found.st_size > _REPORT_LIMIT:
        raise UsageError(f"{path} is larger than 8 MiB. Compare fewer benchmarks, with --bench.")
    return path.read_bytes()
