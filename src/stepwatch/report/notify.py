"""What `notify` prints."""

from stepwatch.job_results.notified import Notified
from stepwatch.model.records import JsonObject
from stepwatch.report import wording


def notified_lines(notified: Notified) -> list[str]:
    lines = [_in_words(each) for each in notified.sent]
    lines += [f"Failed: {_in_words(each)}: {each['error']}" for each in notified.failed]
    if held := len({(each["project"], each["incident"]) for each in notified.held}):
        lines.append(held_in_words(held))
    return lines


def held_in_words(count: int) -> str:
    return f"{wording.counted(count, 'more incident')} will follow in later runs (notify.max_new)."


def _in_words(record: JsonObject) -> str:
    if "event" not in record:
        return str(record["channel"])
    return f"{record['channel']}, {record['event']}: {record['title']} {record['url']}".rstrip()
