"""Run `async def` benchmarks to their end. asv_runner would time the making of a coroutine."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any


def awaited(function: Any) -> Any:
    if function is None or not any(
        map(inspect.iscoroutinefunction, (function, inspect.unwrap(function)))
    ):
        return function

    @functools.wraps(function)
    def run(*arguments: Any, **named: Any) -> Any:
        result = function(*arguments, **named)
        # A decorator may have run it already.
        return (
            _loop(os.getpid()).run_until_complete(result) if inspect.isawaitable(result) else result
        )

    return run


@functools.lru_cache(maxsize=None)
def _loop(process: int) -> Any:
    """One for each process, so that what `setup` makes belongs to the loop that is timed."""
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop
