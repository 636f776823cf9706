"""An explanation in plain words."""

from collections.abc import Iterator

from rich.text import Text

from stepwatch.model.culprits import Explanation, Suspect
from stepwatch.report import wording
from stepwatch.report.formats.terminal import line

_CALLERS_SHOWN = 5


def sentence(suspect: Suspect, by: str) -> str:
    """Describe a suspect in one line. `by` names what made the edits, such as "this commit"."""
    name = suspect.function + (f" ({suspect.file})" if suspect.file else "")
    if suspect.calls_before != suspect.calls_after:
        cost = f"{suspect.calls_before:,} → {suspect.calls_after:,} calls"
    else:
        more = "more" if suspect.seconds > 0 else "less"
        seconds = wording.quantity(abs(suspect.seconds), "seconds")
        cost = f"{seconds} {more} in the same {wording.counted(suspect.calls_after, 'call')}"
    parts = [f"{name}: {cost}" + (f", {suspect.edit} by {by}" if suspect.edit else "")]
    edited = next((frame for frame in suspect.callers if frame.edit), None)
    if caller := (None if suspect.edit else edited) or next(iter(suspect.callers), None):
        parts.append(f"from {caller.function}")
        parts += [f"which {by} {caller.edit}"] if caller.edit else []
    return ", ".join(parts)


def details(explanation: Explanation, by: str) -> Iterator[tuple[str, bool]]:
    """Lines of text, each with whether it is a main one. A piece of the diff is shown once."""
    shown = set()
    for suspect in explanation.suspects:
        yield sentence(suspect, by), True
        if len(suspect.callers) > 1:
            names = [frame.function for frame in suspect.callers[:_CALLERS_SHOWN]]
            more = ["..."] if suspect.callers[_CALLERS_SHOWN:] else []
            yield "  " + " ← ".join([suspect.function, *names, *more]), False
        for hunk in (each for each in suspect.diff if each not in shown):
            shown.add(hunk)
            yield f"  {hunk.file}:{hunk.line}", False
            yield from ((f"    {text}", False) for text in hunk.lines)
    if explanation.profiles and not explanation.suspects:
        yield "No function stands out in the profiles.", True


def explanation_lines(explanation: Explanation, by: str, indent: str) -> Iterator[Text]:
    for text, main in details(explanation, by):
        yield line(indent + text, "" if main else "dim")
    for side, path in zip(("before", "after"), explanation.profiles, strict=False):
        yield line(f"{indent}Profile {side}: {path}", "dim")
