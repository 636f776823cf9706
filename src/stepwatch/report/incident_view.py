"""All that is said of an incident. Terminal, JSON, Markdown, feed and site only lay it out."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.records import Revision
from stepwatch.report import today, wording
from stepwatch.report.places import has_gap, place

Status = Literal[
    "open", "back", "retired", "accepted", "dismissed", "fixed", "improved", "repaired", "artefact"
]

_STATUSES: dict[Status, str] = {
    "open": "Open",
    "back": "Came back",
    "retired": "No longer measured",
    "accepted": "Accepted",
    "dismissed": "Dismissed",
    "fixed": "Fixed",
    "improved": "Improved",
    "repaired": "Repaired",
}
_CAUSES = {
    "code": "The code",
    "dependencies": "Dependencies",
    "runner": "The runner",
    "suite": "The suite or its harness",
    "unknown": "Not known yet",
}


class Quoting(NamedTuple):
    """How a view sets off users' text and revisions."""

    text: Callable[[str], str] = str
    revision: Callable[[Revision], str] = lambda revision: revision.label


PLAIN = Quoting()


@dataclass(frozen=True)
class RowView:
    change: Change
    incident: Incident
    of_today: bool = False
    """Whether its size and levels are what is left today, and not those that it came with."""

    @property
    def words(self) -> str:
        """As in "18 % slower (14 to 22)"."""
        return (today.size_today if self.of_today else wording.change_in_words)(self.change)

    @property
    def size(self) -> str:
        """As in "18 % slower"."""
        change = self.change
        if not change.difference:
            return "Fails" if change.kind == "broke" else "Works again"
        if change.exponents:
            return "Grows faster" if change.difference.size > 0 else "Grows more slowly"
        return wording.bare(self.words)

    @property
    def levels(self) -> str:
        if self.change.exponents:
            return self.words.removeprefix("growth ")
        return (today.levels_today if self.of_today else wording.levels)(self.change)

    @property
    def detail(self) -> str:
        """How sure the size is, or why it failed."""
        change = self.change
        if failure := change.failure:
            known = failure.cause != "unknown"
            return wording.gist_of(failure) if known else "asv stored no cause"
        if change.exponents:
            return wording.levels(change)
        ends = self.words.partition(" (")[2][:-1]
        is_exact = bool(change.difference and change.difference.exact)
        return f"interval {ends}" if ends else "exact" * is_exact

    @property
    def course(self) -> str:
        """What became of it, as in "partly fixed at v2, now 20 % slower"."""
        change, now = self.change, today.now_in_words(self.change)
        if change.fix:
            later = change.now and today.later_in_words(change.now)
            return f"fixed {place(*change.fix)}" + (
                f", regressed again by {later}" if later else ""
            )
        if change.retired or not (change.is_watched or change is self.incident.worst_now):
            now = now.replace("now", "last seen", 1)
        eased = f"partly fixed {place(*change.easing)}" if change.easing else ""
        return ", ".join(filter(None, [eased * (not change.lingers_on), now]))

    @property
    def value_now(self) -> str:
        return today.value_now(self.change)

    @property
    def counters(self) -> str:
        return wording.counters_in_words(self.incident, self.change)


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    flags: tuple[str, ...] = ()
    """Those that `bisect` needs to find it, and to measure its row."""
    names_row: bool = False
    """Whether `today` names its row, for a layout that has no heading which does."""

    @cached_property
    def rows(self) -> list[RowView]:
        return [RowView(change, self.incident) for change in self.incident.changes]

    @property
    def lead(self) -> RowView:
        """The row that heads it."""
        return RowView(self.incident.lead, self.incident, of_today=True)

    @property
    def status(self) -> Status:
        incident = self.incident
        if incident.is_artefact:
            return "artefact"
        if not incident.is_bad:
            return "improved" if incident.kind == "improvement" else "repaired"
        if incident.state != "open":
            return incident.state
        return ("back" if incident.return_of else "open") if incident.alarms else "retired"

    @property
    def status_in_words(self) -> str:
        return _STATUSES.get(self.status) or wording.kind_in_words(self.incident)

    @property
    def cause(self) -> str:
        incident = self.incident
        if incident.culprit:
            return _CAUSES["dependencies" if incident.culprit.packages else "code"]
        lead = incident.lead
        if incident.cause == "code" and not (lead.is_paired or all(lead.locks)):
            return "The code or its dependencies"  # Nothing says which packages it ran with.
        return _CAUSES[incident.cause]

    @property
    def today_title(self) -> str:
        return "Today" if self.incident.current else "Last seen"

    @property
    def today(self) -> str:
        """The answer to "is it still slow?". Empty where nothing is known, or the question moot."""
        incident = self.incident
        if standing := today.standing_in_words(incident, names_row=self.names_row):
            return standing
        left = [each for each in incident.changes if not each.fixed_at]
        if not (incident.is_bad and left) or incident.fixed_at:
            return ""
        return f"{'not undone' if left[0].difference else 'still fails'} at {left[0].last.label}"

    def where(self, quoting: Quoting = PLAIN) -> str:
        """As in "from 1.5.0 to 1.5.1", or "between 1.5.0 and 1.6.0" if others lie in between."""
        before, after = self.incident.span
        if self.incident.gradual or not (before == after or has_gap(before, after)):
            return f"from {quoting.revision(before)} to {quoting.revision(after)}"
        return place(before, after, quoting.revision)

    def fixed(self, quoting: Quoting = PLAIN) -> str:
        """As in "at 1.5.1" or "between 1.5.0 and 1.6.0". Empty if it is not fixed."""
        return place(*self.incident.fix, quoting.revision) if self.incident.fix else ""

    def eased(self, quoting: Quoting = PLAIN) -> str:
        """Where a part of it was taken back, likewise."""
        easing = self.incident.easing
        return (
            place(*easing, quoting.revision) if easing and not self.incident.lead.lingers_on else ""
        )

    def came_back(self, quoting: Quoting = PLAIN) -> str:
        again = self.incident.came_back
        return place(again.before, again.after, quoting.revision) if again else ""

    @property
    def has_regressed_again(self) -> bool:
        """Whether a row that was fixed is worse again, through a later regression."""
        return any(each.now and each.now.regressed_again for each in self.incident.changes)

    @property
    def measured(self) -> int:
        """When the value behind `today` was taken. Zero if the results do not say."""
        change = self.incident.worst_now or self.incident.lead
        series = (change.now or change).series
        revision = change.now.revision if change.now else change.last
        return int(series.started[series.revisions == series.numbers[revision.id]].max(initial=0))

    def releases(self, quoting: Quoting = PLAIN) -> str:
        """As in "1.5.10 → 1.6.0". Empty if no release was measured on its line."""
        last, first = (each and quoting.revision(each) for each in self.incident.releases)
        if last and first:
            return f"{last} → {first}"
        return f"after {last}" if last else f"up to {first}" if first else ""

    def spared(self, quoting: Quoting = PLAIN) -> Iterator[str]:
        """Of the other rows of its benchmarks."""
        for opening, doubted in (("No change found in", False), ("Too noisy to tell:", True)):
            rows = [x.series.row.label for x in self.incident.unchanged if x.suspect == doubted]
            if rows:
                yield f"{opening} {wording.some_of(map(quoting.text, rows))}."

    def finding(self) -> str:
        """Empty before a bisection."""
        if not (culprit := self.incident.culprit):
            return ""
        names = ", ".join(suspect.function for suspect in culprit.explanation.suspects[:2])
        return (
            f"Bisection found {wording.culprit_in_words(culprit)}{f': see {names}' * bool(names)}."
        )

    def remarks(self, quoting: Quoting = PLAIN) -> Iterator[str]:
        incident, (text, named) = self.incident, quoting
        if incident.unchecked:
            rows = wording.some_of(text(wording.row_label(each)) for each in incident.unchecked)
            yield f"Not yet checked against this culprit: {rows}."
        if incident.gradual:
            parts = text(wording.parts_in_words(incident.lead))
            yield "No single step accounts for it."
            yield f"The largest parts: {parts}." if parts else "No part stands out from the noise."
        if incident.split_from:
            yield f"It was split from [{text(incident.split_from)}]."
        yield from self._course(quoting)
        if incident.span != (incident.before, incident.after):
            yield f"Noise blurs its place: it lies within {' → '.join(map(named, incident.span))}."
        if incident.dependencies:
            alone = incident.cause == "dependencies"
            opening = "The dependencies did it" if alone else "Dependencies differ too"
            yield f"{opening}: {text(wording.dependencies_in_words(incident))}."
        elif incident.cause == "unknown" and incident.lead.difference and not incident.culprit:
            command = shlex.join(["stepwatch", "bisect", incident.id, *self.flags])
            yield f"The runner cannot be ruled out. `{command}` settles it."
        if incident.cause == "runner" and incident.lead.is_paired:
            yield "This row runs none of the project's code, so no commit is blamed."
        if self.status == "retired":
            yield wording.NO_LONGER_MEASURED
        if incident.unconfirmed:
            yield "It is not announced until a second measurement confirms it."
        if incident.outgrown and incident.outgrown.state != "open":
            yield f"It was {incident.outgrown.state} when it seemed far smaller."
        if incident.decision and incident.decision.note:
            yield f"Note: {text(incident.decision.note)}"

    def _course(self, quoting: Quoting) -> Iterator[str]:
        incident, (text, named) = self.incident, quoting
        if (first := incident.return_of) and first.fix:
            yield (
                f"It has come back: first seen at {named(first.after)} [{text(first.id)}], "
                f"and fixed {place(*first.fix, named)}."
            )
        if eased := self.eased(quoting):
            yield f"A part of it was taken back {eased}."
        fixed = sum(bool(change.fixed_at) for change in incident.changes)
        if fixed and not incident.fixed_at:
            yield f"It is fixed in {fixed:,} of its {len(incident.changes):,} series."
        if branches := [change.lingers_on for change in incident.changes if change.lingers_on]:
            yield f"It was fixed, but not on {wording.some_of(map(text, branches))}."
