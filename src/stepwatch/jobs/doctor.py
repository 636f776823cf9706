"""`stepwatch doctor`: check a runner, and say what size of change it can detect."""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uv import find_uv_bin

from stepwatch.config.locating import find_config
from stepwatch.config.project import Project, load_project
from stepwatch.config.suite import SuiteSources
from stepwatch.errors import CannotMeasureError, StepwatchError, UsageError
from stepwatch.job_results.doctor import Diagnosis
from stepwatch.jobs.compare import comparisons_of, one_release
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.masking import masked
from stepwatch.measure import capacity, health, usable_card
from stepwatch.measure.executor import has_cuda_param
from stepwatch.measure.health import Check
from stepwatch.measure.machine_lock import machine_to_ourselves
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.measure.self_comparison import SelfComparison, sample_noise
from stepwatch.model.records import Revision
from stepwatch.report import wording
from stepwatch.sources.compiled import compilers_for
from stepwatch.sources.git.checkout import Checkout
from stepwatch.sources.git.clones import open_repository, repository_at_hand
from stepwatch.sources.git.repository import UNSHALLOW, Repository
from stepwatch.sources.git.selection import Selection, select_commits
from stepwatch.sources.sample_project import write_workload

log = logging.getLogger(__name__)

_SAMPLING_SHARE = 0.9
_TOO_COARSE = 0.15


@dataclass(frozen=True)
class DoctorRequest:
    config: Path | None
    project: str | None
    revision: str | None
    options: Options
    where: Where
    budget: float


def doctor(request: DoctorRequest) -> Diagnosis:
    deadline = time.monotonic() + request.budget * _SAMPLING_SHARE
    diagnosis, project = Diagnosis(), None
    checks = diagnosis.checks
    checks.append(health.tool("git", "git", "Install git."))
    checks.append(_check_uv())
    if request.config or request.project or _finds_config():
        try:
            project = load_project(request.config, request.project)
            checks.extend(_check_project(project, request.where))
        except UsageError as error:
            checks.append(_from_error("config", error))
    else:
        checks.append(Check("config", "ok", "none here; `stepwatch init` writes one"))
    checks.extend(health.folders(_folders(project)))
    cpus = capacity.usable_cpus()
    checks += health.gpu(), health.load(cpus), health.cpu_quota(cpus), health.governor(cpus)
    if diagnosis.problems:
        return diagnosis
    try:
        with machine_to_ourselves(deadline), tempfile.TemporaryDirectory() as temporary:
            measured = project or load_project(write_workload(Path(temporary)))
            with workbench(measured, request.where) as bench:
                revision = _measure_noise(bench, request, diagnosis, deadline)
    except StepwatchError as error:
        checks.append(_from_error("config" if isinstance(error, UsageError) else "noise", error))
        return diagnosis
    name = f"{measured.settings.project} at {revision.label}"
    diagnosis.workload = name if project else "a built-in workload"
    checks.extend(_check_noise(diagnosis))
    return diagnosis


def _finds_config() -> bool:
    try:
        return bool(find_config())
    except UsageError:
        return True  # Loading it says what is wrong.


def _from_error(name: str, error: StepwatchError) -> Check:
    """Turn an error into a failed check, with the error's message as the cure."""
    return Check(
        name, "problem", "cannot be used" if name == "config" else "not measured", str(error)
    )


def _check_uv() -> Check:
    cure = "Install it beside stepwatch: `python -m pip install --force-reinstall uv`."
    try:
        return health.tool("uv", find_uv_bin(), cure)
    except FileNotFoundError:
        return Check("uv", "problem", "not installed", cure)


def _folders(project: Project | None) -> dict[str, Path]:
    folders = {"TMPDIR": Path(tempfile.gettempdir())}
    if project:
        folders["`env_dir`"] = project.cache_dir
        folders["`results_dir`"] = project.results_dir
        folders["`site_dir`"] = project.site_dir
    return folders


