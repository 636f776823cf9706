"""This runner's name and hardware."""

import json
import os
import platform
import re
from pathlib import Path

from stepwatch.config import asv_api
from stepwatch.errors import UsageError
from stepwatch.sources.gpus import describe_gpus


def machine_name(given: str | None) -> str:
    name = given if given is not None else _name_in_asv() or platform.node() or "machine"
    if not name.strip(". ") or re.search(r'[<>:"/\\|?*\x00-\x1f]', name):
        raise UsageError(
            f"{name!r} cannot name a folder of results. Give --machine a name such as cpu-runner-1."
        )
    return name


def _name_in_asv() -> str | None:
    """The name given to `asv machine`, so that both tools add to the same series."""
    try:
        known = json.loads(Path("~/.asv-machine.json").expanduser().read_bytes())
        names = [name for name in known if name != "version"]
    except (OSError, ValueError, TypeError, RuntimeError):
        return None
    return names[0] if len(names) == 1 else None


def fingerprint() -> dict[str, str]:
    hardware = asv_api.describe_machine()
    hardware["host"] = hardware.pop("machine")
    if hasattr(os, "sched_getaffinity"):
        hardware["usable_cpus"] = str(len(os.sched_getaffinity(0)))
    return hardware | describe_gpus()
