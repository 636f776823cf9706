"""What an installed package's metadata says about where it came from."""

import email
import re
from pathlib import Path

from stepwatch.config.packaging_files import text_of

_LABELS = ("source", "repo", "code", "github", "gitlab", "home", "")
_ON_A_FORGE = re.compile(
    r"https?://(?:www\.)?((?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)"
    r"/(?!sponsors/|orgs/)[\w.-]+/[\w.-]+)"
)
_A_REPOSITORY = re.compile(r"(?:git\+)?((?:https|file)://\S+)")
_SAYS_SOURCE = _LABELS[:3]


def repository_address(metadata: Path) -> str | None:
    """Return the repository that a dist-info folder names, going by its likeliest link."""
    message = email.message_from_string(text_of(metadata / "METADATA"))
    links = [*message.get_all("Project-URL", []), f"home, {message['Home-page']}"]
    labelled = [(name.lower(), url.strip()) for name, _, url in (x.partition(",") for x in links)]
    for wanted in _LABELS:
        for url in (url for label, url in labelled if wanted in label):
            if found := _ON_A_FORGE.match(url):
                return f"https://{found[1]}"
            if wanted in _SAYS_SOURCE and (found := _A_REPOSITORY.fullmatch(url)):
                return found[1]
    return None


def is_compiled(metadata: Path) -> bool:
    return "Root-Is-Purelib: false" in text_of(metadata / "WHEEL")
