"""Whose fault a failure is. It is a revision's only if its partner worked at the time."""

import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from stepwatch.analysis.detect.track import Track
from stepwatch.model.records import Failure, Round
from stepwatch.sources.infrastructure_errors import may_be_the_machines
from stepwatch.store.history import History
from stepwatch.store.series import Series


class Blame(NamedTuple):
    failure: Failure
    by_packages: bool = False
    """Whether the partner failed too, with other packages than it had worked with."""


class Partners:
    """Tells whose fault the failures of one row are."""

    def __init__(self, history: History, versions: Sequence[Track]) -> None:
        self._history, self._versions = history, [track.series for track in versions]
        self._setting = versions[0].line.setting

    def blame(self, series: Series, revision: str, worked: Series, partner: str) -> Blame | None:
        """Why a revision fails, beside a partner that has a value. None if it is the machine."""
        failed = [each for each in series.rounds(revision) if each.failure and each.launch != "asv"]
        if not failed:
            return Blame(series.failure(revision))
        last_of_each_batch = {self._batch(each.started): each for each in failed}
        found = (self._of_round(each, worked, partner) for each in last_of_each_batch.values())
        # The latest, and one that a partner has borne out before any other.
        return max(
            reversed([*filter(None, found)]), key=lambda each: not each.by_packages, default=None
        )

    def has_worked_since(self, series: Series, revision: str) -> bool:
        """Whether the row has worked in a later batch: at any revision, if only as an anchor."""
        if not series.logged:
            return False
        failed = series.rounds(revision)[-1].started
        return self._batch(series.logged.last_worked()) > self._batch(failed)

    def _of_round(self, round: Round, worked: Series, partner: str) -> Blame | None:
        assert round.failure
        beside = [
            sign
            for sign in self._signs(round, partner)
            if (round.turn and sign.turn == round.turn)
            or self._batch(sign.started) == self._batch(round.started)
        ]
        suspect = may_be_the_machines(round.failure)
        if not beside:
            return None if suspect else Blame(round.failure)
        sign = min(beside, key=lambda x: (x.turn != round.turn, abs(x.started - round.started)))
        if not sign.failure:
            return Blame(round.failure)
        locks = {each.lock for each in worked.rounds(partner) if each.samples}
        has_new_packages = bool(sign.lock and any(locks)) and sign.lock not in locks
        is_runners = suspect or round.failure.cause in ("timeout", "memory")
        return Blame(round.failure, True) if has_new_packages and not is_runners else None

    def _signs(self, round: Round, partner: str) -> Iterator[Round]:
        """Yield how the partner fared: its attempts if a build or import failed, or its rounds."""
        if round.launch is None:
            for each in self._history.attempts.get(self._setting, {}).get(partner, ()):
                where = partner, each.env, round.row, each.started
                yield Round(*where, lock=each.lock, failure=each.failure_of(round.row.benchmark))
        else:
            for series in self._versions:
                yield from (each for each in series.rounds(partner) if each.skipped is None)

    def _batch(self, moment: int) -> int:
        return bisect.bisect_right(self._beginnings, moment)

    @cached_property
    def _beginnings(self) -> list[int]:
        batches = self._history.batches
        return sorted(each.started for each in batches if each.machine == self._setting.machine)
