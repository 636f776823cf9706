"""The project that a report is about, as far as its links and commands need it."""

import re
import shlex
from dataclasses import dataclass, field

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.masking import without_login
from stepwatch.model.records import VALUE, Revision
from stepwatch.report.links import incident_path
from stepwatch.store.history import Setting
from stepwatch.store.series import Series, Table


@dataclass(frozen=True)
class Origin:
    project: str
    table: Table = field(compare=False)
    commit_url: str = ""
    site_url: str = ""
    listed: bool = False
    """Whether commands need --project to reach it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "commit_url", without_login(self.commit_url))

    def page(self, incident: Incident) -> str:
        path = incident_path(self.project, incident.id)
        return f"{self.site_url.rstrip('/')}/{path}" if self.site_url else ""

    def revision_url(self, revision: Revision) -> str:
        return self.commit_url + revision.id if self.commit_url and not revision.package else ""

    def command(self, *arguments: str) -> str:
        return shlex.join(["stepwatch", *arguments, *["--project", self.project] * self.listed])

    def flags_of_line(self, setting: Setting, package: str | None) -> list[str]:
        """Those that make a command measure this kind of revision, in this environment."""
        named = package != self.project or any(x.given for x in self.table.history.batches)
        flags = ["--releases", *["--package", package] * named] if package else []
        envs = {each.env for each in self.table.series}
        # An existing environment is no cell of the matrix.
        is_one_of_several = len(envs) > 1 and not setting.env.startswith("existing")
        return flags + ["--env", setting.env] * is_one_of_several

    def flags_of_series(self, series: Series) -> tuple[str, ...]:
        """Those that named its benchmark, where no config does."""
        activity = self.table.activity[series.setting.machine]
        batch = series.logged and activity.logged_batch(int(series.started.max()))
        return batch.given if batch else ()

    def bisect_by_id(self, incident: Incident, *flags: str) -> str:
        return self.command("bisect", incident.id, *self.flags_of_series(_row(incident)), *flags)

    def bisect_by_range(self, incident: Incident) -> str:
        """It needs no store, unless the packages differ."""
        if incident.dependencies:
            return self.bisect_by_id(incident)
        (good, bad), series = incident.span, _row(incident)
        return self.command(
            *("bisect", f"{good.name}..{bad.name}", "--bench", f"^{re.escape(series.row.label)}$"),
            *["--metric", incident.lead.metric] * (incident.lead.metric != VALUE),
            *self.flags_of_line(series.setting, bad.package),
            *self.flags_of_series(series),
        )


def _row(incident: Incident) -> Series:
    """Its lead, under today's name."""
    return (incident.lead.now or incident.lead).series
