"""Which search an incident's page shows."""

from types import SimpleNamespace as Fake

from stepwatch.report.site.trail import bisection_of


def bisection(row, good="a", culprits=()):
    return Fake(row=Fake(label=row), good=Fake(id=good), bad=Fake(id="z"), culprits=culprits)


def shown(culprit, *bisections):
    change = Fake(series=Fake(row=Fake(label="time_fit")), now=None)
    incident = Fake(changes=[change], span=(Fake(id="a"), Fake(id="z")), culprit=culprit)
    return bisection_of(incident, Fake(bisections=[(None, each) for each in bisections]))


def test_a_search_of_another_row_or_range_is_not_the_incidents():
    own, others = bisection("time_fit"), [bisection("time_load"), bisection("time_fit", good="b")]
    assert shown(None, own, *others) is own
    assert shown(None, *others) is None


def test_the_search_that_found_the_culprit_goes_before_a_later_one():
    finder = bisection("time_load", good="b", culprits=["m"])
    assert shown("m", finder, bisection("time_fit")) is finder
