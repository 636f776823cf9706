"""Each machine's hardware, noise and freshness, over all the projects that it measures."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from markupsafe import Markup

from stepwatch.analysis.timeline import RETIRED_AFTER_TIME
from stepwatch.report import wording
from stepwatch.report.site.project import SiteProject
from stepwatch.report.site.residuals import Residuals
from stepwatch.report.site.sparkline import sparkline

DAY = 86_400_000
_LEAST_SILENCE, _MOST_SILENCE = 2 * DAY, 15 * DAY
_RECENT_DAYS = 20
_SPEEDS_DRAWN = 200
_DETAILS = {
    "cpu": "Processor",
    "num_cpu": "Cores",
    "usable_cpus": "Usable cores",
    "ram": "Memory",
    "gpu": "GPU",
    "gpu_ram": "GPU memory",
    "gpu_driver": "GPU driver",
    "cuda": "CUDA",
    "os": "System",
    "arch": "Architecture",
}


@dataclass(frozen=True)
class MachineStatus:
    """One machine's work for one project."""

    project: SiteProject
    machine: str
    last: int
    """When it last measured. Zero if the results do not say."""
    quiet_from: int
    revisions: int
    environments: int
    noise: float | None
    """Of late."""
    usual_noise: float | None
    swing: float | None
    """By how much the runner's own speed differs between its fast and its slow runs."""
    speed: Markup
    details: dict[str, str]
    hardware: list[tuple[str, int]]
    """With how many revisions each kind measured."""
    shared_gpu: int
    """How many rounds found another process on the card."""
    is_retired: bool = False
    """Whether other runners have gone on without it for so long that its silence is no news."""
    is_replaced: bool = False
    """Whether it is retired, and one of those measures its project."""


def machine_statuses(projects: Sequence[SiteProject]) -> list[MachineStatus]:
    """Those that were replaced come last."""
    found = [_machine_status(project, name) for project in projects for name in project.machines]
    newest = max((each.last for each in found), default=0)
    found = [replace(each, is_retired=_is_retired(each, newest)) for each in found]
    measured = {each.project for each in found if not each.is_retired}
    found = [replace(x, is_replaced=x.is_retired and x.project in measured) for x in found]
    return sorted(found, key=lambda each: each.is_replaced)


def _is_retired(runner: MachineStatus, newest: int) -> bool:
    if runner.last:
        return newest - runner.last >= RETIRED_AFTER_TIME
    sheets, timeline = runner.project.machines[runner.machine], runner.project.findings.timeline
    return all(timeline.is_left_behind(sheet.revisions[-1]) for sheet in sheets)


def _machine_status(project: SiteProject, machine: str) -> MachineStatus:
    sheets, table = project.machines[machine], project.findings.table
    settings = {sheet.line.setting for sheet in sheets}
    batches = sorted(
        (batch for batch in project.history.batches if batch.machine == machine),
        key=lambda batch: batch.started,
    )
    last = max(*(sheet.last_started for sheet in sheets), *(b.started for b in batches), 0)
    fullest = max(sheets[0].rows, key=lambda series: len(series.started))
    moments = [last, *fullest.started.tolist(), *(batch.started for batch in batches)]
    telling = (each for each in map(Residuals, sheets) if each.noise is not None)
    residuals = next(telling, None) or Residuals(sheets[0])
    known = residuals.slowness[np.isfinite(residuals.slowness)]
    fast, slow = np.quantile(known, (0.05, 0.95)).tolist() if len(known) else (1, 1)
    swing = round(slow / fast - 1, 2)
    runs = [run for setting in settings for run in table.runs[setting].values()]
    logged = [each.logged for s in settings for each in table.series[s] if each.logged]
    return MachineStatus(
        project,
        machine,
        last,
        quiet_from=last + _allowed_silence(moments),
        revisions=len({name for setting in settings for name in table.watched(setting)}),
        environments=len(settings),
        noise=residuals.noise,
        usual_noise=residuals.usual_noise,
        swing=swing or None,
        speed=sparkline(residuals.slowness, most_points=_SPEEDS_DRAWN) if swing else Markup(),
        details=_details(batches[-1].fingerprint) if batches else {},
        hardware=Counter(run.hardware for run in runs if run.hardware).most_common(),
        shared_gpu=sum(each.rounds_on_shared_gpu() for each in logged),
    )


def _allowed_silence(moments: Sequence[int]) -> int:
    """Twice the usual pause, so that a weekly runner is not called out every week."""
    days = sorted({moment // DAY for moment in moments if moment})[-_RECENT_DAYS:]
    pauses = [later - earlier for earlier, later in pairwise(days)]
    usual = statistics.median_low(pauses) if len(pauses) > 2 else 1
    return min(max(2 * usual * DAY, _LEAST_SILENCE), _MOST_SILENCE)


def _details(fingerprint: dict[str, str]) -> dict[str, str]:
    return {
        title: wording.quantity(int(text), "bytes")
        if key.endswith("ram") and text.isdecimal()
        else text
        for key, title in _DETAILS.items()
        if (text := fingerprint.get(key))
    }
