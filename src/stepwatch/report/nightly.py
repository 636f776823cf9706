"""What `nightly` prints, for people and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import cast

from rich.text import Text

from stepwatch.analysis.detect.comparisons import is_gradual
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.news import News
from stepwatch.job_results.night import Night, Planned, Visit
from stepwatch.model.checks import Check
from stepwatch.model.culprits import Bisection
from stepwatch.model.records import JsonObject
from stepwatch.report import today, wording
from stepwatch.report.detect import incident_summary
from stepwatch.report.formats.bisect_json import bisect_report
from stepwatch.report.formats.json_report import detect_report, failure_report
from stepwatch.report.formats.terminal import columns, line
from stepwatch.report.news import OPEN_FROM_BEFORE, endings, news_in_words, sections_of
from stepwatch.report.notify import notified_lines
from stepwatch.report.run import failures_summary, skips_in_words

_INCIDENTS_SHOWN = 10
_QUESTIONS = {
    "standing": "for whether it is still slow",
    "culprit": "against a culprit",
    "edit": "across an edit of the suite",
    "baseline": "against an old revision",
}


def night_summary(night: Night) -> Iterator[Text]:
    if night.plan is not None:
        yield from _plan(night, night.plan)
        return
    for visit in night.visits:
        findings = night.findings.get(visit.project)
        if findings or visit.measured or night.shard:
            verdict = f" {wording.headline(findings)}" if findings else ""
            yield line(f"{visit.project}:{verdict}", "bold")
            yield line(f"  {_work(visit)}")
            yield from failures_summary(visit.failures)
        if findings:
            yield from _news(visit.news, findings)
        yield line("")
    yield from (line(x, "yellow") for x in night.remarks if x not in night.all_problems)
    yield from map(line, notified_lines(night.notified))
    if night.site:
        yield line(f"The site is at {night.site}")
    yield line(f"Took {duration(night.seconds)} of {duration(night.budget)}.", "bold")


def _news(news: News, findings: Findings) -> Iterator[Text]:
    yield line(f"  {news_in_words(news)}")
    yield from (line(f"  [{name}] {why}") for name, why in endings(findings, news))
    for title, incidents in sections_of(findings, news):
        yield line("")
        yield line(f"{title}:", "bold")
        shown = incidents[:_INCIDENTS_SHOWN]
        if title == OPEN_FROM_BEFORE:
            yield from map(line, columns([_in_brief(each) for each in shown]))
        else:
            yield from (text for each in shown for text in incident_summary(each))
        if hidden := len(incidents) - len(shown):
            yield line(f"  and {hidden} more, which `stepwatch detect` lists", "dim")


def _in_brief(incident: Incident) -> list[str]:
    lead = incident.lead
    standing = today.standing_in_words(incident) or wording.change_in_words(lead)
    if incident.culprit:
        standing += f". Bisection found {wording.culprit_in_words(incident.culprit)}."
    start = incident.before if incident.gradual else incident.after
    return [f"[{incident.id}]", wording.row_label(lead), f"since {start.label}", standing]


def duration(seconds: float) -> str:
    if seconds < 300:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return " ".join([f"{hours} h"] * (hours > 0) + [f"{minutes} min"] * (minutes > 0))


def _work(visit: Visit) -> str:
    measured = wording.counted(len(visit.measured), "revision")
    parts = [f"Measured {measured}." if visit.measured else "Nothing new to measure."]
    parts += [f"Left out {_untouched(len(left_out))}."] if (left_out := _left_out(visit)) else []
    parts += [skips_in_words(visit.skipped)] if visit.skipped else []
    # A search that was resumed is one suspect, with its last outcome.
    if outcomes := Counter({each.id: _outcome(each) for each in visit.bisections}.values()):
        tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        parts.append(f"Looked into {wording.counted(outcomes.total(), 'suspect')}: {tally}.")
    if checked := Counter(each.question for each in visit.checks for _ in each.rows):
        rows = (f"{wording.counted(n, 'row')} {_QUESTIONS[name]}" for name, n in checked.items())
        parts.append(f"Checked {', '.join(rows)}.")
    if visit.unmeasured:
        parts.append(f"{wording.counted(visit.unmeasured, 'revision')} left for later nights.")
    return " ".join(parts)


def _left_out(visit: Visit) -> list[str]:
    return sorted(visit.passed - visit.measured.keys())


def _untouched(count: int) -> str:
    return f"{wording.counted(count, 'commit')} that edit{'s' * (count == 1)} nothing a row uses"


def _outcome(bisection: Bisection) -> str:
    if bisection.culprits:
        return "traced"
    if is_gradual(bisection):
        return "gradual"
    return "level when measured again" if bisection.verdict == "none" else "undecided"


def _plan(night: Night, plan: list[Planned]) -> Iterator[Text]:
    for each in plan:
        noun = "release" if each.releases else "commit"
        yield line(f"{each.project}, {each.env}", "bold")
        if each.chosen:
            names = wording.some_of(x if each.releases else x[:10] for x in each.chosen)
            anchor = " and an anchor" if each.anchored else ""
            time = f"about {duration(each.seconds)}" if each.seconds else "no cost is recorded yet"
            found = wording.counted(each.new, f"new {noun}")
            yield line(f"  Measure {len(each.chosen)} of {found} ({names}){anchor}: {time}.")
        else:
            yield line(f"  No new {noun}.")
        if each.untouched:
            yield line(f"  Leave out {_untouched(each.untouched)}.")
        if each.incidents:
            yield line(f"  Confirm and bisect {', '.join(each.incidents)}.")
        if each.checks:
            yield line(f"  Make {wording.counted(each.checks, 'check')} of two revisions.")
        if each.gaps:
            time = f": about {duration(each.seconds_for_gaps)} for all" if each.cost else ""
            yield line(f"  With time left, fill in {wording.counted(each.gaps, noun)}{time}.")
    new, whole = _expected(night, plan)
    if new is None or whole is None:
        yield line(f"Expected: unknown until a first night, and at most {duration(night.budget)}.")
    else:
        expected = f"{duration(new)} for what is new, and {duration(whole)} with the gaps"
        yield line(
            f"Expected: {expected}. Following up comes on top, within {duration(night.budget)}."
        )


def _expected(night: Night, plan: list[Planned]) -> tuple[float | None, float | None]:
    if any(each.seconds is None for each in plan):
        return None, None
    new = sum(each.seconds or 0 for each in plan)
    gaps = sum(each.seconds_for_gaps for each in plan)
    return min(new, night.budget), min(new + gaps, night.budget)


def night_report(night: Night) -> JsonObject:
    """`detect`'s keys over all projects, each entry with its project, and the night's own."""
    reports = {name: detect_report(findings) for name, findings in night.findings.items()}
    report: JsonObject = {"points": sum(each.table.points for each in night.findings.values())}
    for key in (
        "skipped_files",
        "changes",
        "incidents",
        "former_incidents",
        "inconclusive",
        "breaks",
    ):
        report[key] = [
            {**entry, "project": name}
            for name, each in reports.items()
            for entry in cast(list[JsonObject], each[key])
        ]
    report |= {
        "projects": [_visit_report(visit) for visit in night.visits],
        "problems": list(night.all_problems),
        "site": str(night.site) if night.site else None,
        "notifications": vars(night.notified),
        "budget": night.budget,
        "seconds": round(night.seconds, 1),
    }
    if night.plan is not None:
        report["plan"] = [*map(vars, night.plan)]
        report["expected_seconds"] = _expected(night, night.plan)[1]
    return report


def _visit_report(visit: Visit) -> JsonObject:
    return {
        "project": visit.project,
        "measured": [each.name for each in visit.measured.values()],
        "anchors": [r.name for r in visit.anchors.values() if r.id not in visit.measured],
        "untouched": _left_out(visit),
        "rounds": visit.rounds,
        "failures": [failure_report(each) for each in visit.failures],
        "skipped": visit.skipped,
        "bisections": [bisect_report(each) for each in visit.bisections],
        "checks": [_check_report(each) for each in visit.checks],
        "news": vars(visit.news),
        "unmeasured": visit.unmeasured,
        "missing_shards": [str(shard) for shard in visit.missing_shards],
        "notes": list(dict.fromkeys(visit.notes)),
    }


def _check_report(check: Check) -> JsonObject:
    rows = [
        {"row": x.row.label, "verdict": x.verdict, "ratio": x.ratio, "interval": x.interval}
        for x in check.rows
    ]
    ends = {"before": check.before.name, "after": check.after.name}
    return {"question": check.question, "env": check.env, **ends, "rows": rows}
