"""What was allocated at the peak, and where: by memray, or on CUDA by torch's allocator.

An allocation is its bytes, its number of blocks, and its frames as (file, line, function), the
outermost first.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from typing import Any, Iterator

_MOST_CUDA_EVENTS = 1_000_000
_NO_FRAME = ("", 0, "native code")


@contextlib.contextmanager
def _borrowing_from(tools: str) -> Iterator[None]:
    """Import from a folder of stepwatch's, and leave the benchmark only memray from there."""
    known, is_foreign = set(sys.modules), tools not in sys.path
    sys.path += [tools] * is_foreign
    yield
    if is_foreign:
        sys.path.remove(tools)
        for name in sys.modules.keys() - known:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if file.startswith(tools) and not name.startswith("memray"):
                del sys.modules[name]


@contextlib.contextmanager
def on_the_host(tools: str, folder: str) -> Iterator[list[Any]]:
    """The list is filled when the block ends."""
    found: list[Any] = []
    path = os.path.join(folder, "memray.bin")
    with _borrowing_from(tools):
        memray = importlib.import_module("memray")
        brief = memray.FileFormat.AGGREGATED_ALLOCATIONS
        tracker = memray.Tracker(path, trace_python_allocators=True, file_format=brief)
    with tracker:
        yield found
    with _borrowing_from(tools):
        for record in memray.FileReader(path).get_high_watermark_allocation_records():
            frames = [(file, line, name) for name, file, line in reversed(record.stack_trace())]
            found.append((record.size, record.n_allocations, frames))


@contextlib.contextmanager
def on_cuda() -> Iterator[list[Any]]:
    found: list[Any] = []
    torch = importlib.import_module("torch")
    memory = torch.cuda.memory
    memory._record_memory_history(context="alloc", stacks="python", max_entries=_MOST_CUDA_EVENTS)
    # On autograd's own threads no Python frame would say whose backward pass it is.
    with torch.autograd.set_multithreading_enabled(False):
        yield found
    for events in memory._snapshot()["device_traces"]:
        for event in _alive_at_the_peak(events):
            frames = [(x["filename"], x["line"], x["name"]) for x in reversed(event["frames"])]
            found.append((event["size"], 1, frames or [_NO_FRAME]))


def _alive_at_the_peak(events: list[Any]) -> list[Any]:
    def replay(until: int) -> tuple[dict[int, Any], int]:
        alive: dict[int, Any] = {}
        held = peak = peak_at = 0
        for number, event in enumerate(events[:until], 1):
            if event["action"] == "alloc":
                alive[event["addr"]] = event
                held += event["size"]
            elif event["action"] == "free_requested" and event["addr"] in alive:
                held -= alive.pop(event["addr"])["size"]
            if held > peak:
                peak, peak_at = held, number
        return alive, peak_at

    return list(replay(replay(len(events))[1])[0].values())
