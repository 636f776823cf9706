"""Numbers and verdicts in plain words, the same in every view."""

import math
import re
from collections.abc import Iterable, Sequence

from stepwatch.analysis.detect.changes import Change, NoChange, Part
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.identity import Former
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.culprits import Culprit, PackageChange, Stretch
from stepwatch.model.records import (
    COMPILE_SECONDS,
    DATA_WAIT,
    FIRST_STEP,
    GPU_MEMORY_GROWTH,
    MEMORY_GROWTH,
    VALUE,
    Benchmark,
    Failure,
    Revision,
    counter_unit,
)
from stepwatch.stats.growth.growth_change import DOUBLING
from stepwatch.stats.pairs import Difference
from stepwatch.verdicts.size_families import family_row

CHANGES_SHOWN = 8
UNCHANGED_SHOWN = 4
NO_LONGER_MEASURED = "These series are no longer measured, so it raises no alarm."

_PEAKS_IN_WORDS = {
    "peak_memory": "peak memory",
    "gpu_allocated_memory": "GPU memory",
    MEMORY_GROWTH: "memory gained per step",
    GPU_MEMORY_GROWTH: "GPU memory gained per step",
}
_COUNTERS_IN_WORDS = {
    FIRST_STEP: "time to the first step",
    COMPILE_SECONDS: "compiling",
    DATA_WAIT: "a step's wait for data",
    MEMORY_GROWTH: "memory gained in 1,000 steps",
    GPU_MEMORY_GROWTH: "GPU memory gained in 1,000 steps",
}
_SCALES = {
    "seconds": [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "bytes": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")],
}


def scale_for(value: float, unit: str) -> tuple[float, str]:
    scales = _SCALES.get(unit, [(1.0, "" if unit == "unit" else unit)])
    return next((each for each in scales if abs(value) >= each[0]), scales[-1])


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def quantity(value: float, unit: str) -> str:
    factor, name = scale_for(value, unit)
    return f"{number(value / factor)} {name}".strip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:3]) + (f" and {len(distinct) - 3} more" if distinct[3:] else "")


def span(before: Revision, after: Revision) -> str:
    return f"{before.label} → {after.label}"


