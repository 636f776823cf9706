"""Profile one row on both sides, for `compare` and `bisect`."""

import logging
import re
import time
from pathlib import Path

from msgspec.structs import replace

from stepwatch.analysis.profiles.explaining import explain
from stepwatch.measure.opening import Subject
from stepwatch.measure.processes import Message
from stepwatch.measure.replies import clean
from stepwatch.measure.sampler import Sampler
from stepwatch.model.culprits import Explanation
from stepwatch.model.records import Row, digest

log = logging.getLogger(__name__)

_MOST_PROFILES = 3
_SECONDS_FOR_REPEATS = 4


def explain_row(
    sampler: Sampler, sides: tuple[Subject, Subject], row: Row, costlier_after: bool, folder: Path
) -> Explanation:
    """Profile a row on both sides. If that fails, warn and return an empty explanation."""
    log.info("Profiling %s and %s", *(side.revision.label for side in sides))
    folder.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w.]+", "_", row.label)[:80].strip("_.")
    stem += "-" + digest((row, sampler.env, [side.key for side in sides]))[:8]
    files = [folder.resolve() / f"{stem}-{side}.prof" for side in ("before", "after")]
    replies: tuple[list[Message], list[Message]] = ([], [])
    start = time.monotonic()
    for _ in range(_MOST_PROFILES):
        both = sampler.profile(row, dict(zip(files, sides, strict=True)))
        for side, reply, taken in zip(sides, both, replies, strict=True):
            if "functions" not in reply:
                reason = reply.get("failure", {}).get("message") or reply.get("skipped", "")
                log.warning("%s cannot be profiled: %s", side.revision.label, clean(reason))
                return Explanation()
            taken.append(reply)
        if time.monotonic() - start > _SECONDS_FOR_REPEATS:
            break
    return replace(explain(*replies, costlier_after), profiles=tuple(map(str, files)))
