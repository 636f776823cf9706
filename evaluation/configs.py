"""A real config, for the programs that write a copy of it into another folder."""

from pathlib import Path
from typing import Any

import json5


def movable(config: Path) -> dict[str, Any]:
    """Its settings, with absolute paths to the suite and the environments."""

    def absolute(path: str) -> str:
        return str((config.parent / path).resolve())

    settings: dict[str, Any] = json5.loads(config.read_text())
    settings |= {key: absolute(settings[key]) for key in ("benchmark_dir", "env_dir")}
    ours = settings.setdefault("stepwatch", {})
    ours["suite_dirs"] = [*map(absolute, ours.get("suite_dirs", []))]
    return settings
