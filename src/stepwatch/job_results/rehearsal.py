"""What a run would do in one environment."""

from dataclasses import dataclass, field

from stepwatch.model.records import Revision


@dataclass
class Rehearsal:
    env: str
    revisions: list[Revision] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
