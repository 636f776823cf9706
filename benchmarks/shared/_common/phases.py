"""Divide the time of a call among phases, also where it passes through another library's code."""

import contextlib
import functools
import threading
import time

_INHERITED, _INTERRUPTED = object(), object()


class Phases:
    """Time belongs to the innermost phase, and to none while that is `None`.

    Only the thread that made this is timed, so phases never add up to more than its call.
    """

    def __init__(self, names):
        self._seconds = dict.fromkeys(names, 0.0)
        self._thread = threading.get_ident()
        self._current = self._since = None

    def counters(self):
        return {f"phase:{name}": seconds for name, seconds in self._seconds.items()}

    def switch(self, name):
        """Returns the phase that this ends."""
        previous = self._current
        if name != previous and threading.get_ident() == self._thread:
            now = time.perf_counter()
            if previous:
                self._seconds[previous] += now - self._since
            self._current, self._since = name, now
        return previous

    @contextlib.contextmanager
    def during(self, name):
        previous = self.switch(name)
        try:
            yield
        finally:
            self.switch(previous)

    @contextlib.contextmanager
    def watching(self, seams):
        """Each seam is a module or class, the name of its function, and `timed`'s phases."""
        originals = []
        try:
            for owner, name, *phases in seams:
                original = vars(owner).get(name, _INHERITED)
                setattr(owner, name, self.timed(getattr(owner, name), *phases))
                originals.append((owner, name, original))
            with self.during(None):
                yield
        finally:
            for owner, name, original in reversed(originals):
                if original is _INHERITED:
                    delattr(owner, name)
                else:
                    setattr(owner, name, original)

    def timed(self, function, phase, afterwards=_INTERRUPTED):
        """A call of the result is `phase`. Then comes `afterwards`, or the phase it interrupted."""
        switch = self.switch

        @functools.wraps(function, updated=())
        def in_phase(*arguments, **options):
            previous = switch(phase)
            try:
                return function(*arguments, **options)
            finally:
                switch(previous if afterwards is _INTERRUPTED else afterwards)

        return in_phase
