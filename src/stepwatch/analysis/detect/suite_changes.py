"""What the logs say of how two points of a series were measured."""

from stepwatch.analysis.detect.track import Track
from stepwatch.store.history import History
from stepwatch.store.in_force import attempt_behind


def method_differs(track: Track, before: int, after: int) -> bool:
    """Slices read lower than whole turns on a busy runner, and a fork unlike a fresh process."""

    def method(index: int) -> tuple[str | None, bool]:
        rounds = track.standing(index)
        return rounds[-1].launch if rounds else "asv", any(r.method == "slices" for r in rounds)

    return method(before) != method(after)


def inputs_differ(track: Track, history: History, before: int, after: int) -> bool:
    """Whether the suite's files or settings differ, as when a helper was edited."""
    rounds = (r for index in (before, after) for r in track.standing(index)[-1:])
    setting = track.series.setting
    attempts = (attempt_behind(history, setting, r.revision, r.started) for r in rounds)
    return len({attempt.inputs for attempt in attempts if attempt}) > 1
