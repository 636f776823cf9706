"""Stacks in the file format of speedscope."""

from stepwatch.analysis.profiles.profile import Function
from stepwatch.analysis.profiles.stacks import LANE_NAMES, Stacks
from stepwatch.model.records import JsonObject


def speedscope(stacks: Stacks, unit: str, title: str) -> JsonObject:
    numbers: dict[Function, int] = {}
    weighted = sorted(x for x in zip(stacks.stacks, stacks.amounts.tolist(), strict=True) if x[1])
    profiles = []
    for lane, name in LANE_NAMES.items():
        if own := [(stack, amount) for stack, amount in weighted if stack.lane == lane]:
            samples = [[numbers.setdefault(f, len(numbers)) for f in s.functions] for s, _ in own]
            weights = [amount for _, amount in own]
            profile = {"type": "sampled", "name": name, "unit": unit, "samples": samples}
            profiles.append(
                profile | {"weights": weights, "startValue": 0, "endValue": sum(weights)}
            )
    return {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": title,
        "exporter": "stepwatch",
        "shared": {"frames": [{"name": each.name, "file": each.file} for each in numbers]},
        "profiles": profiles,
    }
