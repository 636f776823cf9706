"""The sizes that a bisection of growth measures in each turn, read as one value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.model.culprits import Trial
from stepwatch.model.records import VALUE, Round, Row
from stepwatch.stats.bisection.observations import Link, Observation
from stepwatch.stats.growth.exponents import is_usable, slope_weights
from stepwatch.stats.growth.growth_change import Sides, common_sides
from stepwatch.stats.robust import Values, row_medians


@dataclass(frozen=True)
class SizeSweep:
    rows: Mapping[float, Row]
    """By size, the smallest first."""

    def observations(
        self, largest: Sequence[Trial], smaller: Sequence[Trial], guide: str
    ) -> list[Observation]:
        """One observation per turn, with 2**exponent of the value and of the counter `guide`."""
        taken = {
            (round.turn, at, round.row): round
            for trial in (*largest, *smaller)
            for at, round in trial.rounds.items()
        }
        observations = []
        for trial in largest:
            rounds = {
                at: [taken[round.turn, at, row] for row in self.rows.values()]
                for at, round in trial.rounds.items()
            }
            values = {at: self._factor(each, VALUE) for at, each in rounds.items()}
            counts = {at: f for at, each in rounds.items() if (f := self._factor(each, guide))}
            load = next(iter(trial.rounds.values())).load
            observations.append(Observation(trial.purpose, values, counts, load))
        return observations

    def sides(self, trials: Sequence[Trial], link: Link) -> Sides | None:
        """The usual values at both ends of a link, from the trials that compared them."""
        before, after = (np.array(list(self._medians(trials, at))) for at in link)
        return common_sides(np.array(list(self.rows)), before, after)

    def _medians(self, trials: Sequence[Trial], at: int) -> Iterator[float]:
        for row in self.rows.values():
            rounds = [trial.rounds[at] for trial in trials if trial.rounds[at].row == row]
            yield row_medians(_values(rounds, VALUE)[None])[0] if rounds else np.nan

    def _factor(self, rounds: Sequence[Round], metric: str) -> float | None:
        values = _values(rounds, metric)
        if not is_usable(values).all():
            return None
        return float(2 ** (slope_weights(np.array(list(self.rows))) @ np.log(values)))


def _values(rounds: Sequence[Round], metric: str) -> Values:
    return np.array([round.metric(metric) for round in rounds], np.float64)
