"""Where things lie within the site. Notifications link to them, so these paths never change."""

import re

from stepwatch.model.records import digest


def file_name(text: str) -> str:
    """Make a name that is safe in paths and URLs, and distinct even where case is ignored."""
    stem = re.sub(r"[^A-Za-z0-9_.]", "_", text).lstrip(".")[:80]
    if re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", stem):
        stem = f"_{stem}"  # Windows takes these for devices.
    elif re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,79}", text):
        return text
    return f"{stem}-{digest(text)[:6]}"


def incident_path(project: str, incident_id: str) -> str:
    return f"incidents/{file_name(project)}/{file_name(incident_id)}.html"
