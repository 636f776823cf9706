"""What `bisect` prints."""

from collections.abc import Iterator

from rich.text import Text

from stepwatch.analysis.detect.comparisons import is_gradual
from stepwatch.model.culprits import Bisection, Culprit, Stretch
from stepwatch.model.records import VALUE, Revision
from stepwatch.report import wording
from stepwatch.report.explanation import explanation_lines
from stepwatch.report.formats.terminal import line
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.verdicts.memory import PEAKS


def bisect_summary(bisection: Bisection) -> Iterator[Text]:
    yield line(_headline(bisection), "bold")
    for culprit in bisection.culprits:
        yield line("")
        yield from _culprit(bisection, culprit)
    yield line("")
    if favourite := bisection.favourite:
        chance = min(round(100 * favourite.probability), 99)
        yield line(f"The likeliest, at {chance} %: {_named(favourite.revision)}")
    if jump := bisection.calls_jump:
        calls = wording.from_to(jump.before, jump.after, "")
        yield line(f"The calls jump, {calls}, at {_named(jump.revision)}")
    if bisection.ends:
        yield line(f"The ends, {_stretch(bisection, bisection.ends)}.")
    for stretch in bisection.unexplained:
        yield line(f"No step was confirmed in {_stretch(bisection, stretch)}.")
    if bisection.complete and bisection.verdict == "inconclusive":
        yield line("No single step was confirmed. The difference may be many small ones.")
    yield from map(line, bisection.notes)
    if bisection.out_of_time:
        yield line("Time ran out. The same command goes on from here; --budget gives it longer.")
    yield line(
        f"{bisection.row.label}, {wording.counted(bisection.measurements, 'measurement')}.", "dim"
    )


def _headline(bisection: Bisection) -> str:
    span = wording.span(bisection.good, bisection.bad)
    names = [name[:10] for name in bisection.candidates]
    left = (
        f" {wording.counted(len(names), 'candidate')} left, {names[0]} to {names[-1]}."
        if names
        else ""
    )
    if bisection.culprits and bisection.verdict == "inconclusive":
        within = wording.culprit_in_words(bisection.culprits[0])
        return f"Narrowed {span} to {within}. The search within it is not finished.{left}"
    if bisection.culprits:
        more = len(bisection.culprits) - 1
        also = f", and {wording.counted(more, 'smaller step')}" if more else ""
        return f"Found in {span}: {wording.culprit_in_words(bisection.culprits[0])}{also}."
    if bisection.verdict == "none" and is_gradual(bisection):
        return f"The change in {span} is gradual: no single step reaches the threshold."
    if bisection.verdict == "none":
        return f"No step in {span} reaches the threshold."
    return f"Inconclusive for {span}.{left}"


def _named(revision: Revision) -> str:
    return f"{revision.label}  {revision.subject}".rstrip()


def _culprit(bisection: Bisection, culprit: Culprit) -> Iterator[Text]:
    if failure := culprit.failure:
        verb = "fails" if culprit.kind == "broke" else "works again; it failed"
        effect = f"{verb} ({failure.cause}): {failure.message}"
    else:
        effect = _size(bisection, culprit)
    style = "bold red" if culprit.kind in ("regression", "broke") else "bold green"
    yield line(f"{wording.culprit_in_words(culprit)}: {effect}", style)
    if culprit.revision and culprit.revision.subject:
        yield line(f"  {culprit.revision.subject}")
    if len(culprit.candidates) > 1:
        yield line("  Those before the last cannot be measured, which hides the culprit.")
    if culprit.within:
        yield line(
            f"  It came in with {', '.join(each.label for each in reversed(culprit.within))}."
        )
    by = "this release" if culprit.after.package else "this commit"
    yield from explanation_lines(
        culprit.explanation, by if len(culprit.candidates) == 1 else "this step", "  "
    )


def _stretch(bisection: Bisection, stretch: Stretch) -> str:
    size = _size(bisection, stretch) if abs(stretch.size) > 1e-4 else "the same"
    return f"{wording.span(stretch.before, stretch.after)}: {size}"


def _size(bisection: Bisection, stretch: Stretch) -> str:
    if bisection.metric == GROWTH:
        return f"growth {wording.exponent_change(stretch)}"
    size = wording.size_of_metric(stretch, bisection.benchmark, bisection.metric)
    is_named = bisection.metric in (VALUE, *PEAKS)
    return size if is_named else f"{bisection.metric.replace('_', ' ')} {size}"
