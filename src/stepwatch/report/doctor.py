"""What `doctor` found, for people and for programs."""

import math
from collections.abc import Iterator

from rich.text import Text

from stepwatch.job_results.doctor import Diagnosis
from stepwatch.measure.self_comparison import DetectableChange, SelfComparison
from stepwatch.model.records import JsonObject
from stepwatch.report import wording
from stepwatch.report.compare_wording import result_in_words
from stepwatch.report.formats.terminal import columns, line
from stepwatch.stats.sensitivity import POWER

_STYLES = {"ok": "", "warning": "yellow", "problem": "bold red"}


def diagnosis_summary(diagnosis: Diagnosis) -> Iterator[Text]:
    texts = columns([(each.status, each.name, each.found) for each in diagnosis.checks], "")
    for check, text in zip(diagnosis.checks, texts, strict=True):
        yield line(text, _STYLES[check.status])
        if check.cure:
            yield line(f"  → {check.cure}")
    sampled = {each: found for each, found in diagnosis.rows.items() if each.rounds[0]}
    if not sampled:
        return
    yield line(f"\nCompared {diagnosis.workload} with itself.", "bold")
    yield line(f"A change of these sizes is found {10 * POWER:.0f} times in 10:")
    table = [("benchmark", "pairs", "noise", "planned rounds", "most rounds")]
    reasons = [""]
    for comparison, found in sampled.items():
        cells = ("", "", "")
        if found:
            cells = (
                f"{100 * found.scatter:.1f} %",
                _change_in_words(found.planned),
                _change_in_words(found.most),
            )
        table.append((comparison.row.label, str(len(comparison.pairs)), *cells))
        reason = _whole_turns(comparison) if found else _why_unknown(comparison)
        reasons.append(f"  {reason}" if reason else "")
    for text, reason in zip(columns(table), reasons, strict=True):
        yield line(text + reason)
    if left := len(diagnosis.rows) - len(sampled):
        rest = wording.counted(left, "other benchmark")
        yield line(f"Time ran out before {rest}. Raise --budget, or choose with --bench.")


def _change_in_words(change: DetectableChange) -> str:
    if change.size is None:
        return f"no verdict with {change.rounds}"
    size = f"{math.ceil(100 * change.size)} %" if change.size else "any"
    return f"{size} with {change.rounds}"


def _whole_turns(comparison: SelfComparison) -> str:
    timed = comparison.benchmark.is_a_time
    return (
        f"in whole turns: it {comparison.whole_turns}" if timed and comparison.whole_turns else ""
    )


def _why_unknown(comparison: SelfComparison) -> str:
    if comparison.skipped is not None:
        return f"skipped: {comparison.skipped}"
    if any(comparison.failures):
        return result_in_words(comparison)
    if (
        comparison.difference
        and comparison.difference.pairs > 1
        and not comparison.difference.interval
    ):
        return "its values are not all positive"
    return "too few pairs; raise --budget"


def diagnosis_report(diagnosis: Diagnosis) -> JsonObject:
    return {
        "checks": [check._asdict() for check in diagnosis.checks],
        "workload": diagnosis.workload,
        "power": POWER,
        "rows": [
            {
                "benchmark": each.row.benchmark,
                "params": each.benchmark.named(each.row),
                "env": each.env,
                "pairs": len(each.pairs),
                "method": each.method,
                "whole_turns": each.whole_turns or None,
                "noise": found.scatter if found else None,
                "planned": found.planned._asdict() if found else None,
                "most": found.most._asdict() if found else None,
                "reason": None if found else _why_unknown(each),
            }
            for each, found in diagnosis.rows.items()
        ],
    }
