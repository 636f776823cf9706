"""What `doctor` found, for people and for programs."""

import math
from collections.abc import Iterator

from rich.text import Text

from stepwatch.job_results.diagnosis import Diagnosis
from stepwatch.measure.self_comparison import Reach, SelfComparison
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
    sampled = {compared: found for compared, found in diagnosis.rows.items() if compared.rounds[0]}
    if not sampled:
        return
    yield line(f"\nCompared {diagnosis.workload} with itself.", "bold")
    yield line(f"A change of these sizes is found {10 * POWER:.0f} times in 10:")
    table = [("benchmark", "pairs", "noise", "planned rounds", "most rounds")]
    reasons = [""]
    for compared, found in sampled.items():
        cells = ("", "", "")
        if found:
            cells = f"{100 * found.scatter:.1f} %", _reach(found.planned), _reach(found.most)
        table.append((compared.row.label, str(len(compared.pairs)), *cells))
        reason = _whole_turns(compared) if found else _why_unknown(compared)
        reasons.append(f"  {reason}" if reason else "")
    for text, reason in zip(columns(table), reasons, strict=True):
        yield line(text + reason)
    if left := len(diagnosis.rows) - len(sampled):
        rest = wording.counted(left, "other benchmark")
        yield line(f"Time ran out before {rest}. Raise --budget, or choose with --bench.")


def _reach(reach: Reach) -> str:
    if reach.size is None:
        return f"no verdict with {reach.rounds}"
    size = f"{math.ceil(100 * reach.size)} %" if reach.size else "any"
    return f"{size} with {reach.rounds}"


def _whole_turns(compared: SelfComparison) -> str:
    timed = compared.benchmark.type == "time"
    return f"in whole turns: it {compared.whole_turns}" if timed and compared.whole_turns else ""


def _why_unknown(compared: SelfComparison) -> str:
    if compared.skipped is not None:
        return f"skipped: {compared.skipped}"
    if any(compared.failures):
        return result_in_words(compared)
    if compared.difference and compared.difference.pairs > 1 and not compared.difference.interval:
        return "its values are not all positive"
    return "too few pairs; raise --budget"


def diagnosis_report(diagnosis: Diagnosis) -> JsonObject:
    return {
        "checks": [check._asdict() for check in diagnosis.checks],
        "workload": diagnosis.workload,
        "power": POWER,
        "rows": [
            {
                "benchmark": compared.row.benchmark,
                "params": compared.benchmark.named(compared.row),
                "env": compared.env,
                "pairs": len(compared.pairs),
                "method": compared.method,
                "whole_turns": compared.whole_turns or None,
                "noise": found.scatter if found else None,
                "planned": found.planned._asdict() if found else None,
                "most": found.most._asdict() if found else None,
                "reason": None if found else _why_unknown(compared),
            }
            for compared, found in diagnosis.rows.items()
        ],
    }
