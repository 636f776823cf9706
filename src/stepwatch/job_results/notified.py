"""The result of `notify`: what was sent, what failed and what was held back."""

from dataclasses import dataclass, field

from stepwatch.model.records import JsonObject


@dataclass
class Notified:
    sent: list[JsonObject] = field(default_factory=list)
    """Each has `channel`, `project`, `incident`, `event`, `title` and `url`."""
    failed: list[JsonObject] = field(default_factory=list)
    """The same with `error`, or only `channel` and `error` where nothing could be tried."""
    held: list[JsonObject] = field(default_factory=list)
    """New incidents beyond the limit of one run."""
