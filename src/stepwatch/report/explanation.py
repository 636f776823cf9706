"""An explanation in plain words."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from rich.text import Text

from stepwatch.model.culprits import Explanation, Frame, Hunk, Inner, Suspect
from stepwatch.report import wording
from stepwatch.report.formats.terminal import line

_CALLERS_SHOWN = 5
_MOST_LINES = 14
_REMARKS = (3, 1)
"""How many the first suspects get."""
_FEWEST_OF_A_HUNK = 3
_WORTH_A_WORD = 0.1
_LANES = {"calling": "", "thread": " in another thread", "process": " in a child process"}


def cost_in_words(suspect: Suspect) -> str:
    if suspect.may_keep:
        return "allocates no more, but may decide what is kept"
    if suspect.only_edited:
        return "no cost falls in it, but little else was edited"
    if suspect.bytes_before is not None and suspect.bytes_after is not None:
        return f"{wording.from_to(suspect.bytes_before, suspect.bytes_after, 'bytes')} at the peak"
    more = "more" if suspect.seconds > 0 else "less"
    amount = f"{wording.quantity(abs(suspect.seconds), 'seconds')} {more}"
    waiting = wording.quantity(abs(suspect.waiting), "seconds")
    share = "all" if suspect.waiting == suspect.seconds else waiting
    return amount + _LANES[suspect.runs_in] + f", {share} of it waiting" * bool(suspect.waiting)


def calls_in_words(suspect: Suspect) -> str:
    """Empty if it was not counted."""
    if suspect.modules:
        return wording.counted(len(suspect.modules), "module")
    if suspect.calls_before != suspect.calls_after:
        return f"{suspect.calls_before:,} → {suspect.calls_after:,} calls"
    return f"the same {wording.counted(suspect.calls_after, 'call')}" * bool(suspect.calls_after)


def place_of(suspect: Suspect) -> str:
    in_bytes = suspect.bytes_after is not None
    return suspect.file + (f":{suspect.line}" if in_bytes and suspect.line else "")


def sentence(suspect: Suspect, by: str) -> str:
    """Describe a suspect in one line. `by` names what made the edits, such as "this commit"."""
    place = place_of(suspect)
    parts = [calls_in_words(suspect), f"{suspect.edit} by {by}" * bool(suspect.edit)]
    edited = next((frame for frame in suspect.callers if frame.edit), None)
    nearest = next(iter(suspect.callers), None)
    if caller := nearest if suspect.edit or suspect.modules else edited or nearest:
        parts.append(f"from {_place(caller) if suspect.modules else caller.function}")
        parts.append(f"which {by} {caller.edit}" * bool(caller.edit))
    name = suspect.function + (f" ({place})" if place else "")
    return f"{name}: " + "; ".join(
        filter(None, [", ".join(filter(None, parts)), cost_in_words(suspect)])
    )


def remarks(suspect: Suspect) -> Iterator[str]:
    """What else is known of a suspect, the most telling first."""
    if suspect.modules:
        packages = Counter(module.partition(".")[0] for module in suspect.modules)
        names = (
            [name for name, _ in packages.most_common()] if len(packages) > 1 else suspect.modules
        )
        importer = next((f"`{each.code}`" for each in suspect.callers[:1] if each.code), "It")
        yield f"{importer} brings in {wording.some_of(names)}"
    if suspect.bytes_after is not None and suspect.code:
        kept = ", and no longer freed" if suspect.part > 0 else ", and now freed"
        yield f"allocated by `{suspect.code}`" + kept * suspect.kept
    if suspect.inside:
        yield "mostly in " + " → ".join(map(_inner, suspect.inside))


def balance(explanation: Explanation) -> str:
    """How much of the whole the suspects account for. Empty if the whole is not known."""
    whole, rest, unit = explanation.whole, explanation.unexplained, explanation.unit
    if not whole or rest is None:
        return ""
    size = f"{wording.quantity(abs(whole), unit)} {'more' if whole > 0 else 'less'}"
    text = f"The row has {size}" if unit == "bytes" else f"A call takes {size}"
    if rest / whole >= _WORTH_A_WORD:
        return f"{text}, of which {wording.quantity(abs(rest), unit)} are unexplained."
    if rest / whole <= -_WORTH_A_WORD:
        return f"{text}: other bytes went, or these are not all resident."
    return f"{text}, which this accounts for."


def details(explanation: Explanation, by: str) -> Iterator[tuple[str, bool]]:
    """Lines of text, each with whether it is a main one. The diff gets the room that is left."""
    lines: list[tuple[str, bool]] = []
    for suspect, most in zip_longest(explanation.suspects, _REMARKS[: len(explanation.suspects)]):
        lines.append((sentence(suspect, by), True))
        lines += [(f"  {text}", False) for text in remarks(suspect)][: most or 0]
        if suspect is explanation.suspects[0] and len(suspect.callers) > 1:
            names = [frame.function for frame in suspect.callers[:_CALLERS_SHOWN]]
            more = ["..."] if suspect.callers[_CALLERS_SHOWN:] else []
            lines.append(("  " + " ← ".join([suspect.function, *names, *more]), False))
    if explanation.profiles and not explanation.suspects:
        lines.append(("No function stands out from the noise.", True))
    closing = [(text, False) for text in (balance(explanation), *explanation.unseen) if text]
    yield from lines
    room = _MOST_LINES - len(lines) - len(closing)
    for hunk, suspect in nearest_hunks(explanation).items():
        if room > _FEWEST_OF_A_HUNK:
            shown = _hunk_lines(hunk, suspect, room - 1)
            yield from ((text, False) for text in (f"{hunk.file}:{hunk.line}", *shown))
            room -= 1 + len(shown)
    yield from closing


def nearest_hunks(explanation: Explanation) -> dict[Hunk, Suspect]:
    """The edit that is closest to each suspect, once."""
    found: dict[Hunk, Suspect] = {}
    for suspect in (each for each in explanation.suspects if each.diff):
        found.setdefault(suspect.diff[0], suspect)
    return found


def explanation_lines(explanation: Explanation, by: str, indent: str) -> Iterator[Text]:
    for text, main in details(explanation, by):
        yield line(indent + text, "" if main else "dim")
    if explanation.profiles:
        stem = explanation.profiles[0].removesuffix("before.prof")
        kinds = "{prof,speedscope.json}" if explanation.stacks else "prof"
        yield line(f"{indent}Profiles: {stem}{{before,after}}.{kinds}", "dim")


def _hunk_lines(hunk: Hunk, suspect: Suspect, most: int) -> list[str]:
    """Up to the line that ran, if not all of them fit."""
    texts = [each for each in hunk.lines if each[1:].strip() and each != "..."]
    ran = {suspect.code, *(each.code for each in suspect.callers)}
    end = 1 + max((i for i, each in enumerate(texts) if each[1:].strip() in ran), default=0)
    texts = texts[max(end - most, 0) :][:most]
    code = textwrap.dedent("\n".join(each[1:] for each in texts)).split("\n")
    return [f"  {each[0]} {text}" for each, text in zip(texts, code, strict=False)]


def _place(frame: Frame) -> str:
    return f"{frame.file}:{frame.line}" if frame.line else frame.file


def _inner(inner: Inner) -> str:
    if inner.calls_before != inner.calls_after:
        return f"{inner.function} ({inner.calls_before:,} → {inner.calls_after:,} calls)"
    return inner.function + (f" ({inner.file})" if inner.file else "")
