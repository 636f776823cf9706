"""An explanation in plain words."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

from rich.text import Text

from stepwatch.model.culprits import (
    Culprit,
    Explanation,
    Frame,
    Hunk,
    Inner,
    Lines,
    Suspect,
    Undoing,
)
from stepwatch.report import wording
from stepwatch.report.formats.terminal import line

_CALLERS_SHOWN = 5
_MOST_LINES_OF_CODE = 28
_REMARKS = (3, 1)
"""How many the first suspects get."""
_WORTH_A_WORD = 0.1
_GUESS = "The lines below are a guess."
_ALIKE = 0.5
_LANES = {"calling": "", "thread": " in another thread", "process": " in a child process"}


def cost_in_words(suspect: Suspect) -> str:
    if suspect.setback:
        return f"{'no longer a' if suspect.gone else 'a new'} {suspect.setback}"
    if suspect.may_keep:
        return "allocates no more, but may decide what is kept"
    if suspect.only_edited:
        return "no cost falls in it, but little else was edited"
    if suspect.bytes_before is not None and suspect.bytes_after is not None:
        return f"{wording.from_to(suspect.bytes_before, suspect.bytes_after, 'bytes')} at the peak"
    waiting = wording.quantity(abs(suspect.waiting), "seconds")
    share = "all" if suspect.waiting == suspect.seconds else waiting
    where = _LANES[suspect.runs_in]
    return _amount(suspect) + where + f", {share} of it waiting" * bool(suspect.waiting)


def _amount(suspect: Suspect) -> str:
    unit = "seconds" if suspect.bytes_after is None else "bytes"
    return f"{wording.quantity(abs(suspect.part), unit)} {'more' if suspect.part > 0 else 'less'}"


def calls_in_words(suspect: Suspect) -> str:
    """Empty if it was not counted."""
    if suspect.modules:
        return wording.counted(len(suspect.modules), "module")
    if suspect.calls_before != suspect.calls_after:
        return f"{suspect.calls_before:,} → {suspect.calls_after:,} calls"
    return f"the same {wording.counted(suspect.calls_after, 'call')}" * bool(suspect.calls_after)


def place_of(suspect: Suspect) -> str:
    is_one_line = suspect.bytes_after is not None or suspect.setback
    return suspect.file + (f":{suspect.line}" if is_one_line and suspect.line else "")


def reason_in_words(suspect: Suspect) -> str:
    return "this guard failed: " * (suspect.setback == "recompile") + suspect.reason


def sentence(suspect: Suspect, by: str) -> str:
    """Describe a suspect in one line. `by` names what made the edits, such as "this commit"."""
    place = place_of(suspect)
    if suspect.setback:
        return f"{suspect.function} ({place}): {cost_in_words(suspect)}; {reason_in_words(suspect)}"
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
    if suspect.setback:
        yield from [f"at `{suspect.code}`"] * bool(suspect.code)
        yield from [f"{_amount(suspect)} in torch.compile's own code"] * bool(suspect.part)
        return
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
    elif suspect.code and not suspect.modules:
        yield f"most at line {suspect.line}: `{suspect.code}`"
    if suspect.inside:
        yield "mostly in " + " → ".join(map(_inner, suspect.inside))


def balance(explanation: Explanation) -> str:
    """How much of the whole the suspects account for. Empty if the whole is not known."""
    whole, rest, unit = explanation.whole, explanation.unexplained, explanation.unit
    if not whole or rest is None:
        return ""
    size = f"{wording.quantity(abs(whole), unit)} {'more' if whole > 0 else 'less'}"
    calls = {0: "A call takes", 1: "A step takes"}.get(explanation.steps)
    calls = calls or f"Calls and times are those of {explanation.steps:,} steps. They take"
    text = f"The row has {size}" if unit == "bytes" else f"{calls} {size}"
    if rest / whole >= _WORTH_A_WORD:
        return f"{text}, of which {wording.quantity(abs(rest), unit)} are unexplained."
    if rest / whole <= -_WORTH_A_WORD:
        return f"{text}: other bytes went, or these are not all resident."
    return f"{text}, which this accounts for."


def rank_in_words(explanation: Explanation) -> str:
    """Say which rank of a distributed script changed. Empty for all other rows."""
    if len(explanation.ranks) < 2:
        return ""
    first, second, *_ = explanation.ranks
    work = f"own work in a step went {wording.from_to(first.before, first.after, 'seconds')}"
    if (second.after - second.before) / (first.after - first.before or 1) > _ALIKE:
        return f"More than one rank has changed. This is rank {first.rank}, whose {work}."
    return f"The change is in rank {first.rank}, which the others wait for: its {work}."


def author_of(culprit: Culprit) -> str:
    """Return what a sentence calls the maker of the edits that an explanation is about."""
    step = culprit.upstream[0] if culprit.upstream else culprit
    if step.packages:
        return "the new packages"
    if len(step.candidates) > 1:
        return "this step"
    return "this release" if step.after.package else "this commit"


def hunks_of(explanation: Explanation) -> list[Hunk]:
    """Return the lines to show. A stored explanation may have some that were never measured."""
    if explanation.lines:
        return [*explanation.lines.hunks]
    return [*dict.fromkeys(each.diff[0] for each in explanation.suspects if each.diff)]


def hunks_in_words(explanation: Explanation) -> str:
    """Say what measuring has shown about the lines. Empty if there are none."""
    if not (lines := explanation.lines):
        return "These lines were not measured, and are a guess." * bool(hunks_of(explanation))
    if lines.total == 1:
        return "It has just this one hunk."
    of_all, share = f"{lines.count:,} of {lines.total:,} hunks", _share_in_words(lines)
    if lines.outcome == "proven" and lines.count == lines.total:
        return f"It has these {lines.total} hunks, and no part of them was shown to hold the cost."
    if lines.outcome == "proven":
        return (
            f"This {of_all} causes {share}."
            if lines.count == 1
            else f"These {of_all} cause {share}."
        )
    left = f"all {lines.total:,} hunks" if lines.count == lines.total else f"{of_all} for {share}"
    if lines.outcome == "inseparable":
        return f"No part of its {lines.total:,} hunks ran by itself. {_GUESS}"
    if lines.outcome == "spread":
        return f"No small part was found to hold the cost: it takes {left}. {_GUESS}"
    return f"Time ran out, and it still takes {left}. {_GUESS}"


def _share_in_words(lines: Lines) -> str:
    percent = round(100 * lines.share)
    return "all of it" if percent >= 100 else f"{percent} % of it"


def undoing_in_words(explanation: Explanation) -> str:
    """Empty unless undoing the lines was tried."""
    undoing = explanation.lines.undoing if explanation.lines else None
    if not (undoing and explanation.lines) or undoing.outcome == "unmeasured":
        return ""
    opening = f"Undoing {'it' if explanation.lines.count == 1 else 'them'} at {undoing.at}"
    if undoing.outcome == "conflict":
        return f"{opening} was not tried, since that code has been edited again."
    if undoing.outcome == "fails":
        return f"{opening} makes the benchmark fail: {undoing.failure}"
    return f"{opening} makes {_effect_in_words(undoing)}."


def _effect_in_words(undoing: Undoing) -> str:
    ratio = undoing.ratio
    if undoing.outcome == "level":
        return "no clear difference"
    if not (ratio and 1e-9 < ratio < 1e9):
        return "a clear difference"
    less, more = ("faster", "slower") if undoing.timed else ("lower", "higher")
    subject = "the benchmark" if undoing.timed else "the value"
    return f"{subject} {wording.amount(ratio)} {more if ratio > 1 else less}"


def place_of_hunk(hunk: Hunk) -> str:
    return f"{hunk.file}:{hunk.line}" + f", in {hunk.function}" * bool(hunk.function)


def hunks_left_out(explanation: Explanation, shown: int) -> str:
    lines = explanation.lines
    more = lines.count - shown if lines and lines.outcome == "proven" else 0
    return f"and {wording.counted(more, 'more hunk')}" * (more > 0)


def details(explanation: Explanation, by: str) -> Iterator[tuple[str, bool]]:
    """Yield lines of text, each with whether it is a main one."""
    yield from [(rank_in_words(explanation), True)] * (len(explanation.ranks) > 1)
    for suspect, most in zip_longest(explanation.suspects, _REMARKS[: len(explanation.suspects)]):
        yield sentence(suspect, by), True
        yield from [(f"  {text}", False) for text in remarks(suspect)][: most or 0]
        if suspect is explanation.suspects[0] and len(suspect.callers) > 1:
            names = [frame.function for frame in suspect.callers[:_CALLERS_SHOWN]]
            more = ["..."] if suspect.callers[_CALLERS_SHOWN:] else []
            yield "  " + " ← ".join([suspect.function, *names, *more]), False
    if explanation.profiles and not explanation.suspects:
        yield "No function stands out from the noise.", True
    yield from ((text, False) for text in (balance(explanation), *explanation.unseen) if text)
    yield from _about_the_lines(explanation)
    if undoing := undoing_in_words(explanation):
        yield undoing, True


def news_of(explanation: Explanation, earlier: Explanation) -> Iterator[str]:
    """Yield what a later stage of an explanation adds, for those who wait for the rest."""
    if not earlier.suspects:
        yield from (sentence(each, "this step") for each in explanation.suspects[:1])
    if explanation.lines and not earlier.lines:
        yield "\n".join(text for text, _ in _about_the_lines(explanation))


def _about_the_lines(explanation: Explanation) -> Iterator[tuple[str, bool]]:
    if not (hunks := hunks_of(explanation)):
        return
    yield hunks_in_words(explanation), True
    room, shown = _MOST_LINES_OF_CODE, 0
    for hunk in hunks:
        if (room := room - len(hunk.lines)) < 0 and shown:
            break
        shown += 1
        yield f"  {place_of_hunk(hunk)}", False
        yield from ((f"    {text}", False) for text in dedented(hunk))
    if left_out := hunks_left_out(explanation, shown):
        yield f"  {left_out}", False


def explanation_lines(explanation: Explanation, by: str, indent: str) -> Iterator[Text]:
    for text, main in details(explanation, by):
        yield line(indent + text, "" if main else "dim")
    if explanation.profiles:
        stem = explanation.profiles[0].removesuffix("before.prof")
        kinds = "{prof,speedscope.json}" if explanation.stacks else "prof"
        yield line(f"{indent}Profiles: {stem}{{before,after}}.{kinds}", "dim")


def dedented(hunk: Hunk) -> list[str]:
    code = textwrap.dedent("\n".join("" if x == "..." else x[1:] for x in hunk.lines)).split("\n")
    return [
        x if x == "..." else f"{x[:1]} {text}" for x, text in zip(hunk.lines, code, strict=False)
    ]


def _place(frame: Frame) -> str:
    return f"{frame.file}:{frame.line}" if frame.line else frame.file


def _inner(inner: Inner) -> str:
    if inner.calls_before != inner.calls_after:
        return f"{inner.function} ({inner.calls_before:,} → {inner.calls_after:,} calls)"
    return inner.function + (f" ({inner.file})" if inner.file else "")
