"""Keep a line's fits in the user's cache, so that commands on an unchanged store fit it once."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.levels.fitting import RowFit
from stepwatch.analysis.timeline import Line
from stepwatch.model.records import digest
from stepwatch.store.logs.cache import checksum_of_code
from stepwatch.store.series import Table

WORTH_KEEPING = 20_000
"""Values on a line. Fewer are fitted in a moment."""


class KeptFits:
    """An entry counts only for the same files, order of revisions, thresholds and code."""

    def __init__(self, table: Table, line: Line, rows: Sequence[RowHistory]) -> None:
        is_worth_it = table.stamp and sum(len(row.positions) for row in rows) >= WORTH_KEEPING
        self._cache, ids = table.cache if is_worth_it else None, [x.id for x in line.revisions]
        self._name = f"{digest((line.setting, ids[line.own_from :][:1]))}.fits"
        tracks = [[(x.series.row, x.threshold) for x in row.tracks] for row in rows]
        code = checksum_of_code("analysis", "stats", "verdicts") if self._cache else None
        self._stamp = digest((table.stamp, line.setting, ids, line.own_from, tracks, code))

    def read(self) -> list[RowFit] | None:
        content = self._cache and self._cache.read_entry(self._name, self._stamp)
        if not content:
            return None
        return msgspec.msgpack.decode(content, type=list[RowFit], dec_hook=_as_array)

    def write(self, fits: Sequence[RowFit]) -> None:
        if self._cache:
            content = msgspec.msgpack.encode(fits, enc_hook=_from_numpy)
            self._cache.write_entry(self._name, self._stamp, content)


def _from_numpy(value: Any) -> Any:
    return (value.dtype.str, value.shape, value.tobytes()) if value.ndim else value.item()


def _as_array(_: type, parts: tuple[str, list[int], bytes]) -> Any:
    kind, shape, content = parts
    return np.frombuffer(content, kind).reshape(shape)
