"""Keep what rows use in the logs, in a small share of their size."""

import lzma
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from stepwatch.model.footprints import Footprint
from stepwatch.model.masked import masked_record
from stepwatch.model.records import Row
from stepwatch.store.history import History, Setting
from stepwatch.store.limits import LARGEST_FILE
from stepwatch.store.log import Entry, PackedFootprints, now
from stepwatch.store.recorder import Recorder

_LOGS_PER_FOOTPRINTS = 12
_LEAST_BYTES_OF_A_CELL = 500
"""What the rounds of one row at one revision take in a log."""


def keep_footprints(recorder: Recorder, env: str, footprints: Mapping[Row, Footprint]) -> None:
    """Store them if a row has none yet, or once the logs have grown by many times their size."""
    setting = recorder.setting(env)
    known = recorder.store.history.footprints.get(setting, {})
    if all(row.label in known for row in footprints):
        entries = {known[row.label] for row in footprints}
        since = min((each.taken for each in entries), default=now())
        coverage = recorder.store.logs.coverage.get(setting, {}).values()
        grown = _LEAST_BYTES_OF_A_CELL * sum(len(x.own) for x in coverage if x.began > since)
        if grown <= _LOGS_PER_FOOTPRINTS * sum(len(msgspec.json.encode(x)) for x in entries):
            return
    # Rows share most of their functions, which compression turns to account.
    packed = lzma.compress(msgspec.json.encode(masked_record([*footprints.values()])), preset=4)
    recorder.record(Entry(footprints=PackedFootprints(env, now(), tuple(footprints), packed)))


def stored_footprints(history: History, setting: Setting) -> dict[str, Footprint]:
    """Return each row's latest, by its label. A row whose entry is damaged has none."""
    found: dict[str, Footprint] = {}
    for entry in sorted({*history.footprints.get(setting, {}).values()}, key=lambda x: x.taken):
        with suppress(lzma.LZMAError, ValueError):
            content = lzma.LZMADecompressor().decompress(entry.packed, LARGEST_FILE)
            footprints = msgspec.json.decode(content, type=list[Footprint])
            found |= zip((row.label for row in entry.rows), footprints, strict=True)
    return found
