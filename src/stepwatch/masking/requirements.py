"""Hand uv the secrets of a requirement's address in variables, so that no lock file holds them."""

import hashlib
import itertools
from pathlib import Path

from stepwatch.masking import masked, remember, replaced
from stepwatch.masking.known import secrets_in
from stepwatch.masking.shapes import secret_spans

HIDDEN_IN_VARIABLES: dict[str, str] = {}
"""What the tools that install need in their environment."""


def with_variables_for_secrets(line: str) -> str:
    """The line stays the same when a token is replaced, and so do its lock and its environment."""
    remember(secrets_in(line))
    stem = "STEPWATCH_" + hashlib.sha256(masked(line).encode()).hexdigest()[:8].upper()

    def variable_for(secret: str) -> str:
        names = (f"{stem}_{number}" for number in itertools.count())
        name = next(x for x in names if HIDDEN_IN_VARIABLES.setdefault(x, secret) == secret)
        return f"${{{name}}}"

    return replaced(line, secret_spans(line), variable_for)


def mask_origins(venv: Path) -> None:
    """uv notes where each package came from, without the login but with any signature."""
    for note in venv.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        note.write_text(masked(note.read_text("utf-8")), "utf-8")
