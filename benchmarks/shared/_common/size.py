"""How large the work is. Whatever depends on it belongs in `params`, so that sizes never mix."""

import os

_SIZES = ("smallest", "small", "full")

SIZE = os.environ.get("BENCH_SIZE") or "small"
if SIZE not in _SIZES:
    raise ValueError(f"BENCH_SIZE is {SIZE!r}. Set it to one of: {', '.join(_SIZES)}.")


def by_size(smallest, small, full):
    return (smallest, small, full)[_SIZES.index(SIZE)]
