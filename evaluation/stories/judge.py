"""Hold each night's JSON against the story's truth, and against itself."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stories.scorecard import Claim, Fault, Scorecard
from stories.story import Habit, Kind, Night, Story, StoryRow

Json = Mapping[str, Any]

_THRESHOLD = math.log(1.05)
_LEAST_GREY = 0.03
_NOTHING = _THRESHOLD - _LEAST_GREY
"""A loss below this is none, whatever the noise."""
_NEAR = 2
"""A change this many commits from its cause is misplaced, but not false."""
_SAME = 1e-6
_NOT_THE_CODE = ("runner", "suite")


def changes_of(incident: Json, changes: Iterable[Json], commits: Mapping[str, int]) -> list[Json]:
    """The JSON does not say which they are, so they are told by their rows and ranges."""
    first, last = (commits[name] for name in incident["range"])
    return [
        each
        for each in changes
        if each["benchmark"] in incident["benchmarks"]
        if each["kind"] == incident["kind"] or each["metric"] != "value"
        if (each["cause"] in _NOT_THE_CODE) == (incident["cause"] in _NOT_THE_CODE)
        if commits[each["range"][0]] < last and commits[each["range"][1]] > first
    ]


def spans_a_step(change: Json, changes: Iterable[Json], commits: Mapping[str, int]) -> bool:
    """Whether it is creep that was left whole. Its second value is then no revision's."""
    first, last = commits[change["before"]], commits[change["after"]]
    return change["gradual"] and any(
        (each["benchmark"], each["metric"]) == (change["benchmark"], "value")
        and not each["gradual"]
        and first < commits[each["after"]] < last
        and abs(math.log(each["ratio"])) >= _THRESHOLD
        for each in changes
    )


@dataclass(frozen=True)
class _Change:
    """A reported change, in the story's terms."""

    said: Json
    row: StoryRow
    before: int
    after: int
    first: int
    last: int
    """The ends of its range."""

    @property
    def is_open(self) -> bool:
        return self.said["kind"] == "regression" and not self.said["fixed_at"]

    @property
    def truths(self) -> list[float]:
        return [self.row.loss(self.before, self.after), self.row.loss(self.first, self.last)]

    def left_at(self, commit: int) -> list[float]:
        return [self.row.loss(start, commit) for start in (self.before, self.first)]

    def is_true_within(self, distance: int, tip: int) -> bool:
        """Whether a commit in its range, or this near to it, moved the row its way."""
        sign = 1 if self.said["kind"] == "regression" else -1
        near = range(max(1, self.first + 1 - distance), min(self.last + distance, tip) + 1)
        return any(sign * self.row.loss(commit - 1, commit) > 0 for commit in near)

    def __str__(self) -> str:
        said, now = self.said, self.said["now"] or {}
        told = f"{said['kind']} {self.before} → {self.after}, {_ratio(said)}"
        left = f", now {_ratio(now)}" + ", in doubt" * now["in_doubt"] if now else ""
        return told + ", gradual" * said["gradual"] + left


