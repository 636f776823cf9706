"""Other tools' units as the store's, so that a series survives a change from ns to µs."""

import re
from typing import NamedTuple

_IN_A_SECOND = {
    spelling: count
    for count, spellings in {
        1e12: "ps picosecond",
        1e9: "ns nsec nanosecond",
        1e6: "us µs \N{GREEK SMALL LETTER MU}s usec microsecond",
        1e3: "ms msec millisecond",
        1: "s sec second",
        1 / 60: "min minute",
    }.items()
    for word in spellings.split()
    for spelling in (word, word if word.endswith("s") else f"{word}s")
}
_BYTES = {"B": 1, "byte": 1, "bytes": 1, "Bytes": 1, "kB": 1000} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("KMGT", start=1)
    for suffix, base in (("B", 1000), ("iB", 1024))
}
_CALLS = {"op", "ops", "iter", "iters", "it", "iteration", "iterations", "call", "calls"}


class Quantity(NamedTuple):
    value: float
    unit: str
    higher_is_better: bool


def is_rate(unit: str) -> bool:
    return _parts(unit)[1].lower() in _IN_A_SECOND


def converted(value: float, unit: str, higher_is_better: bool | None) -> Quantity:
    """Calls in a second become seconds for a call. With no direction given, a rate should rise."""
    (amount, per), rate = _parts(unit), is_rate(unit)
    higher = rate if higher_is_better is None else higher_is_better
    if not per or per.lower() in _CALLS:
        if amount.lower() in _IN_A_SECOND:
            return Quantity(value / _IN_A_SECOND[amount.lower()], "seconds", higher)
        if amount in _BYTES:
            return Quantity(value * _BYTES[amount], "bytes", higher)
    elif rate:
        each_second = value * _IN_A_SECOND[per.lower()]
        if amount.lower() in _CALLS and higher:
            return Quantity(1 / each_second if each_second > 0 else float("nan"), "seconds", False)
        if amount in _BYTES:
            return Quantity(each_second * (_BYTES[amount] / 1e6), "MB/s", higher)
    return Quantity(value, unit.strip() or "unit", higher)


def _parts(unit: str) -> tuple[str, str]:
    """What is counted, and what it is counted for."""
    amount, *per = re.split(r"/| per ", unit, maxsplit=1)
    return amount.strip(), "".join(per).strip()
