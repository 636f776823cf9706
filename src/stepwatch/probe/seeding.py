"""Give revisions the same draws from `random` while the suite is imported.

A suite that builds an unseeded input would otherwise hand each revision another problem.
"""

from __future__ import annotations

import random
from typing import Any


class Seeding:
    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._reseed = random.seed
        self._by_the_suite = False
        self._state: Any = None

    def __enter__(self) -> None:
        def seed(*arguments: Any, **named: Any) -> None:
            self._by_the_suite = True
            self._reseed(*arguments, **named)

        self._reseed(self._seed)
        random.seed = seed

    def __exit__(self, *_: object) -> None:
        random.seed = self._reseed
        self._state = random.getstate()

    def resume(self) -> None:
        """Restore the state of `random` that a plain process would have. A fork reseeds it."""
        if self._by_the_suite:
            random.setstate(self._state)
        else:
            self._reseed()