def _check_project(project: Project, where: Where) -> Iterator[Check]:
    settings = project.settings
    suite = SuiteSources.of(project)
    parts = map(str, (*suite.folders[:1], *suite.scripts.values(), *suite.commands, *suite.tests))
    yield Check("config", "ok", f"{settings.project}, with the suite {masked(', '.join(parts))}")
    repository = None if where.repo or where.releases else repository_at_hand(project)
    if repository is None:
        return
    clone = Checkout(repository.path)
    if clone.ask("rev-parse", "--is-shallow-repository") == "true":
        cure = UNSHALLOW
        yield Check("clone", "warning", "shallow, so older commits cannot be measured", cure)
    if settings.stepwatch.source_dirs or not (tip := repository.tip(project.branches[0])):
        return
    files = clone.ask("ls-tree", "-r", "-z", "--name-only", tip, "--", settings.repo_subdir)
    for compiler in compilers_for(files.split("\0")):
        if path := shutil.which(compiler):
            yield Check("compiler", "ok", path)
        else:  # Those sources may be optional, and the build will tell.
            found = f"the project has sources for {compiler}, which is not on the PATH"
            yield Check("compiler", "warning", found, f"Install {compiler}, if the build fails.")


def _measure_noise(
    bench: Workbench, request: DoctorRequest, diagnosis: Diagnosis, deadline: float
) -> Revision:
    """Compare a revision with itself in the first environment. Building and importing are free."""
    environment, started = bench.environments[0], time.monotonic()
    repository, revision = _revision(bench, request)
    sides = Subject(revision), Subject(revision, copy=1)
    with bench.sampler(environment, repository, request.options) as sampler:
        log.info("Preparing %s", revision.label)
        opened, _ = sampler.open(*sides)
        if failure := opened.failures.get(""):
            output = "".join(f"\n    | {line}" for line in failure.output.splitlines()[-8:])
            raise CannotMeasureError(
                f"Make {revision.label} run, or name another revision. It fails "
                f"({failure.cause}): {failure.message}{output}"
            )
        if problem := opened.runnable and usable_card.card_problem(opened.runnable):
            is_wanted = any(map(has_cuda_param, sampler.rows(sides)))
            status: Literal["problem", "warning"] = "problem" if is_wanted else "warning"
            diagnosis.checks.append(Check("torch", status, problem, usable_card.CURE))
        deadline += time.monotonic() - started
        for module, failure in opened.failures.items():
            found = f"{module} does not import: {failure.message}"
            cure = "Correct it, or add what it lacks to `matrix`."
            diagnosis.checks.append(Check("suite", "problem", found, cure))
        branch = bench.branch_finder(repository)(revision.id)
        comparisons = [
            SelfComparison(each.row, each.benchmark, each.env, each.threshold)
            for each in comparisons_of(bench.project, sampler, sides, branch)
        ]
        log.info("Comparing %s with itself", revision.label)
        sample_noise(sampler, sides, comparisons, deadline)
    diagnosis.rows = {each: each.sensitivity(request.options) for each in comparisons}
    return revision


def _revision(bench: Workbench, request: DoctorRequest) -> tuple[Repository | None, Revision]:
    environment, named = bench.environments[0], request.revision
    if request.where.releases:
        newest = None if named else bench.releases(environment)[-1]
        return None, newest or one_release(bench, environment, named or "")
    repository = open_repository(bench.project, request.where.repo, must_be_fresh=False)
    selection = Selection((named,) if named else ())
    return repository, select_commits(repository, bench.project.branches, selection, ())[0]


def _check_noise(diagnosis: Diagnosis) -> Iterator[Check]:
    rows = diagnosis.rows
    if broken := [
        each.row.label for each in rows if any(f and not f.expected for f in each.failures)
    ]:
        cure = "Correct that, or add what is lacking to `matrix`. The cause is shown below."
        yield Check("suite", "problem", f"{wording.some_of(broken)} failed", cure)
    known = {each: found for each, found in rows.items() if found}
    false_alarms = [each.row.label for each in known if each.verdict in ("slower", "faster")]
    coarse = [
        each.row.label
        for each, found in known.items()
        if found.most.size is None or found.most.size > max(_TOO_COARSE, 2 * each.threshold)
    ]
    if false_alarms:
        found = f"two copies of one revision differ in {wording.some_of(false_alarms)}"
        cure = "Look for state that outlives a round, such as files, or set `fresh_process`."
        yield Check("noise", "warning", found, cure)
    elif coarse:
        found = f"can hide a change of {100 * _TOO_COARSE:.0f} % in {wording.some_of(coarse)}"
        cure = "Cure the warnings above, or raise the benchmark's `max_rounds` or `repeat`."
        yield Check("noise", "warning", found, cure)
    elif known:
        yield Check("noise", "ok", f"measured for {wording.counted(len(known), 'benchmark')}")
    elif not broken:
        cure = "Raise --budget, or choose a quick benchmark with --bench."
        yield Check("noise", "warning", "too few pairs to tell", cure)
