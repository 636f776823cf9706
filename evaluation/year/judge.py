"""Hold what the commands report and send against the truth, after every night."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from year.matching import Sighting, bounds_of_now, sighting
from year.scorecard import LARGE_STEP, NIGHTS_TO_KNOW, Fault, Scorecard, Violation
from year.story import Night, Story
from year.truth import Commit, Regression, Standing, Truth

Json = Mapping[str, Any]

_ANNOUNCING = ("opened", "reopened")
_NIGHTS_TO_BE_STALE = 7


class Output(NamedTuple):
    """All that a user sees of one command."""

    status: int
    report: Json
    messages: list[str]
    """What the webhook received."""
    pages: Collection[str] = ()
    """The ids that have a page on the site."""
    stderr: str = ""


class _Told:
    """Messages of one sort. One about two regressions leaves room for one more about either."""

    def __init__(self) -> None:
        self._messages: list[frozenset[Regression]] = []

    def __contains__(self, regression: Regression) -> bool:
        return any(regression in each for each in self._messages)

    def add(self, about: frozenset[Regression]) -> bool:
        """False if it is a repeat."""
        earlier = [each for each in self._messages if each & about]
        if about and len(earlier) >= len(about.union(*earlier)):
            return False
        self._messages.append(about)
        return True


class Judge:
    def __init__(self, story: Story, commits: Mapping[str, Commit]) -> None:
        self.card = Scorecard()
        self._story, self._commits = story, commits
        self._truth = Truth(story.regressions)
        self._standings = self._truth.standings
        self._day = self._night = 0
        self._counted: set[Hashable] = set()

        self._incidents: dict[str, Json] = {}
        self._seen: dict[str, list[Sighting]] = defaultdict(list)
        self._ids_of: dict[Regression, set[str]] = defaultdict(set)
        """Every id that has alarmed for a regression."""
        self._alarms: dict[Regression, set[str]] = {}
        self._about: dict[str, frozenset[Regression]] = {}
        """What each id stood for when it last alarmed."""

        self._opened_on: dict[Regression, int] = {}
        self._over_on: dict[Regression, int] = {}
        self._known: set[tuple[Fault, Regression]] = set()
        self._quiet: set[Regression] = set()
        """Those that are over, and have had a night with no alarm since."""
        self._announced, self._closed = _Told(), _Told()
        self._left_open: set[Regression] = set()
        """Those whose last message called them open."""
        self._blamed: set[tuple[frozenset[Regression], int]] = set()
        self._sent: dict[str, frozenset[Regression]] = {}
        """Every id that a message has named, with what it stood for."""
        self._nights_far_off: Counter[str] = Counter()

    def after_nightly(self, night: Night, output: Output) -> None:
        """`output` is that of `nightly --check`."""
        self._day, self._night = night.day, self._night + 1
        self._truth.advance(night.tip)
        for each, standing in self._standings.items():
            if standing is Standing.OPEN:
                self._opened_on.setdefault(each, self._night)
            elif standing.is_over:
                self._over_on.setdefault(each, self._night)
        incidents = output.report.get("incidents", ())
        self._check_status(output, int(any(each["alarms"] for each in incidents)))
        if output.report:
            yesterday = self._alarms
            self._read_incidents(incidents)
            self._check_kept(yesterday)
            self._check_old_ids(output.pages)
            self._read_messages(output.report["notifications"], output.messages)
            self._check_sent_ids(output.report.get("former_incidents", ()), output.pages)
            self._check_states()
        self._check_deadlines()

    def after_notify(self, output: Output) -> None:
        self._check_status(output, 0)
        self._read_messages(output.report, output.messages)

    def _note(self, fault: Fault, detail: str, once_for: Hashable = None) -> None:
        if once_for is None or (fault, once_for) not in self._counted:
            self._counted.add((fault, once_for))
            self.card.violations.append(Violation(self._day, fault, detail))

    def _check_status(self, output: Output, expected: int) -> None:
        if output.status != expected or not output.report:
            detail = f"status {output.status}, not {expected}: {output.stderr[-600:]}"
            self._note(Fault.BAD_COMMAND, detail)

    def _read_incidents(self, incidents: Collection[Json]) -> None:
        self._incidents, self._alarms = {}, defaultdict(set)
        for incident in incidents:
            id = incident["id"]
            seen = sighting(incident, self._commits, self._story.benchmarks, self._standings)
            if id in self._incidents:
                self._note(Fault.ID_REUSED, f"two incidents are both {id}", once_for=id)
            elif earlier := next(filter(seen.is_other_than, self._seen[id]), None):
                self._note(Fault.ID_REUSED, f"{id} was {_words(earlier)}, and is {_words(seen)}")
                self._seen[id].clear()
            self._incidents[id] = incident
            if [seen] != self._seen[id][-1:]:
                self._seen[id].append(seen)
            if incident["alarms"]:
                self._read_alarm(incident, seen)
        self._quiet |= self._over_on.keys() - self._alarms.keys()

    def _read_alarm(self, incident: Json, seen: Sighting) -> None:
        id = incident["id"]
        # A wide range may hold old steps too, and the alarm is not about those.
        about = frozenset(c for c in seen.causes if c not in self._over_on) or seen.causes
        self._about[id] = about
        if not seen.real:
            detail = f"{id}, {_words(seen)}, ratio {incident['ratio']}, cause {incident['cause']}"
            self._note(Fault.FALSE_ALARM, detail, once_for=id)
        elif about and about <= self._quiet:
            self._note(Fault.FALSE_ALARM, f"{id} alarms after the end of {_list(about)}", id)
        for each in about:
            self._alarms[each].add(id)
            self._ids_of[each].add(id)
            if not each.gradual and (blamed := self._culprit(id)) is not None:
                self.card.culprits[each] = blamed == each.commits[0]

    def _culprit(self, id: str) -> int | None:
        culprit = self._incidents.get(id, {}).get("culprit") or {}
        return self._commits[culprit["revision"]].number if culprit.get("revision") else None

    def _successors(self, id: str) -> list[Json]:
        """The incidents that an id leads to."""
        incidents = self._incidents.values()
        return [each for each in incidents if id in (each["id"], *each.get("former_ids", ()))]

    def _check_kept(self, yesterday: Mapping[Regression, set[str]]) -> None:
        for each, ids in yesterday.items():
            if self._standings[each] is not Standing.OPEN or each in self._alarms:
                continue
            heirs = [heir for id in ids for heir in self._successors(id)]
            if not any(heir["alarms"] and heir["id"] not in ids for heir in heirs):
                states = [f"{heir['state']}, cause {heir['cause']}" for heir in heirs]
                detail = f"{min(ids)} for {each} is {states[0] if states else 'gone'}"
                self._note(Fault.WITHDRAWN, detail, once_for=each)

    def _check_old_ids(self, pages: Collection[str]) -> None:
        for each, ids in self._ids_of.items():
            for id in sorted(ids):
                heirs = [self._seen[heir["id"]][-1] for heir in self._successors(id)]
                was = self._seen[id][-1]
                if heirs and all(heir.is_other_than(was) for heir in heirs):
                    detail = f"{id} was {_words(was)}, and leads to {_words(heirs[0])}"
                    self._note(Fault.ID_REUSED, detail, once_for=id)
                if each in self._alarms and not (heirs and id in pages):
                    lack = "has no page" if heirs else "leads nowhere"
                    detail = f"{id} {lack}, and {each} alarms as {min(self._alarms[each])}"
                    self._note(Fault.ID_LOST, detail, once_for=id)

    def _check_sent_ids(self, former: Collection[Json], pages: Collection[str]) -> None:
        """Only the id of what was small, false or force-pushed away may end at a mere notice."""
        heirs_of = {each["id"]: each["successors"] for each in former}
        for id, about in self._sent.items():
            if any(self._standings[each] is Standing.OPEN for each in about):
                continue  # Its loss counts as that of a true alarm.
            lasting = [each for each in about if self._standings[each] is not Standing.DROPPED]
            may_end = id in heirs_of and all(each.size < LARGE_STEP for each in lasting)
            if not (self._successors(id) or heirs_of.get(id) or may_end):
                self._note(Fault.DEAD_ID, f"{id} for {_list(about)} leads nowhere", once_for=id)
            elif id not in pages:
                self._note(Fault.DEAD_ID, f"{id} for {_list(about)} has no page", once_for=id)

    def _check_states(self) -> None:
        for id, incident in self._incidents.items():
            causes = self._seen[id][-1].causes
            standings = {self._standings[each] for each in causes}
            if incident["state"] == "fixed" and standings == {Standing.OPEN}:
                self._note(Fault.UNTRUE_STATE, f"{id} is fixed, and {_list(causes)} is not", id)
            if incident["alarms"] and incident.get("now"):
                self._check_now(incident)
        for each, ids in self._alarms.items():
            if self._night - self._over_on.get(each, self._night) >= _NIGHTS_TO_BE_STALE:
                self._note(Fault.UNTRUE_STATE, f"{min(ids)} alarms long after {each} ended", each)

    def _check_now(self, incident: Json) -> None:
        """It is far off if its interval misses the truth, and its ratio by a large step."""
        id, ratio = incident["id"], incident["now"]["ratio"]
        least, most = bounds_of_now(incident, self._commits, self._story.benchmarks, self._alarms)
        ends = ratio / LARGE_STEP, ratio * LARGE_STEP, *(incident["now"].get("interval") or ())
        is_far_off = max(ends) < least or min(ends) > most
        self._nights_far_off[id] = (self._nights_far_off[id] + 1) * is_far_off
        if self._nights_far_off[id] >= NIGHTS_TO_KNOW:
            detail = f"{id} has {ratio:.2f} left, and truly {least:.2f} to {most:.2f}"
            self._note(Fault.UNTRUE_STATE, detail, once_for=id)

    def _read_messages(self, notified: Json, bodies: list[str]) -> None:
        sent = [each for each in notified.get("sent", ()) if each["event"] != "refreshed"]
        if len(sent) != len(bodies) or notified.get("failed"):
            detail = f"{len(sent)} listed as sent, {len(bodies)} received: {notified.get('failed')}"
            self._note(Fault.BAD_COMMAND, detail)
        for message in sent[: len(bodies)]:
            id, event = message["incident"], message["event"]
            about = self._subject(id)
            self._sent[id] = about or frozenset()
            if about is None:
                self._note(Fault.FALSE_ALARM, f"{id} is called {event}, and has no cause", id)
            elif event in _ANNOUNCING:
                self._read_announcement(id, about)
            elif event == "culprit":
                self._read_culprit(id, about)
            else:
                self._read_closing(id, about, event)

    def _subject(self, id: str) -> frozenset[Regression] | None:
        """What a message is about. None if its id has neither alarmed nor a true cause."""
        for each in (id, *self._incidents.get(id, {}).get("former_ids", ())):
            if each in self._about:
                return self._about[each]
        return self._seen[id][-1].causes or None if id in self._incidents else None

    def _read_announcement(self, id: str, about: frozenset[Regression]) -> None:
        if not self._incidents.get(id, {}).get("alarms"):
            self._note(Fault.FALSE_ALARM, f"{id} was announced, and is no alarm", once_for=id)
        if not self._announced.add(about):
            self._note(Fault.SENT_TWICE, f"{id} announces {_list(about)} again")
        self._left_open |= about
        if (blamed := self._culprit(id)) is not None:
            self._blamed.add((about, blamed))

    def _read_culprit(self, id: str, about: frozenset[Regression]) -> None:
        if about and (blamed := self._culprit(id)) is not None:
            if (about, blamed) in self._blamed:
                self._note(Fault.SENT_TWICE, f"{id} names the culprit of {_list(about)} again")
            self._blamed.add((about, blamed))

    def _read_closing(self, id: str, about: frozenset[Regression], event: str) -> None:
        # One that another alarm has taken over is only being handed on.
        ended = {each for each in about if not self._alarms.get(each, set()) - {id}}
        self._left_open -= ended
        still_true = {each for each in ended if self._standings[each] is Standing.OPEN}
        for each in still_true:
            self._note(Fault.WITHDRAWN, f"a message calls {id} for {each} {event}", once_for=each)
        if not self._closed.add(frozenset(ended - still_true)):
            self._note(Fault.SENT_TWICE, f"{id} closes {_list(ended)} again, as {event}")

    def _check_deadlines(self) -> None:
        for each, opened in self._opened_on.items():
            if each.gradual:
                if self.card.creeps.setdefault(each, None) is None and each in self._alarms:
                    self.card.creeps[each] = self._night - opened + 1
            elif each.size >= LARGE_STEP:
                self._check_deadline(Fault.LATE_STEP, each, opened, self._lack_of_step(each))
        for each, over in self._over_on.items():
            # A creep or a small step may be missed, but its alarm must end like any other.
            if each in self._ids_of or (each.size >= LARGE_STEP and not each.gradual):
                self._check_deadline(Fault.LATE_FIX, each, over, self._lack_of_fix(each))

    def _check_deadline(self, fault: Fault, step: Regression, since: int, lack: str) -> None:
        if not lack:
            self._known.add((fault, step))
        if self._night == since + NIGHTS_TO_KNOW - 1:
            self.card.due[fault] += 1
            if (fault, step) not in self._known:
                self._note(fault, f"{step} {lack}")

    def _lack_of_step(self, step: Regression) -> str:
        if step not in self._alarms:
            return "has no alarm"
        return "" if step in self._announced else "was not announced"

    def _lack_of_fix(self, step: Regression) -> str:
        if step in self._alarms:
            return f"still alarms as {min(self._alarms[step])}"
        if step in self._left_open:
            return "had no closing message"
        shown_fixed = any(
            incident["state"] == "fixed" and step in self._seen[id][-1].causes
            for id, incident in self._incidents.items()
        )
        dropped = self._standings[step] is Standing.DROPPED
        return "" if shown_fixed or dropped else "is not shown as fixed"


def _list(regressions: Iterable[Regression]) -> str:
    return " and ".join(sorted(map(str, regressions)))


def _words(seen: Sighting) -> str:
    place = f"{', '.join(sorted(seen.benchmarks))} in commits {seen.first} to {seen.last}"
    return _list(seen.causes) or f"the {seen.kind} of {place}"
