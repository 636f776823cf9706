"""Explain what a bisection has found, and say each part of that as soon as it is known."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from stepwatch.jobs.bisect.findings import Finding
from stepwatch.jobs.explain import Change, Explainer
from stepwatch.report.explanation import news_of

log = logging.getLogger(__name__)


def explain_findings(findings: Sequence[Finding], explainer: Explainer) -> None:
    """Explain those that last, or all where none does. None is explained twice."""
    for finding in [each for each in findings if each.culprit.lasts] or findings:
        if finding.is_explained or finding.culprit.failure:
            continue
        step = finding.to_explain
        bisector, is_worse = step.bisector, step.culprit.kind == "regression"
        change = Change(bisector.row, bisector.metric, is_worse, step.difference.levels)
        end = step.end if is_worse and step.culprit.lasts else None
        stages = explainer.explain(bisector.sampler, bisector.repository, step.sides, change, end)
        for explanation, patch in stages:
            earlier, finding.patch = finding.culprit.explanation, patch
            finding.culprit = replace(finding.culprit, explanation=explanation)
            for text in news_of(explanation, earlier):
                log.info("%s", text)
        finding.is_explained = True
