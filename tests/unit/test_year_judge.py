"""The judge of the simulated year passes right reports, and catches each kind of wrong one."""

from dataclasses import replace

import pytest
from year.judge import Judge, Output
from year.scorecard import Fault, Scorecard, Violation
from year.story import ROWS, Night, Runner, Story
from year.truth import Commit, Regression

FIT, PREDICT = ROWS[:2]
# One commit for each number, named by it. A step in each row, and the first is fixed.
FACTORS = {1: {FIT: 1.3}, 6: {PREDICT: 1.3}, 8: {FIT: 1 / 1.3}}


class Year:
    def __init__(self):
        self.commits = {"0": Commit(0, "", dict.fromkeys(ROWS, 1.0), None)}
        for n in range(1, 10):
            self.commits[str(n)] = Commit(n, "", FACTORS.get(n, {}), self.commits[str(n - 1)])
        steps = [Regression("revert", (FIT,), [1], 1.3), Regression("", (PREDICT,), [6], 1.3)]
        names = {row.benchmark: row.benchmark for row in ROWS} | {"time_train": "time_fit"}
        self.judge = Judge(Story(0, [], steps, names), self.commits)

    def night(self, tip, *incidents, ended=(), **events):
        ids = [id for each in incidents for id in (each["id"], *each.get("former_ids", ()))]
        ids += ended
        report = {"incidents": incidents, "notifications": notified(events)}
        report["former_incidents"] = [{"id": id, "successors": []} for id in ended]
        status = int(any(each["alarms"] for each in incidents))
        self.show(tip, Output(status, report, list(events), ids))

    def show(self, tip, output):
        night = Night(0, self.commits[str(tip)], {}, Runner("", {}), False, False)
        self.judge.after_nightly(night, output)

    @property
    def faults(self):
        return [each.fault for each in self.judge.card.violations]


def notified(events):
    return {"sent": [{"incident": id, "event": event} for id, event in events.items()]}


def alarm(id, before=0, after=1, benchmark="time_fit", **more):
    place = {"range": [str(before), str(after)], "benchmarks": [f"suite.{benchmark}"]}
    place["before"] = str(before)
    usual = {"kind": "regression", "cause": "code", "state": "open", "alarms": True, "ratio": 1.3}
    return {"id": id, **place, **usual, **more}


def fixed(id):
    return alarm(id, state="fixed", alarms=False)


def second(id, **more):
    return alarm(id, 5, 6, "time_predict", **more)


@pytest.fixture
def year():
    """After a night on which the first step was rightly announced."""
    year = Year()
    year.night(1, alarm("a"), a="opened")
    return year


def test_right_reports_meet_every_target(year):
    year.night(6, alarm("a", culprit={"revision": "1"}), a="culprit")
    year.night(7, alarm("a"), second("b", culprit={"revision": "5"}), b="opened")
    year.night(8, alarm("a"), second("b"))
    year.night(9, fixed("a"), second("b"), a="fixed")
    card = year.judge.card
    assert (card.violations, card.missed) == ([], [])
    assert card.due == {Fault.LATE_STEP: 2, Fault.LATE_FIX: 1}
    assert list(card.culprits.values()) == [True, False]


@pytest.mark.parametrize("wrong", [second("a"), second("c", former_ids=["a"])])
def test_an_id_that_passes_to_another_step_is_reused(year, wrong):
    year.night(6, alarm("b"), wrong)
    assert year.faults == [Fault.ID_REUSED]


def test_an_id_cannot_pass_on_by_way_of_a_merge(year):
    year.night(6, alarm("a", 0, 6, benchmarks=["suite.time_fit", "suite.time_predict"]))
    assert year.faults == []
    year.night(6, alarm("b"), second("a"))
    assert Fault.ID_REUSED in year.faults


def test_a_new_id_must_be_reached_from_the_old(year):
    year.night(2, alarm("b", benchmark="time_train", former_ids=["a"]))
    assert year.faults == []
    year.night(2, alarm("b", benchmark="time_train"))
    assert year.faults == [Fault.ID_LOST]


def test_an_alarm_needs_a_page(year):
    year.show(2, Output(1, {"incidents": [alarm("a")], "notifications": {}}, [], pages=()))
    assert year.faults == [Fault.ID_LOST]


@pytest.mark.parametrize(
    ("incidents", "events", "more"),
    [
        ([], {}, []),
        ([fixed("a")], {"a": "fixed"}, [Fault.UNTRUE_STATE]),
        ([alarm("a")], {"a": "withdrawn"}, []),
    ],
)
def test_a_true_alarm_must_stay(year, incidents, events, more):
    year.night(2, *incidents, **events)
    assert year.faults == [Fault.WITHDRAWN, *more]


def test_a_step_that_never_alarmed_cannot_be_called_fixed(year):
    year.night(6, alarm("a"), second("b", state="fixed", alarms=False))
    assert year.faults == [Fault.UNTRUE_STATE]


def test_an_alarm_that_outlasts_its_fix_by_a_week_is_untrue(year):
    year.night(8, alarm("a"), second("b"), b="opened")
    for _ in range(7):
        assert Fault.UNTRUE_STATE not in year.faults
        year.night(9, alarm("a"), second("b"))
    assert year.faults == [Fault.LATE_FIX, Fault.UNTRUE_STATE]


@pytest.mark.parametrize(
    ("said", "faults"),
    [
        ({"ratio": 1.35}, []),
        ({"ratio": 1.6, "interval": [1.25, 2.0]}, []),
        ({"ratio": 1.6, "interval": [1.5, 1.7]}, [Fault.UNTRUE_STATE]),
        ({"ratio": 1.1}, [Fault.UNTRUE_STATE]),
    ],
)
def test_what_is_left_must_be_near_the_truth_by_its_second_night(year, said, faults):
    now = {"benchmark": "suite.time_fit", "params": {}, "revision": "2"} | said
    year.night(2, alarm("a", now=now))
    assert year.faults == []
    year.night(2, alarm("a", now=now))
    assert year.faults == faults


