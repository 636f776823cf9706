"""A commit's own version, for the metadata and version files that another commit's build made."""

import re
from collections.abc import Iterable

from packaging.version import InvalidVersion, Version

from stepwatch.sources.commit_sources import CommitSources

_MAY_STATE_IT = re.compile(r"(?i)(.*/)?[^/]*(version|about|build|meta|info|git|release)[^/]*")
_ALSO = "/__init__.py", "setup.py"
_MOST_READ = 50
_ASSIGNED = re.compile(rb"""(?im)^_*version_*\b[^=\n]*=\s*["']([^"'\n]+)["']""")
_AS_A_TUPLE = re.compile(rb"(?im)^(_*version_(tuple|info)\b.*= *)\(\d.*\)")


def is_stamp(path: str, content: bytes, version: str, commit: str, *, is_edit: bool) -> bool:
    """Whether a file was generated, or a tracked one edited, to say what was built."""
    marks = rf"""(^|["']){re.escape(version)}(["']|\s*\Z)|{commit[:7]}""".encode()
    return bool((is_edit or _MAY_STATE_IT.fullmatch(path)) and re.search(marks, content))


def file_stating(
    version: str, commit: CommitSources, paths: Iterable[str], modules: Iterable[str]
) -> str | None:
    """The tracked file that the build seems to have read its version from."""
    likely = [x for x in paths if x.endswith(_ALSO) or _MAY_STATE_IT.fullmatch(x)]
    contents = commit.read(".", [*modules, *sorted(likely, key=len)[:_MOST_READ]])
    stating = (path for path, content in contents.items() if _stated(content) == version)
    return min(stating, key=len, default=None)


def follows_tags(version: str, commit: CommitSources, name: str) -> bool:
    """Whether the build seems to have asked git for its version."""
    if not _normal(version):
        return False
    built, tagged = Version(version), _last_tagged(commit, name)
    return bool(built.is_devrelease or built.local) or bool(tagged and tagged[0] == built)


def version_in(commit: CommitSources, file: str) -> str | None:
    return _stated(commit.read(".", [file]).get(file, b""))


def version_by_tags(commit: CommitSources, name: str, built: str) -> str | None:
    """One that lies between the same releases as a build's would, in the style of `built`."""
    if not (tagged := _last_tagged(commit, name)):
        return None
    version, distance = tagged
    is_plain = not distance or built == Version(built).base_version
    return str(version) if is_plain else _normal(f"{version}.post{distance}")


def restamped(content: bytes, old: str, new: str) -> bytes:
    whole = rf"""(?m)(^|["']|^Version: ){re.escape(old)}(?=["']|\s*$)""".encode()
    content = re.sub(whole, rb"\g<1>" + new.encode(), content)
    return _AS_A_TUPLE.sub(rb"\g<1>" + repr(Version(new).release).encode(), content)


def with_commit(content: bytes, old: str, new: str) -> bytes:
    """Names the new commit wherever the old one stood, at the same length."""
    return re.sub(f"{old[:7]}[0-9a-f]*".encode(), lambda x: new[: len(x[0])].encode(), content)


def _last_tagged(commit: CommitSources, name: str) -> tuple[Version, int] | None:
    found = commit.repository.nearest_tag(commit.id, ("[0-9]*", "v[0-9]*", f"{name}-*[0-9]*"))
    version = found and _normal(found[0].removeprefix(f"{name}-"))
    return (Version(version), found[1]) if found and version else None


def _stated(content: bytes) -> str | None:
    assigned = _ASSIGNED.search(content)
    return _normal((assigned[1] if assigned else content[:100]).decode(errors="replace"))


def _normal(version: str) -> str | None:
    try:
        return str(Version(version))
    except InvalidVersion:
        return None
