"""`stepwatch detect`: read a store and find what changed. `publish` starts the same way."""

from pathlib import Path

from stepwatch.analysis.findings import Findings, analyse
from stepwatch.config.project import DEFAULT_THRESHOLD, Project
from stepwatch.errors import UsageError
from stepwatch.sources.git import local_repository, repository_at_hand
from stepwatch.store.reading import read_history


def detect(project: Project | None, results: Path | None, repo: Path | None) -> Findings:
    """Needs a project or a results folder, and never the network."""
    results_dir = results or (project.results_dir if project else Path())
    if not results_dir.is_dir():
        raise UsageError(
            f"There are no results at {results_dir}. "
            "Measure with `stepwatch run` first, or name their folder with --results DIR."
        )
    repository = repository_at_hand(project) if project and not repo else None
    if repo:
        repository = local_repository(repo.resolve())
    history = read_history(results_dir)
    if not (history.revisions or history.skipped_files):
        raise UsageError(
            f"{results_dir} holds no results. It should hold a folder for each machine. "
            "Measure with `stepwatch run` first, or name another folder with --results DIR."
        )
    return analyse(
        history, repository, project.threshold if project else lambda _: DEFAULT_THRESHOLD
    )