def plain_text(text: str) -> str:
    """Strip control characters, so that stored text cannot drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def bare(size: str) -> str:
    """A size in words without its interval, or a failure without its cause."""
    return size.partition(" (")[0]


def amount(ratio: float) -> str:
    """As in "18 %" and "5.2×", with no direction."""
    factor = max(ratio, 1 / ratio)
    return f"{_times(factor)}×" if round(factor, 2) >= 2 else f"{abs(ratio - 1) * 100:.0f} %"


def _times(factor: float) -> str:
    return f"{factor:.{0 if factor >= 100 else 1}f}"


def size_in_words(difference: Difference | Stretch, timed: bool, peak: str = "") -> str:
    """As in "18 % slower (14 to 22)" and "5.2× more peak memory (4.9 to 5.6)"."""
    up = difference.size > 0
    less, more = ("faster", "slower") if timed else ("lower", "higher")
    if peak:
        less, more = (f"{word} {_PEAKS_IN_WORDS[peak]}" for word in ("less", "more"))
    direction, opposite = (more, less) if up else (less, more)
    ratio = difference.ratio
    exact = bool(difference.interval and difference.interval[0] == difference.interval[1])
    if ratio is None or not 0 < ratio < math.inf or (ratio > 1) != up:
        return direction
    ratios = [min(max(r, 1e-300), 1e300) for r in (ratio, *(difference.interval or (ratio, ratio)))]
    factors = [r if up else 1 / r for r in ratios]
    if round(factors[0], 2) >= 2:
        unit, (size, *ends) = "×", map(_times, factors)
    else:
        # A fall is a share of the old value, so 100 to 80 is 20 % lower.
        shares = [(f - 1 if up else 1 - 1 / f) * 100 for f in factors]
        is_fine = not exact and max(map(abs, shares)) < 3 and abs(shares[2] - shares[1]) < 2
        digits = ".1g" if exact and shares[0] < 1 else "z.1f" if is_fine else "z.0f"
        unit, (size, *ends) = " %", [f"{share:{digits}}" for share in shares]
    if min(factors) <= 1 / 2:
        # "-1021 to 95" would mean nothing to a reader.
        reach = f"{1 / min(factors):,.1f}× {opposite} to {max(factors):,.1f}× {direction}"
        return f"{size}{unit} {direction} ({reach})"
    low, high = sorted(ends, key=float)
    ranged = difference.interval and not exact
    return f"{size}{unit} {direction}" + (f" ({low} to {high})" if ranged else "")


def size_of_metric(difference: Difference | Stretch, benchmark: Benchmark, metric: str) -> str:
    timed = metric == VALUE and benchmark.unit == "seconds"
    return size_in_words(difference, timed, metric if metric in _PEAKS_IN_WORDS else "")


def sameness(ratio: float | None) -> str:
    """As in "the same (+2 %)": no "slower" or "faster", which the verdict does not mean."""
    percent = round(100 * (ratio - 1)) if ratio and abs(ratio - 1) < 1e9 else 0
    return f"the same ({percent:+} %)" if percent else "the same"


def undecided(size: str, detectable: float | None) -> str:
    """`detectable` is the smallest ratio that would have got a verdict."""
    reach = f"; {amount(detectable)} would have shown" if detectable else ""
    return ": ".join(filter(None, ["cannot tell", size])) + reach


def growth_in_words(before: float, after: float) -> str:
    return f"growth n^{before:z.1f} → n^{after:z.1f}"


def exponent_change(difference: Difference | Stretch) -> str:
    """As in "exponent +1.00 (+0.92 to +1.08)"."""
    words = f"exponent {difference.size / DOUBLING:+z.2f}"
    low, high = (math.log2(max(end, 1e-300)) for end in difference.interval or (1, 1))
    return words + (f" ({low:+z.2f} to {high:+z.2f})" if low != high else "")


def row_label(change: Change) -> str:
    series = change.series
    return (family_row(series.benchmark, series.row) if change.exponents else series.row).label


def failure_in_words(verb: str, failure: Failure) -> str:
    return f"{verb} ({failure.cause}): {gist_of(failure)}"


def gist_of(failure: Failure) -> str:
    """Its first line, and the next where the first only announces it."""
    first, second, *_ = (*failure.message.split("\n"), "")
    return f"{first} {second.strip()}".strip() if first.endswith(":") else first


def change_in_words(change: Change) -> str:
    if change.exponents:
        return growth_in_words(*change.exponents)
    if change.difference:
        return size_of_metric(change.difference, change.series.benchmark, change.metric)
    assert change.failure
    if change.failure.cause == "unknown":
        return "fails; asv stored no cause" if change.kind == "broke" else "works again"
    verb = "fails" if change.kind == "broke" else "works again; it failed"
    return failure_in_words(verb, change.failure)


def part_in_words(part: Part, change: Change) -> str:
    if part.metric != VALUE and part.difference.levels:
        return counter_moved(part.metric, *part.difference.levels)
    return size_in_words(part.difference, change.series.benchmark.unit == "seconds")


def parts_in_words(change: Change) -> str:
    return ", ".join(f"{each.after.label} {part_in_words(each, change)}" for each in change.parts)


def fate_of(former: Former, links: Iterable[str] = ()) -> str:
    if heirs := [*links] or [each.id for each in former.successors]:
        return f"It has turned out to be a part of {' and '.join(heirs)}, and goes on there."
    if former.fate == "removed":
        return "The commits that brought it are no longer on the branch."
    return "With more data this is no longer an incident: it was noise, or not the code's doing."


def no_change_in_words(level: NoChange) -> str:
    difference = level.difference
    if difference.verdict == "same" and not difference.size:
        return "level"
    size = size_in_words(difference, level.series.benchmark.unit == "seconds")
    return f"{'too noisy to tell' if level.suspect else 'about level'}: {size}"


def from_to(before: float, after: float, unit: str) -> str:
    return (
        f"{quantity(before, unit) if unit in _SCALES else number(before)} → {quantity(after, unit)}"
    )


def levels(change: Change) -> str:
    if change.exponents and change.difference:
        return exponent_change(change.difference)
    return from_to(*change.levels, change.unit) if change.levels else ""


def counter_moved(name: str, before: float, after: float) -> str:
    words = _COUNTERS_IN_WORDS.get(name) or name.replace("_", " ")
    return f"{words} {from_to(before, after, counter_unit(name))}"


def counters_in_words(incident: Incident, change: Change) -> str:
    others = (each.series for each in incident.changes if each.metric == VALUE)
    if change.metric != VALUE and change.series in others:
        return ""  # They are shown with its value.
    moved = incident.counters_by_series.get(change.series, ())
    return "; ".join(counter_moved(each.metric, *each.levels) for each in moved if each.levels)


def package_moved(name: str, before: str | None, after: str | None) -> str:
    return f"{name} {before or 'absent'} → {after or 'absent'}"


def packages_that_differ(changes: Sequence[PackageChange]) -> str:
    if not changes:
        return "The two have the same packages."
    moves = ", ".join(package_moved(each.name, each.before, each.after) for each in changes)
    return f"They differ in {counted(len(changes), 'package')}: {moves}."


def culprit_in_words(culprit: Culprit) -> str:
    if culprit.packages:
        moves = (package_moved(p.name, p.before, p.after) for p in culprit.packages)
        words = (" and " if culprit.jointly else " or ").join(moves)
        words += " together" * (culprit.jointly == "slow")
        words += f", with {culprit.revision.label}" if culprit.revision else ""
        if culprit.upstream and not is_the_whole_move(culprit.upstream[0], culprit):
            # A package that went back is worse for lacking what a later commit mended.
            relation = "at" if culprit.upstream[0].kind == culprit.kind else "which loses"
            words += f", {relation} {culprit_in_words(culprit.upstream[0])}"
        return words
    if culprit.revision:
        return culprit.revision.label
    return f"one of the {len(culprit.candidates)} in {span(culprit.before, culprit.after)}"


def is_the_whole_move(upstream: Culprit, culprit: Culprit) -> bool:
    ends = upstream.before.name, upstream.after.name
    return any((each.before, each.after) == ends for each in culprit.packages)


def dependencies_in_words(incident: Incident) -> str:
    return ", ".join(package_moved(name, *pair) for name, pair in incident.dependencies.items())


def kind_in_words(incident: Incident) -> str:
    if incident.cause == "suite":
        return "Suite changed"
    if incident.cause == "runner":
        return "Runner " + ("slower" if incident.kind == "regression" else "faster")
    return f"Gradual {incident.kind}" if incident.gradual else incident.kind.capitalize()


def headline(findings: Findings) -> str:
    scope = counted(len(findings.timeline.watched or findings.timeline.revisions), "revision")
    if findings.alarms:
        return f"{counted(len(findings.alarms), 'open regression')} in {scope}."
    if not any(series.points > 1 for series in findings.table.all_series()):
        return "Nothing to compare yet: no benchmark has a value at two revisions."
    return f"No open regression in {scope}."
