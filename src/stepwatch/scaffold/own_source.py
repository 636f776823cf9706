"""Where a CI runner can get stepwatch, which is on no package index."""

import json
import re
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from stepwatch.errors import BuildError, CannotMeasureError, UsageError
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git.checkout import Checkout, web_address

INSTALL_CURE = "Give --install a wheel, a clone of stepwatch, or an address such as git+https://…"


def own_source(given: str | None) -> str | Path | None:
    """Where to install stepwatch from: an address for pip, a local path, or None if unknown."""
    if given is None:
        return _installed_from()
    if re.fullmatch(r"(stepwatch\S* *@ *)?(git\+)?(https?|ssh)://[^\s{}]+", given):
        if re.search(r"https?://[^/]*@", given):
            raise UsageError("--install holds a password, which would be committed. Leave it out.")
        return given
    path = Path(given).expanduser().resolve()
    if (path / "pyproject.toml").is_file() or (path.is_file() and path.suffix in (".whl", ".gz")):
        return path
    raise UsageError(
        f"--install {given!r} is no address and no package here, and by name alone pip could "
        f"fetch a stranger's. {INSTALL_CURE}"
    )


def _installed_from() -> str | Path | None:
    origin = {}
    with suppress(metadata.PackageNotFoundError, ValueError):
        origin = json.loads(metadata.distribution("stepwatch").read_text("direct_url.json") or "")
    if not (url := origin.get("url")):
        return None
    commit = origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:"):
        path = Path(unquote(urlsplit(url).path))
        return _pushed_commit(path, commit) or (path if path.exists() else None)
    if commit:
        url = f"git+{web_address(url) or url}@{commit}"
    return url + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _pushed_commit(clone: Path, commit: str | None) -> str | None:
    """The clone's commit at its remote, if that holds exactly what is installed."""
    if not (clone / ".git").exists():
        return None
    checkout = Checkout(clone)
    edited = not commit and checkout.ask("status", "--porcelain", "--untracked-files=no")
    commit = commit or checkout.ask("rev-parse", "HEAD")
    pushed = checkout.ask("branch", "--remotes", "--contains", commit, f"{checkout.remote}/*")
    address = checkout.address
    return f"git+{address}@{commit}" if address and pushed and not edited else None


def as_package(source: Path) -> tuple[str, bytes]:
    """The name and content of a file that pip can install."""
    if source.is_file():
        return source.name, source.read_bytes()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        try:
            Uv(folder).run_with_index("", "build", "--wheel", "--out-dir", folder, source)
        except BuildError as error:
            raise CannotMeasureError(
                f"Cannot build a wheel of stepwatch from {source}. {INSTALL_CURE}\n{error.output}"
            ) from None
        (wheel,) = folder.glob("*.whl")
        return wheel.name, wheel.read_bytes()
