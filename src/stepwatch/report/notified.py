"""What one run told people, and what it could not."""

from dataclasses import dataclass, field

from stepwatch.model import JsonObject
from stepwatch.report import wording


@dataclass
class Notified:
    sent: list[JsonObject] = field(default_factory=list)
    """Each has `channel`, `project`, `incident`, `event`, `title` and `url`."""
    failed: list[JsonObject] = field(default_factory=list)
    """The same with `error`, or only `channel` and `error` where nothing could be tried."""
    held: list[JsonObject] = field(default_factory=list)
    """New incidents beyond the limit of one run."""

    def lines(self) -> list[str]:
        lines = [_in_words(each) for each in self.sent]
        lines += [f"Failed: {_in_words(each)}: {each['error']}" for each in self.failed]
        if held := len({(each["project"], each["incident"]) for each in self.held}):
            lines.append(held_in_words(held))
        return lines


def held_in_words(count: int) -> str:
    return f"{wording.counted(count, 'more incident')} will follow in later runs (notify.max_new)."


def _in_words(record: JsonObject) -> str:
    if "event" not in record:
        return str(record["channel"])
    return f"{record['channel']}, {record['event']}: {record['title']} {record['url']}".rstrip()
