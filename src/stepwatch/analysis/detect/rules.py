"""What the config says about which changes count."""

import logging
from collections.abc import Collection

from stepwatch.analysis.timeline import Line, Timeline
from stepwatch.config.project import DEFAULT_THRESHOLD, Project
from stepwatch.model.records import Row

log = logging.getLogger(__name__)


class Rules:
    def __init__(self, project: Project | None, timeline: Timeline) -> None:
        self._project = project
        self.judges_memory = not project or project.settings.stepwatch.memory
        self._ignored: dict[str, Collection[str]] = {}
        named = project.settings.regressions_first_commits.values() if project else ()
        for name in filter(None, dict.fromkeys(named)):
            revisions = timeline.up_to(name)
            if revisions is None:
                log.warning("`regressions_first_commits` names %r, which is not known.", name)
            self._ignored[name] = revisions or ()

    def threshold(self, row: Row, line: Line) -> float:
        return (
            self._project.threshold(row.label, line.branch) if self._project else DEFAULT_THRESHOLD
        )

    def ignores(self, row: Row, line: Line, revision: str) -> bool:
        """Whether `regressions_first_commits` excludes a change at this revision."""
        names = self._project.first_commits(row.label, line.branch) if self._project else []
        return any(name is None or revision in self._ignored.get(name, ()) for name in names)
