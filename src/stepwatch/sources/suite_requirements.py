"""The packages that scripts and tests need besides the project's own dependencies."""

from packaging.utils import canonicalize_name

from stepwatch.config.packaging_files import read_metadata
from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.sources.extras import is_imported_as
from stepwatch.sources.inline_requirements import inline_requirements
from stepwatch.sources.pytest_plugins import pytest_requirements


def suite_requirements(project: Project) -> dict[str, str]:
    """Requirement lines by name. No name is guessed: a stranger may have published it."""
    suite = SuiteSources.of(project)
    if not (suite.scripts or suite.tests):
        return {}
    metadata, imported = (
        read_metadata(project.work_tree),
        set(map(canonicalize_name, suite.imports())),
    )
    optional = (each for each in metadata.optional if not each.marker or each.marker.evaluate())
    known = {canonicalize_name(each.name) for each in optional}
    known -= {canonicalize_name(metadata.name or "")}
    lines = {
        str(x): str(x)
        for x in sorted(known)
        if any(is_imported_as(x, module) for module in imported)
    }
    if suite.tests:
        own_name = metadata.name or ""
        lines |= pytest_requirements(suite, project.work_tree, metadata.optional, own_name)
    return lines | inline_requirements(project).lines
