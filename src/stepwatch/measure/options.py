"""What the caller asks of a batch: which rows, and how often."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, TypeAdapter

from stepwatch.errors import NoMatchError, UsageError
from stepwatch.model.records import Benchmark, Row
from stepwatch.stats.stopping import PairLimits

_ATTRIBUTES: dict[str, Any] = {
    "rounds": PositiveInt,
    "max_rounds": NonNegativeInt,
    "repeat": NonNegativeInt | tuple[int, int, float],
    "number": NonNegativeInt,
    "min_run_count": int,
    "sample_time": float,
    "warmup_time": float,
    "timeout": PositiveFloat,
    "share_core": bool,
}
_ROW_OF_A_WHOLE_RUN = re.compile("time_(work|imports|rest|command)")
_RUNS_FOR_A_VERDICT = 40
_LEAST_PATIENCE, _PATIENCE_FOR_STEPS_ALONE = 5.0, 15.0


@dataclass(frozen=True)
class Options:
    patterns: tuple[re.Pattern[str], ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    """They go before the benchmarks' own."""
    again: bool = False
    extra_seconds: float = math.inf
    """How long each environment may spend on verdicts that are in doubt."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    follow_lock: bool = False
    """Measure again what was measured with other packages than it would get today."""
    owns: Callable[[str, Benchmark, Row], bool] | None = None
    """Given an environment's name: whether a row is this shard's to measure."""
    only_at: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The labels of the rows to measure at some revisions. Other revisions get all."""
    row: Row | None = None
    """Only this one, in whichever version of its benchmark. It goes before `patterns`."""
    whole_seconds: float = math.inf
    """The budget that a training script's whole runs would have to fit."""

    @classmethod
    def parse(
        cls,
        bench: Sequence[str],
        attributes: Sequence[str] = (),
        again: bool = False,
        extra_seconds: float | None = None,
        share_core: bool = True,
    ) -> Self:
        attributes = [*attributes, *["share_core=false"] * (not share_core)]
        limit = math.inf if extra_seconds is None else extra_seconds
        return cls(tuple(map(_pattern, bench)), dict(map(_attribute, attributes)), again, limit)

    @property
    def patience(self) -> float:
        """The seconds that a script may train for, and still be run whole."""
        asked = [self.row.benchmark] if self.row else [each.pattern for each in self.patterns]
        if any(map(_ROW_OF_A_WHOLE_RUN.search, asked)):
            return math.inf
        if asked and all("time_step" in each for each in asked) and math.isinf(self.whole_seconds):
            return _PATIENCE_FOR_STEPS_ALONE
        return max(self.whole_seconds / _RUNS_FOR_A_VERDICT, _LEAST_PATIENCE)

    def or_patterns(self, bench: Sequence[str]) -> Self:
        return replace(self, patterns=self.patterns or tuple(map(_pattern, bench)))

    def selects(self, row: Row) -> bool:
        if self.row:
            return row.label == self.row.label
        return not self.patterns or any(pattern.search(row.label) for pattern in self.patterns)

    def rows_of(self, benchmarks: Iterable[Benchmark]) -> list[Row]:
        return [row for benchmark in benchmarks for row in benchmark.rows() if self.selects(row)]

    def no_match(self, names: Sequence[str]) -> UsageError:
        if not names:
            return UsageError(
                "The suite has no benchmark. Check `benchmark_dir`. "
                "A pytest test must use the `benchmark` fixture or marker."
            )
        if self.row:
            return NoMatchError(
                f"The suite no longer has {self.row.label}. Name another with --bench."
            )
        patterns = [pattern.pattern for pattern in self.patterns]
        nearest = difflib.get_close_matches(" ".join(patterns), names, n=8, cutoff=0)
        return NoMatchError(
            f"--bench {' or '.join(map(repr, patterns))} matches no benchmark. "
            f"Match one of: {', '.join(nearest)}{', ...' if len(names) > len(nearest) else ''}"
        )

    def rounds(self, benchmark: Benchmark) -> int:
        # Only a second value can tell an exact result from a noisy one.
        fewest = 1 if benchmark.type in ("time", "peakmemory") else 2
        if benchmark.type not in ("time", "track"):
            return max(fewest, benchmark.rounds)
        return max(fewest, int(self.attributes.get("rounds", benchmark.rounds)))

    def shares_core(self, benchmark: Benchmark) -> bool:
        """A benchmark that refuses is not overruled."""
        return benchmark.share_core and self.attributes.get("share_core", True)

    def pairs(self) -> PairLimits:
        """For commands that sample until they know, and so ask no benchmark how often."""
        fewest = self.attributes.get("rounds", 1)
        return PairLimits(fewest, max(fewest, self.attributes.get("max_rounds", math.inf)))

    def max_rounds(self, benchmark: Benchmark) -> int | None:
        limit: int | None = self.attributes.get("max_rounds", benchmark.max_rounds)
        return limit


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise UsageError(
            f"--bench {text!r} is no regular expression: {error}. Escape brackets with a backslash."
        ) from None


def _attribute(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if name not in _ATTRIBUTES:
        known = difflib.get_close_matches(name, _ATTRIBUTES, n=1) or _ATTRIBUTES
        raise UsageError(f"--attribute cannot set {name!r}. Use {' or '.join(known)}.")
    try:
        return name, TypeAdapter(_ATTRIBUTES[name]).validate_json(value)
    except ValueError:
        example = "false" if _ATTRIBUTES[name] is bool else 3
        raise UsageError(
            f"--attribute {text!r} has no usable value. Write {name}={example}, say."
        ) from None
