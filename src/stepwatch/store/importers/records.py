"""What a file holds, in the same shape whichever tool wrote it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, TypeVar

import msgspec

from stepwatch.model.records import Environment, Moment, Revision, Round, Row, digest

Format = Literal["pytest-benchmark", "pytest-codspeed", "github-action-benchmark", "csv"]

NO_COMMIT = "names no commit. Say which one it measured, with --commit HASH"

_T = TypeVar("_T")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Definition(NamedTuple):
    """What a file says of a benchmark."""

    name: str
    version: str
    unit: str
    param_names: tuple[str, ...] = ()
    higher_is_better: bool | None = False
    """None where the file does not say."""
    size_param: str | None = None

    @classmethod
    def unversioned(
        cls, name: str, unit: str, param_names: tuple[str, ...], higher_is_better: bool = False
    ) -> "Definition":
        """Its version stands for its meaning, so values that cannot be compared never are."""
        version = digest((unit, param_names, higher_is_better))
        return cls(name, version, unit, param_names, higher_is_better)


class Value(NamedTuple):
    """One row at one revision."""

    definition: Definition
    params: tuple[str, ...]
    revision: str
    env: str
    measured: int
    samples: tuple[float, ...]
    counters: dict[str, float]

    @property
    def row(self) -> Row:
        return Row(self.definition.name, self.definition.version, self.params)

    def as_round(self) -> Round:
        """Launched as stock asv's are, which no verdict takes for a partner."""
        place = self.revision, self.env, self.row, self.measured
        return Round(*place, "asv", samples=self.samples, counters=self.counters)


class Run(NamedTuple):
    """The values that one machine took in one go. It becomes a batch."""

    machine: str
    fingerprint: dict[str, str]
    values: list[Value]


@dataclass
class FileHistory:
    format: Format
    project: str = ""
    revisions: dict[str, Revision] = field(default_factory=dict)
    """Those that share a date are in their order."""
    environments: dict[str, Environment] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def began(self) -> int:
        return min((value.measured for run in self.runs for value in run.values), default=0)


def decoded_as(shape: type[_T], document: object, tool: str) -> _T:
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise ValueError(
            f"it looks like {tool}'s JSON, but is not as that writes it: {error}"
        ) from None


def moment_of(text: str) -> int:
    """From ISO 8601. A time without a zone is in UTC."""
    try:
        time = datetime.fromisoformat(text)
        since = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
        milliseconds: int = msgspec.convert(since // timedelta(milliseconds=1), Moment)
    except ValueError:
        raise ValueError(f"{text[:60]!r} is no time of the form 2024-01-31 17:30:00") from None
    return milliseconds
