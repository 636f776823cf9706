"""The result of `init`."""

from dataclasses import dataclass, field


@dataclass
class InitResult:
    """What `init` did. Paths are relative to the current folder."""

    config: str
    project: str | None
    found: str = ""
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    """What is left to do by hand."""
    install: str | None = None
    """What new workflows install stepwatch from."""
