"""A torch with three cards that only keeps books. Its time passes on the toy's clock."""

TORCH = """
import contextlib, os, sys, time, toy

class Card:
    def __init__(self):
        self.is_started, self.events = False, []
        self.queued = self.held = self.peak = self.reserved = 0

cards = [Card(), Card(), Card()]

def use(index):
    cards[index].is_started = True
    return cards[index]

def spend(seconds):
    toy.elapsed = getattr(toy, "elapsed", 0) + seconds
    time.sleep(seconds * bool(os.environ.get("KERNELS_TAKE_TIME")))

class _C:
    _cuda_hasPrimaryContext = lambda index: cards[index].is_started

class autograd:
    has_threads = True

    @contextlib.contextmanager
    def set_multithreading_enabled(mode):
        autograd.has_threads = mode
        yield
        autograd.has_threads = True

class cuda:
    is_pluggable = False
    is_initialized = lambda: any(card.is_started for card in cards)
    device_count = lambda: len(cards)
    max_memory_allocated = lambda index: cuda._with_statistics(index).peak
    max_memory_reserved = lambda index: cuda._with_statistics(index).reserved

    def synchronize(index):
        spend(use(index).queued)
        cards[index].queued = 0

    def empty_cache():
        for card in cards:
            card.reserved = card.held

    def reset_peak_memory_stats(index):
        cuda._with_statistics(index).peak = cards[index].held

    def _with_statistics(index):
        if cuda.is_pluggable:
            raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")
        return cards[index]

    class memory:
        def _record_memory_history(enabled="all", context="all", stacks="all", max_entries=1):
            for card in cards:
                card.events.clear()

        def _snapshot():
            return {"segments": [], "device_traces": [card.events for card in cards]}

def launch(seconds, index=0):
    if os.environ.get("CUDA_LAUNCH_BLOCKING") == "1":
        spend(seconds)
    else:
        use(index).queued += seconds

def empty(size, index=0, has_frames=True):
    card, frames, frame = use(index), [], has_frames and sys._getframe(1)
    while frame:
        code = frame.f_code
        frames.append({"filename": code.co_filename, "line": frame.f_lineno, "name": code.co_name})
        frame = frame.f_back
    event = {"action": "alloc", "addr": len(card.events), "size": size, "frames": frames}
    card.events.append(event)
    card.held += size
    card.peak = max(card.peak, card.held)
    if card.held > card.reserved:
        card.reserved = 2 * card.held
        spend(1)
    return card, event

def free(block):
    card, event = block
    for action in ("free_requested", "free_completed"):
        card.events.append({**event, "action": action, "frames": []})
    card.held -= event["size"]

def backward(size):
    free(empty(size, has_frames=not autograd.has_threads))
"""
FILES = {"src/torch.py": TORCH}
