"""Makes Arrow's arrays from buffers. `np.from_dlpack` is the way back.

`pyarrow.array` and `to_numpy` would import pandas, which takes as long as reading months of rounds.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any


@cache
def arrow() -> Any:
    """Returns pyarrow. Commands that read no table start without it."""
    import pyarrow

    # Arrow's own allocator keeps what is freed, which is a third more memory on a large store.
    pyarrow.set_memory_pool(pyarrow.system_memory_pool())
    return pyarrow


def numbers(values: NDArray[Any]) -> Array:
    pa = arrow()
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def lists(each: Sequence[Any], values_of: Callable[[Any], Iterable[float]] = iter) -> Array:
    values = np.fromiter(chain.from_iterable(map(values_of, each)), np.float64)
    return arrow().ListArray.from_arrays(_offsets(each), numbers(values))


def dictionary(
    keys: Iterable[Hashable], encode: Callable[..., bytes] = msgspec.json.encode
) -> Array:
    pa, known = arrow(), dict[Hashable, int]()
    codes = np.array([known.setdefault(key, len(known)) for key in keys], np.int32)
    entries = [*map(encode, known)]
    buffers = [*_offsets(entries).buffers(), pa.py_buffer(b"".join(entries))]
    texts = pa.Array.from_buffers(pa.binary(), len(entries), buffers)
    return pa.DictionaryArray.from_arrays(numbers(codes), texts)


def _offsets(each: Sequence[Collection[Any]]) -> Array:
    return numbers(np.cumsum([0, *map(len, each)], dtype=np.int32))
