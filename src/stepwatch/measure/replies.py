"""Turn what the probe says into records. It carries users' text and values, so trust nothing."""

import re
from typing import Any

import msgspec

from stepwatch.masking import current_masker, masked
from stepwatch.measure.processes import Message
from stepwatch.model.footprints import Footprint
from stepwatch.model.masked import masked_record
from stepwatch.model.records import Benchmark, Failure
from stepwatch.sources.commands import masked_end
from stepwatch.store.limits import oversized

_MESSAGE_LIMIT = 600
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")


def clean(text: str) -> str:
    """Valid UTF-8 that cannot drive a terminal, and holds no secret."""
    return masked(_printable(text))


def _printable(text: str) -> str:
    return _TERMINAL_CODES.sub("", text.encode(errors="replace").decode())


def failure_from(reply: Message, expected: bool | str = False) -> Failure:
    message, output = _printable(reply["message"]), _printable(reply.get("output", ""))
    mask = current_masker().around(message, output).text
    return Failure(
        cause=reply["cause"],
        message=mask(message)[:_MESSAGE_LIMIT],
        output=masked_end(output, mask),
        expected=expected if isinstance(expected, bool) else mask(expected) in mask(message),
    )


def footprint_from(reply: Message) -> Footprint | None:
    return msgspec.convert(reply.get("footprint"), Footprint | None)


def suite_from(greeting: Message) -> tuple[dict[str, Benchmark], dict[str, Failure]]:
    failures = {module: failure_from(each) for module, each in greeting["failures"].items()}
    benchmarks = {}
    for description in sorted(greeting.get("benchmarks", ()), key=_name):
        try:
            benchmarks[description["name"]] = msgspec.convert(description, Benchmark, strict=False)
        except ValueError as error:
            failures[description["name"]] = Failure("import", f"bad attribute: {error}")
    for name, reason in oversized(list(benchmarks.values())).items():
        del benchmarks[name]
        failures[name] = Failure("import", f"too large to store: {reason}. Give it fewer `params`.")
    return masked_record((benchmarks, failures))


def _name(description: dict[str, Any]) -> str:
    return str(description["name"])
