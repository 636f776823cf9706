"""What `bisect` prints."""

import math
from collections.abc import Iterator

from rich.text import Text

from stepwatch.analysis.detect.comparisons import is_gradual
from stepwatch.model.culprits import Bisection, Culprit, Stretch, Unmeasured
from stepwatch.model.records import VALUE, Benchmark, Failure, Revision
from stepwatch.report import wording
from stepwatch.report.explanation import author_of, explanation_lines
from stepwatch.report.formats.terminal import line
from stepwatch.stats.bisection.undoing import is_nearly_all
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.verdicts.memory import PEAKS

_JOINTLY = {
    "moved": "They need each other, so they were moved together.",
    "slow": "It takes both: neither has this effect by itself.",
}


def bisect_summary(bisection: Bisection) -> Iterator[Text]:
    yield line(_headline(bisection), "bold")
    lasting = [each for each in bisection.culprits if each.lasts]
    for culprit in lasting or bisection.culprits:
        yield line("")
        yield from _culprit(bisection, culprit)
    yield line("")
    yield from map(line, undone_steps(bisection))
    for step in bisection.small_steps:
        yield line(f"Below the threshold: {_named(step.after)}: {_size(bisection, step)}.")
    if favourite := bisection.favourite:
        chance = min(round(100 * favourite.probability), 99)
        yield line(f"The likeliest, at {chance} %: {_named(favourite.revision)}")
    if jump := bisection.calls_jump:
        calls = wording.from_to(jump.before, jump.after, "")
        yield line(f"The calls jump, {calls}, at {_named(jump.revision)}")
    if bisection.ends:
        yield line(f"The ends, {_stretch(bisection, bisection.ends)}.")
    if total := sum_of_steps(bisection):
        yield line(total)
    for stretch in bisection.unexplained:
        yield line(f"No step was confirmed in {_stretch(bisection, stretch)}.")
    if bisection.complete and bisection.verdict == "inconclusive":
        yield line("No single step was confirmed. The difference may be many small ones.")
    yield from (line(unmeasured_in_words(each)) for each in bisection.unmeasured)
    yield from map(line, bisection.notes)
    if bisection.out_of_time:
        yield line("Time ran out. The same command goes on from here; --budget gives it longer.")
    yield line(
        f"{bisection.row.label}, {wording.counted(bisection.measurements, 'measurement')}.", "dim"
    )


def confirmation(culprit: Culprit, benchmark: Benchmark, metric: str) -> str:
    """Return the line that announces a step while the search goes on."""
    subject = culprit.revision.subject if culprit.revision and not culprit.packages else ""
    effect = _effect(culprit, benchmark, metric)
    return f"Confirmed {wording.culprit_in_words(culprit)}: {effect}  {subject}".rstrip()


def undone_steps(bisection: Bisection) -> Iterator[str]:
    by_id = {each.after.id: each for each in bisection.culprits}

    def sized(step: Culprit) -> str:
        return f"{wording.culprit_in_words(step)} ({wording.bare(_size(bisection, step))})"

    for step in (each for each in bisection.culprits if each.undone_by):
        later = (sized(by_id[x.id]) if x.id in by_id else x.label for x in step.undone_by)
        repaid = sum(by_id[x.id].size if x.id in by_id else -step.size for x in step.undone_by)
        is_replaced = not (step.lasts or is_nearly_all(repaid, step.size))
        undone = f"{'partly ' * (step.lasts or is_replaced)}undone by {' and '.join(later)}"
        yield f"{sized(step)} was {undone}{', and other work has replaced the rest' * is_replaced}."


def sum_of_steps(bisection: Bisection) -> str:
    """Say how the steps multiply to the ends. Empty where there is nothing to add up."""
    steps, ends = bisection.top_steps, bisection.ends
    if len(steps) < 2 or not (ends and ends.interval) or bisection.metric == GROWTH:
        return ""
    factors = " × ".join(f"{math.exp(each.size):.2f}" for each in steps)
    found = sum(each.size for each in steps)
    total = f"{math.exp(found):.2f}, and the ends differ by {math.exp(ends.size):.2f}"
    return f"The steps multiply to {factors} = {total}."


def unmeasured_in_words(unmeasured: Unmeasured) -> str:
    reason = wording.gist_of(Failure("unknown", unmeasured.reason))
    return f"{wording.some_of(unmeasured.labels)} could not be measured: {reason}"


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
        first, more = bisection.culprits[0], sum(each.lasts for each in bisection.culprits) - 1
        also = f", and {wording.counted(more, 'other step')}" if more > 0 else ""
        also += ", which was undone" * (not first.lasts and bool(first.undone_by))
        return f"Found in {span}: {wording.culprit_in_words(first)}{also}."
    if bisection.verdict == "none" and len(bisection.small_steps) > 1 and is_gradual(bisection):
        steps = wording.counted(len(bisection.small_steps), "small step")
        return f"The change in {span} came in {steps}, none of which reaches the threshold."
    if bisection.verdict == "none" and is_gradual(bisection):
        return f"The change in {span} is gradual: no single step reaches the threshold."
    if bisection.verdict == "none":
        return f"No step in {span} reaches the threshold."
    return f"Inconclusive for {span}.{left}"


def _named(revision: Revision) -> str:
    return f"{revision.label}  {revision.subject}".rstrip()


def _culprit(bisection: Bisection, culprit: Culprit) -> Iterator[Text]:
    effect = _effect(culprit, bisection.benchmark, bisection.metric)
    style = "bold red" if culprit.kind in ("regression", "broke") else "bold green"
    yield line(f"{wording.culprit_in_words(culprit)}: {effect}", style)
    if culprit.jointly:
        yield line(f"  {_JOINTLY[culprit.jointly]}")
    yield from _origin(culprit)
    for step in culprit.upstream:
        if step.lasts and not wording.is_the_whole_move(step, culprit):
            effect = _effect(step, bisection.benchmark, bisection.metric)
            yield line(f"  {wording.culprit_in_words(step)}: {effect}")
            yield from (line(f"  {each.plain}") for each in _origin(step))
    yield from explanation_lines(culprit.explanation, author_of(culprit), "  ")


def _origin(culprit: Culprit) -> Iterator[Text]:
    if culprit.revision and culprit.revision.subject:
        yield line(f"  {culprit.revision.subject}")
    if len(culprit.candidates) > 1:
        yield line("  Those before the last cannot be measured, which hides the culprit.")
    if culprit.within:
        yield line(
            f"  It came in with {', '.join(each.label for each in reversed(culprit.within))}."
        )


def _effect(culprit: Culprit, benchmark: Benchmark, metric: str) -> str:
    if failure := culprit.failure:
        verb = "fails" if culprit.kind == "broke" else "works again; it failed"
        return f"{verb} ({failure.cause}): {failure.message}"
    return _size_in(metric, benchmark, culprit)


def _stretch(bisection: Bisection, stretch: Stretch) -> str:
    size = _size(bisection, stretch) if abs(stretch.size) > 1e-4 else "the same"
    return f"{wording.span(stretch.before, stretch.after)}: {size}"


def _size(bisection: Bisection, stretch: Stretch) -> str:
    return _size_in(bisection.metric, bisection.benchmark, stretch)


def _size_in(metric: str, benchmark: Benchmark, stretch: Stretch) -> str:
    if metric == GROWTH:
        return f"growth {wording.exponent_change(stretch)}"
    size = wording.size_of_metric(stretch, benchmark, metric)
    return size if metric in (VALUE, *PEAKS) else f"{metric.replace('_', ' ')} {size}"