class Judge:
    def __init__(self, story: Story, commits: Mapping[str, int]) -> None:
        self.card = Scorecard()
        self._story, self._commits = story, commits
        self._night = story.nights[0]
        self._counted: set[Hashable] = set()
        self._whole: list[Json] = []

    def after_night(self, night: Night, report: Json) -> None:
        self._night = night
        if trouble := [*report.get("problems", ()), *report["skipped_files"]]:
            self.note(Fault.BAD_NIGHT, None, str(trouble))
        for change in map(self._read, report["changes"]):
            self._check_numbers(change)
        values = [each for each in report["changes"] if each["metric"] == "value"]
        self._whole = [each for each in values if spans_a_step(each, values, self._commits)]
        self.card.left_whole += sum(self._is_new("whole", x["benchmark"]) for x in self._whole)
        self._check_one_value(map(self._read, values))
        open_in: dict[StoryRow, dict[int, _Change]] = defaultdict(dict)
        for incident in report["incidents"]:
            changes = [*map(self._read, changes_of(incident, values, self._commits))]
            self._check_incident(incident, changes)
            for change in changes if incident["alarms"] else ():
                if change.is_open:
                    open_in[change.row][change.after] = change
        for row in self._story.rows:
            self._check_row(row, [change for _, change in sorted(open_in[row].items())])

    def note(self, fault: Fault, row: StoryRow | None, detail: str) -> None:
        """Each kind counts once for a row."""
        if self._is_new(fault, row):
            self.card.faults.append((fault, self._told(row, detail)))

    def _claim(self, claim: Claim, change: _Change, holds: bool, truth: str) -> None:
        self.card.claims[claim] += 1
        if not holds:
            self.card.misses.append((claim, self._told(change.row, f"{change}, and {truth}")))

    def _is_new(self, *key: Hashable) -> bool:
        is_new = key not in self._counted
        self._counted.add(key)
        return is_new

    def _told(self, row: StoryRow | None, detail: str) -> str:
        night = f"night {self._night.number}, at {self._night.tip}"
        return f"{self._story}, {night}: " + (f"{row}: " if row else "") + detail

    def _read(self, said: Json) -> _Change:
        places = (self._commits[x] for x in (said["before"], said["after"], *said["range"]))
        return _Change(said, self._story.row_named(said["benchmark"]), *places)

    def _grey(self, row: StoryRow, first: int, last: int) -> float:
        """How far from the threshold either state is right. The errors of nights add up."""
        moved = [n for n in range(first + 1, last + 1) if row.loss(n - 1, n)]
        if row.kind is Kind.COUNT or not moved:
            return _LEAST_GREY
        since, until = (self._story.night_of(moved[end]).number for end in (0, -1))
        noises = (night.runner.noise for night in self._story.nights[since : until + 1])
        return max(_LEAST_GREY, 2 * math.hypot(*noises))

    def _measured(self, tip: int) -> Sequence[int]:
        """The commits up to `tip` that surely have a value."""
        if self._story.habit is Habit.TIPS:
            return [night.tip for night in self._story.nights if night.tip <= tip]
        return range(tip + 1)

    @property
    def _tips(self) -> list[int]:
        """Last night's and tonight's. What holds at both has had the time to be known."""
        number = self._night.number
        return [night.tip for night in self._story.nights[max(number - 1, 0) : number + 1]]

    def _check_numbers(self, change: _Change) -> None:
        said, row = change.said, change.row
        (old, new), (low, high) = said["levels"], said["interval"] or [said["ratio"]] * 2
        if not (_same(said["ratio"], new / old) and low - _SAME <= said["ratio"] <= high + _SAME):
            self.note(Fault.RATIO, row, f"{change}, with the values {old:.6g} and {new:.6g}")
        if said["metric"] != "calls" and row.kind is not Kind.COUNT:
            return
        counts = row.calls if said["metric"] == "calls" else row.values
        works = {edition.work for edition in row.editions}
        true = [[counts[n] * work for n in (change.before, change.after)] for work in works]
        if said["levels"] not in true or not _same(low, high):
            self.note(Fault.COUNT, row, f"{said['metric']} {old} → {new}, not {true}: {change}")
        today = row.values[self._night.tip] * row.editions[self._night.number].work
        if said["metric"] == "value" and said["now"] and said["now"]["value"] != today:
            self.note(Fault.COUNT, row, f"{said['now']['value']} today, not {today}: {change}")

    def _check_one_value(self, changes: Iterable[_Change]) -> None:
        """Of the rows that were never edited, since a revision has a value in each version."""
        values: dict[tuple[StoryRow, int], float] = {}
        for change in (each for each in changes if not self._was_edited(each.row)):
            given = [*zip((change.before, change.after), change.said["levels"], strict=True)]
            given = given[:1] if change.said in self._whole else given
            if now := change.said["now"]:
                given.append((self._commits[now["revision"]], now["value"]))
            for commit, value in given:
                if not _same(value, other := values.setdefault((change.row, commit), value)):
                    detail = f"commit {commit} is {other:.6g} and {value:.6g}"
                    self.note(Fault.TWO_VALUES, change.row, detail)

    def _was_edited(self, row: StoryRow) -> bool:
        return row.editions[0] != row.editions[self._night.number]

    def _check_incident(self, incident: Json, changes: Sequence[_Change]) -> None:
        rows = [self._story.row_named(name) for name in incident["benchmarks"]]
        first, last = (self._commits[name] for name in incident["range"])
        told = f"the {incident['kind']} {first} → {last} of {incident['metric']}"
        if incident["cause"] in _NOT_THE_CODE:
            detail = f"{told}, {_ratio(incident)}, is put down to the {incident['cause']}"
            self.note(Fault.NOT_THE_CODE, rows[0], detail)
            return
        is_over = all(row.loss(first, tip) < _NOTHING for row in rows for tip in self._tips)
        if incident["alarms"] and is_over and not any(each.is_open for each in changes):
            self.note(Fault.LEFT_OPEN, rows[0], f"{told} alarms with no open change of a value")
        for change in changes:
            if change.is_true_within(_NEAR, self._night.tip):
                self._check_claims(change)
                self._check_state(change, incident["alarms"])
            elif incident["kind"] == "improvement":
                self.note(Fault.FALSE_GAIN, change.row, str(change))
            elif incident["alarms"] and change.is_open:
                self.note(Fault.FALSE_ALARM, change.row, str(change))

    def _check_claims(self, change: _Change) -> None:
        """On the night when it is first seen, since later nights would repeat the claim."""
        said, row = change.said, change.row
        if row.kind is Kind.COUNT or not self._is_new(Claim.CHANGE, row, change.after):
            return
        truth = f"it is truly {math.expm1(change.truths[0]):+.1%} worse"
        self._claim(Claim.CHANGE, change, _holds(said, row, change.truths), truth)
        if not said["gradual"]:
            holds = change.is_true_within(0, self._night.tip)
            self._claim(Claim.PLACE, change, holds, f"not within {change.first} → {change.last}")

    def _check_state(self, change: _Change, alarms: bool) -> None:
        said, row = change.said, change.row
        if said["kind"] == "regression" and said["fixed_at"]:
            fix = self._commits[said["fixed_at"]]
            left = min(change.left_at(fix))
            if left > _THRESHOLD + self._grey(row, change.first, fix):
                detail = f"{change}, fixed at {fix}, where {math.expm1(left):.1%} was left"
                self.note(Fault.CALLED_FIXED, row, detail)
        elif alarms and all(max(change.left_at(tip)) < _NOTHING for tip in self._tips):
            # Doubt is an honest answer unless a check on a quiet runner could have settled it.
            is_sharp = self._grey(row, change.first, self._night.tip) < 2 * _THRESHOLD
            can_know = self._story.habit is Habit.NIGHTLY and is_sharp
            is_doubted = bool(said["now"] and said["now"]["in_doubt"])
            if change.after <= self._tips[0] and (can_know or not is_doubted):
                self.note(Fault.LEFT_OPEN, row, str(change))

    def _check_row(self, row: StoryRow, parts: Sequence[_Change]) -> None:
        """What is open in a row must be what the row has lost since its best commit."""
        tip = self._night.tip
        best = max(reversed(range(tip + 1)), key=lambda commit: row.loss(commit, tip))
        slack = _THRESHOLD + self._grey(row, best, tip)
        due = min(max(row.loss(n, each) for n in self._measured(each)) for each in self._tips)
        due = min(due, max(row.loss(n, tip) for n in self._measured(self._tips[0])))
        told = f"{math.expm1(row.loss(best, tip)):.1%} is lost since {best}"
        if not parts and due > slack:
            self.note(Fault.MISSED, row, f"{told}, and nothing is open")
        if not (parts and all(each.said["now"] for each in parts)):
            return
        listed = "; ".join(map(str, parts))
        total = sum(row.as_loss(each.said["now"]["ratio"]) for each in parts)
        most = max(row.loss(n, each) for each in self._tips for n in range(each + 1))
        start = min(best, parts[0].first)
        if not due - slack < total < most + _THRESHOLD + self._grey(row, start, tip):
            self.note(Fault.WRONG_WHOLE, row, f"{told}, and open are {listed}")
        for number, part in enumerate(parts):
            self._check_part(part, parts[number + 1 :])

    def _check_part(self, change: _Change, later: Sequence[_Change]) -> None:
        """A part has what was lost until the next one began, or what has been left of that."""
        row, now, tip = change.row, change.said["now"], self._night.tip
        rest = math.prod(each.said["now"]["ratio"] for each in later)
        whole = now["value"] / now["was"]
        if any(self._story.row_named(each["benchmark"]) is row for each in self._whole):
            rest = now["later"]  # The creep's part is shared out on both sides of the step.
        if not (_same(now["later"], rest) and _same(whole, now["ratio"] * rest)):
            detail = f"{change} has a whole of {whole:.4f}, and later ones add {rest:.4f}"
            self.note(Fault.PARTS, row, f"{detail}, given as {now['later']:.4f}")
        if not (self._was_edited(row) or _same(now["was"], change.said["levels"][0])):
            self.note(Fault.TWO_VALUES, row, f"{change} began at {now['was']:.6g} too")
        since = range(later[0].before if later else tip, tip + 1)
        truths = [min(each) for each in zip(*map(change.left_at, since), strict=True)]
        if row.kind is not Kind.COUNT and self._is_new(Claim.NOW, row, change.after, truths[0]):
            truth = f"truly {math.expm1(truths[0]):+.1%} is left"
            self._claim(Claim.NOW, change, _holds(now, row, truths), truth)


def _same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_SAME)


def _holds(said: Json, row: StoryRow, truths: Iterable[float]) -> bool:
    low, high = sorted(map(row.as_loss, said["interval"]))
    return any(low <= truth <= high for truth in truths)


def _ratio(said: Json) -> str:
    low, high = said.get("interval") or (None, None)
    return f"{said['ratio']:.3f}" + (f" ({low:.3f} to {high:.3f})" if low else "")