@pytest.mark.parametrize(
    ("incidents", "ended", "faults"),
    [
        ([fixed("c") | {"former_ids": ["a"]}], [], []),
        ([fixed("c")], [], [Fault.DEAD_ID]),
        ([fixed("c")], ["a"], [Fault.DEAD_ID]),
    ],
)
def test_an_id_that_was_sent_outlives_its_fix(year, incidents, ended, faults):
    year.night(8, fixed("a"), second("b"), a="fixed", b="opened")
    year.night(9, *incidents, second("b"), ended=ended)
    assert year.faults == faults


def test_the_id_of_a_false_alarm_keeps_a_page(year):
    year.night(5, alarm("a"), alarm("x", 4, 5), x="opened")
    year.night(5, alarm("a"), x="withdrawn")
    assert year.faults == [Fault.FALSE_ALARM, Fault.DEAD_ID]


def test_a_step_is_announced_once_under_any_id(year):
    year.night(2, alarm("b", former_ids=["a"]), b="opened")
    assert year.faults == [Fault.SENT_TWICE]


def test_an_extra_notify_must_not_repeat(year):
    year.judge.after_notify(Output(0, notified({"a": "opened"}), ["text"]))
    assert year.faults == [Fault.SENT_TWICE]


def test_a_fix_is_announced_once(year):
    year.night(8, fixed("a"), second("b"), a="fixed", b="opened")
    year.night(9, fixed("a"), second("b"), a="fixed")
    assert year.faults == [Fault.SENT_TWICE]


def test_a_rebased_culprit_is_no_news(year):
    year.night(1, alarm("a", culprit={"revision": "1"}), a="culprit")
    year.commits["rebased"] = replace(year.commits["1"])
    year.night("rebased", alarm("a", after="rebased", culprit={"revision": "rebased"}), a="culprit")
    assert year.faults == [Fault.SENT_TWICE]


def test_steps_that_shared_an_incident_may_each_have_a_message():
    year = Year()
    year.night(6, alarm("a", 0, 6, benchmarks=["suite.time_fit", "suite.time_predict"]), a="opened")
    year.night(6, alarm("a"), second("b"), b="opened")
    assert year.faults == []
    year.night(6, alarm("a"), second("b"), b="reopened")
    assert year.faults == [Fault.SENT_TWICE]


@pytest.mark.parametrize("false", [alarm("x", benchmark="time_save"), alarm("x", 4, 5)])
def test_an_alarm_with_no_cause_counts_once(year, false):
    year.night(5, alarm("a"), false, x="opened")
    year.night(5, alarm("a"), false)
    year.night(5, alarm("a"), ended=["x"], x="withdrawn")
    assert year.faults == [Fault.FALSE_ALARM]


def test_an_alarm_that_comes_back_after_its_fix_is_false(year):
    year.night(8, fixed("a"), second("b"), a="fixed", b="opened")
    year.night(9, alarm("a"), second("b"))
    assert year.faults == [Fault.FALSE_ALARM]


@pytest.mark.parametrize("incidents", [[], [alarm("a")]])
def test_a_step_needs_an_alarm_and_a_message_by_its_second_night(incidents):
    year = Year()
    year.night(1, *incidents)
    assert year.faults == []
    year.night(2, *incidents)
    assert year.faults == [Fault.LATE_STEP]


@pytest.mark.parametrize(
    ("incidents", "events", "more"),
    [([alarm("a")], {}, []), ([fixed("a")], {}, []), ([], {"a": "withdrawn"}, [Fault.DEAD_ID])],
)
def test_a_fix_must_be_shown_and_sent_by_its_second_night(year, incidents, events, more):
    year.night(8, alarm("a"), second("b"), b="opened")
    year.night(9, *incidents, second("b"), **events)
    assert year.faults == [*more, Fault.LATE_FIX]


@pytest.mark.parametrize(("events", "faults"), [({"a": "withdrawn"}, []), ({}, [Fault.LATE_FIX])])
def test_a_dropped_culprit_needs_only_a_closing_message(year, events, faults):
    year.night(1, alarm("a"))
    year.night(0, ended=["a"], **events)
    year.night(0, ended=["a"])
    assert year.faults == faults


@pytest.mark.parametrize(
    "output",
    [
        Output(70, {}, []),
        Output(0, {"incidents": [alarm("a")], "notifications": {}}, [], ["a"]),
        Output(1, {"incidents": [alarm("a")], "notifications": {}}, ["unlisted"], ["a"]),
    ],
)
def test_a_command_must_work_and_agree_with_itself(year, output):
    year.show(2, output)
    assert year.faults == [Fault.BAD_COMMAND]


@pytest.mark.parametrize(
    ("fault", "allowed"), [(Fault.FALSE_ALARM, 1), (Fault.LATE_STEP, 2), (Fault.SENT_TWICE, 0)]
)
def test_a_target_is_missed_just_past_its_limit(fault, allowed):
    card = Scorecard([Violation(0, fault, "")] * allowed, due={Fault.LATE_STEP: 40})
    assert card.missed == []
    card.violations.append(Violation(0, fault, ""))
    assert card.missed == [fault]


def test_a_message_about_nothing_is_false(year):
    year.night(2, alarm("a"), ended=["x"], x="fixed")
    assert year.faults == [Fault.FALSE_ALARM]
