"""`stepwatch slurm`: run the shards of a command on a cluster that shares this folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stepwatch.config.project import Project
from stepwatch.errors import ExitStatus
from stepwatch.fleet.merging import merge_into
from stepwatch.fleet.shards import parse_shard
from stepwatch.fleet.slurm import Cluster, JobResult, Resources
from stepwatch.sources.cache import hide_from_git
from stepwatch.store.store import Store


@dataclass(frozen=True)
class Submitted:
    shards: list[JobResult]
    final: JobResult | None
    """The unsharded job that ends a night."""

    @property
    def status(self) -> int:
        """A night goes on without a shard, as it does after a merge."""
        deciding = [self.final] if self.final else self.shards
        return max(ExitStatus.CANNOT_MEASURE if r.status is None else r.status for r in deciding)


def slurm(
    root: Project,
    projects: Iterable[Project],
    command: Sequence[str],
    count: int,
    resources: Resources,
) -> Submitted:
    name, *arguments = command
    shards = [parse_shard(f"{index + 1}/{count}") for index in range(count)]
    cluster = Cluster(root.cache_dir / "slurm", resources)
    hide_from_git(root.cache_dir)
    results = cluster.run({f"Shard {s}": [name, "--shard", str(s), *arguments] for s in shards})
    # Nodes may not see each other's locks, so asv's files are derived once more.
    for project in projects:
        if project.results_dir.is_dir():
            merge_into(Store(project.results_dir), ())
    final = cluster.run({"The final job": list(command)})[0] if name == "nightly" else None
    return Submitted(results, final)
