"""The requirements that a user's file or virtual environment describes. Nothing there is run."""

import dataclasses
import json
import os
import re
import tempfile
import tomllib
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from stepwatch.config.packaging_files import (
    parse_requirement,
    read_metadata,
    requirement_lines,
    text_of,
)
from stepwatch.errors import BuildError, UsageError
from stepwatch.masking import masked
from stepwatch.model.package_diff import PYTHON
from stepwatch.sources.environments.local_copies import copy_of
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.requirements import without_marker

_IS_A_LOCK = re.compile(r"(?m)^\[\[packages?\]\]")
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_LISTS_OF_PLACES = {
    "-f": "find_links",
    "--find-links": "find_links",
    "--extra-index-url": "extra_index_urls",
    "--trusted-host": "trusted_hosts",
}


def packages_of_venv(folder: Path, cache_dir: Path) -> dict[str, str]:
    """Return what is installed, with the version of Python."""
    sites = sorted(folder.glob("lib/python*/site-packages"))
    if not sites:
        raise UsageError(
            f"{folder} is no virtual environment: it has no lib/python*/site-packages. "
            "Name the environment's top folder."
        )
    packages = {PYTHON: re.sub(r"^python", "", sites[0].parent.name)}
    for each in distributions(path=[str(sites[0])]):
        origin = json.loads(each.read_text("direct_url.json") or "{}")
        local = _local_path(origin.get("url", ""))
        # A wheel that was installed from a file need not have been kept.
        is_gone = bool(local and "archive_info" in origin and not local.exists())
        if name := each.metadata["Name"]:
            found = _address(origin, cache_dir, name) if origin and not is_gone else each.version
            packages[canonicalize_name(name)] = found
    return packages


def _address(origin: dict[str, Any], cache_dir: Path, name: str) -> str:
    vcs, part = origin.get("vcs_info"), origin.get("subdirectory")
    url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
    if local := _local_path(url):
        url = _copied(local, cache_dir, name)
    return f"@ {url}" + f"#subdirectory={part}" * bool(part)


def _local_path(address: str) -> Path | None:
    return Path(url2pathname(urlsplit(address).path)) if address.startswith("file:") else None


def _copied(local: Path, cache_dir: Path, asked_as: str) -> str:
    if not local.exists():
        raise UsageError(
            f"{asked_as} comes from {local}, which does not exist. Name a version in its place, "
            "as `pip list --format=freeze` does."
        )
    return copy_of(local.resolve(), cache_dir).as_uri()


def requirements_of_file(
    path: Path, uv: Uv, cache_dir: Path, read: tuple[Path, ...] = ()
) -> Iterator[str]:
    """Yield the lines of a requirements file or a lock. The indexes that it names go to `uv`."""
    try:
        # PowerShell saves the output of `pip freeze` as UTF-16.
        text = path.read_text(json.detect_encoding(path.read_bytes()), errors="replace")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Correct its path.") from None
    if _IS_A_LOCK.search(text):
        text = _exported(text, path, uv)
    for line in map(os.path.expandvars, requirement_lines(text)):
        flag, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", line)
        place = value if "://" in value else str((path.parent / value).resolve())
        if flag in ("-r", "--requirement"):
            if Path(place) not in read:
                yield from requirements_of_file(Path(place), uv, cache_dir, (*read, path.resolve()))
        elif flag in ("-c", "--constraint"):
            yield f"-c {place}"
        elif flag in ("", "-e", "--editable"):
            yield _requirement(value, path, cache_dir)
        elif flag in ("-i", "--index-url"):
            uv.use_index(value)
        elif flag == "--no-index":
            uv.pip = dataclasses.replace(uv.pip, no_index=True)
        elif setting := _LISTS_OF_PLACES.get(flag):
            listed: Any = *getattr(uv.pip, setting), place if setting == "find_links" else value
            uv.pip = dataclasses.replace(uv.pip, **{setting: listed})


def _requirement(line: str, file: Path, cache_dir: Path) -> str:
    """Return the line, with a copy in place of anything local."""
    wanted = without_marker(line)
    marker, parsed = line.removeprefix(wanted), parse_requirement(line)
    if parsed and not re.fullmatch(r"[^@]*\.(whl|tar\.gz)", wanted):
        if local := _local_path(parsed.url or ""):
            parsed.url = _copied(local, cache_dir, parsed.name)
        return str(parsed) if local else line
    if re.match(r"(?!file:)[\w+]+://", wanted):
        return line
    name, bracket, extras = wanted.partition("[")
    if re.match(r"file:|[./]|.*/|.*\.(whl|tar\.gz)$", name):
        # pip takes a path from the folder that it runs in, and a lock from its own.
        local = _local_path(name) or (Path.cwd() if Path(name).exists() else file.parent) / name
        copy, project = _copied(local, cache_dir, f"A line of {file}"), read_metadata(local).name
        return f"{project}{bracket}{extras} @ " * bool(project) + f"{copy} {marker}".rstrip()
    raise UsageError(
        f"{file} has the line {masked(line)[:80]!r}, which is no requirement. "
        "Give the output of `pip freeze`, a requirements file, uv.lock or pylock.toml."
    )


def _exported(text: str, path: Path, uv: Uv) -> str:
    """Return a lock as the text of a requirements file, without the project that it is for."""
    try:
        lock = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct it.") from None
    if "lock-version" in lock:
        return "\n".join(map(_line_of_pylock, lock["packages"]))
    if "version" not in lock:
        raise UsageError(f"uv cannot read the lock {path}. Export it as a requirements file.")
    own = (x["name"] for x in lock["package"] if "." in x.get("source", {}).values())
    with tempfile.TemporaryDirectory(dir=uv.folder) as temporary:
        folder = Path(temporary)
        if project := next(own, None):
            (folder / "pyproject.toml").write_text(f'[project]\nname = "{project}"\nversion = "0"')
            copy, flags = "uv.lock", ["--project", temporary, "--no-emit-workspace"]
        else:
            (folder / "script.py").write_text("# /// script\n# dependencies = []\n# ///\n")
            copy, flags = "script.py.lock", ["--script", str(folder / "script.py")]
        (folder / copy).write_text(text, "utf-8")
        output = "--no-hashes", "--output-file", folder / "lines.txt"
        try:
            uv.run_or_raise("uv cannot read it", "export", "--quiet", "--frozen", *flags, *output)
        except BuildError as error:
            raise UsageError(f"{path} is no lock that uv can read:\n{error.output}") from None
        return text_of(folder / "lines.txt")


def _line_of_pylock(package: dict[str, Any]) -> str:
    if directory := package.get("directory"):
        return os.path.join(".", directory["path"])
    if vcs := package.get("vcs"):
        wanted = f" @ {vcs['type']}+{vcs['url']}@{vcs['commit-id']}"
    else:
        wanted = f" @ {x['url']}" if "url" in (x := package.get("archive", {})) else ""
    marker = package.get("marker")
    wanted = wanted or f"=={package['version']}"
    return f"{package['name']}{wanted}" + f" ; {marker}" * bool(marker)
