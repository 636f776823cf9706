"""Find out how this system can keep a process from writing to the user's files."""

import json
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from stepwatch.measure.isolation.layout import is_within
from stepwatch.measure.processes import PROBE_FOLDER, Message

_METHODS = ("mounts", "landlock") if sys.platform == "linux" else ("seatbelt",)


class Guard:
    """The other end is `probe/guard.py`. `writable` are the folders that rounds must write to."""

    def __init__(self, folder: Path, writable: Sequence[Path]) -> None:
        self._folder = folder
        self._writable = [*map(str, writable)]

    @cached_property
    def method(self) -> str | None:
        """The first that is seen to refuse a write here. Containers forbid some."""
        return next(filter(self._works, _METHODS), None)

    @property
    def view(self) -> str:
        """What to put before the path of a guarded file, to read it."""
        return self._view_for(self.method)

    def against(self, paths: Sequence[str], linked: Sequence[str]) -> Message | None:
        """What a process needs to guard these paths. It reaches `linked` ones without the view."""
        if not paths:
            return None
        apart = [x for x in linked if not any(is_within(each, [x]) for each in self._writable)]
        return self._request(self.method, paths, self._writable) | {"linked": apart}

    def _view_for(self, method: str | None) -> str:
        return str(self._folder / "view") if method == "mounts" else ""

    def _request(self, method: str | None, paths: Sequence[str], writable: list[str]) -> Message:
        view = self._view_for(method)
        return {"method": method, "paths": paths, "view": view, "writable": writable, "linked": []}

    def _works(self, method: str) -> bool:
        trial = self._folder / "trial"
        trial.mkdir(parents=True, exist_ok=True)
        (trial / "file").write_text("kept")
        request = json.dumps(self._request(method, [str(trial)], []))
        command = [sys.executable, "-I", "-S", str(PROBE_FOLDER / "guard.py"), request]
        return subprocess.run(command, capture_output=True).returncode == 0
