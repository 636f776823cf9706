"""What is learnt from a wheel, and whether it holds for another commit."""

import email
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import msgspec

from stepwatch.config.packaging_files import PACKAGING_FILES, Metadata
from stepwatch.model.records import digest
from stepwatch.sources.commit_sources import CommitSources, inside, joined
from stepwatch.sources.compiled import SOURCE_SUFFIXES
from stepwatch.sources.wheels import versions
from stepwatch.sources.wheels.tracing import source_of, trace

Kind = Literal["copied", "compiled", "compiled from Python", "generated"]

_BINARY = re.compile(r".*\.(so(\.\d+)*|dylib|a)")
_LEFT_BY_A_COMPILER = (*SOURCE_SUFFIXES, ".h", ".hpp", ".pc")
_UNREAD = re.compile(
    r"(?i)(.*/)?((readme|licen[cs]e|copying|notice|authors|change(s|log)|history|news)(\.txt)?"
    r"|.*\.(md|rst))|(docs?|\.github)/.*|\.[^/]*\.ya?ml|tox\.ini|noxfile\.py|uv\.lock"
)
_RUNS_LATER = re.compile(r"(.*/)?(tests?|examples?|bench(es|marks?)|asv_\w+)/.*\.py")
_LISTS_REQUIREMENTS = re.compile(r"(?i)(.*/)?[^/]*(require|reqs|deps|dependenc)[^/]*(/[^/]*\.txt)?")
_HOOKS = {"hatch.toml", "hatch_build.py", "pdm_build.py"}
_LISTS_A_FOLDER = re.compile(r"\b(r?i?glob|listdir|iterdir|scandir|iter_modules|walk)\(")
_STATES_THE_VERSION = re.compile(
    rb"(?im)^_*(version\w*|build|major|minor|micro|patch|release)_*\b[^=\n]*=.*"
)


class Wheel(NamedTuple):
    files: dict[str, bytes]
    """What it puts on the path, without its metadata."""
    info: dict[str, bytes]
    scripts: dict[str, bytes]
    executable: set[str]

    @property
    def metadata_path(self) -> str:
        return next(path for path in self.info if re.fullmatch(r"[^/]+/METADATA", path))


class WheelRecord(msgspec.Struct, frozen=True):
    commit: str
    name: str
    version: str
    version_file: str | None
    follows_tags: bool
    links: dict[str, str]
    generated: list[str]
    stamps: list[str]
    """Those of the generated files that state the version."""
    scripts: dict[str, str]
    """The source of each program that is only copied."""
    kind: Kind
    """How the files were made that the commit lacks, other than the stamps."""
    inputs: list[str]
    """Files and folders that a build depends on, beyond what its kind implies."""
    fingerprint: str = ""


def read_wheel(path: Path) -> Wheel:
    wheel = Wheel({}, {}, {}, set())
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member.filename)
            top, _, rest = name.partition("/")
            # What setuptools adds for a namespace would look for the package beside itself.
            if member.is_dir() or {"", ".."} & {*name.split("/")} or top.endswith("-nspkg.pth"):
                continue
            if top.endswith(".dist-info"):
                wheel.info[name] = archive.read(member)
            elif not top.endswith(".data"):
                wheel.files[name] = archive.read(member)
            elif rest.startswith("scripts/"):
                wheel.scripts[PurePosixPath(name).name] = archive.read(member)
            if member.external_attr >> 16 & 0o100:
                wheel.executable.add(name)
    return wheel


def learn(wheel: Wheel, commit: CommitSources, folder: str) -> WheelRecord:
    metadata = email.message_from_bytes(wheel.info[wheel.metadata_path])
    version = metadata["Version"]
    links, generated, doubtful = trace(wheel.files, commit.blobs, folder)
    edited = {x: source for x in generated if (source := source_of(x, links)) in commit.blobs}
    stamps = [
        path
        for path in generated
        if not _BINARY.fullmatch(path)
        and versions.is_stamp(path, wheel.files[path], version, commit.id, is_edit=path in edited)
    ]
    scripts = dict(_script_sources(wheel, commit))
    made = {*generated} - {*stamps}
    made_programs = [text for name, text in wheel.scripts.items() if name not in scripts]
    near = (x for x in commit.blobs if inside(x, folder) and not _RUNS_LATER.fullmatch(x))
    modules = [source for source in links.values() if source.endswith(".py")]
    stated = commit.metadata(folder).version
    record = WheelRecord(
        commit.id,
        metadata["Name"],
        version,
        None if stated else versions.file_stating(version, commit, near, modules),
        not stated and versions.follows_tags(version, commit, metadata["Name"]),
        links,
        generated,
        stamps,
        scripts,
        _kind(made, made_programs, links, commit),
        [*doubtful, *filter(None, edited.values())],
    )
    return msgspec.structs.replace(record, fingerprint=_fingerprint(record, commit, folder))


def fits(record: WheelRecord, commit: CommitSources, folder: str) -> bool:
    """For a commit whose packaging files say the same as those that the wheel was built from."""
    sources = (*record.links.values(), *record.scripts.values())
    is_same = _fingerprint(record, commit, folder) == record.fingerprint
    return is_same and all(map(commit.has, sources))


def _script_sources(wheel: Wheel, commit: CommitSources) -> Iterator[tuple[str, str]]:
    namesakes = [path for path in commit.blobs if path.rpartition("/")[2] in wheel.scripts]
    for path, content in commit.read(".", namesakes).items():
        name = path.rpartition("/")[2]
        # A build rewrites the line that names the interpreter.
        if content.partition(b"\n")[2] == wheel.scripts[name].partition(b"\n")[2]:
            yield name, path


def _kind(
    made: set[str], programs: list[bytes], links: dict[str, str], commit: CommitSources
) -> Kind:
    binaries = set(filter(_BINARY.fullmatch, made))
    harmless = (".pyi", "py.typed", *(_LEFT_BY_A_COMPILER if binaries else ()))
    others = [path for path in made - binaries if not path.endswith(harmless)]
    if others or any(text.startswith(b"#!") for text in programs):
        return "generated"
    twins = (source_of(re.sub(r"\.[^/]*$", ".py", path), links) for path in binaries)
    if any(twin in commit.blobs for twin in twins):
        return "compiled from Python"
    return "compiled" if binaries or programs else "copied"


def _fingerprint(record: WheelRecord, commit: CommitSources, folder: str) -> str:
    """Stands for all that a build reads, but for the files that it only copies."""
    if record.kind == "generated":  # Nothing tells from what.
        return digest(ascii(commit.blobs))
    inputs = _Inputs(record, commit.metadata(folder), folder)
    files = [(path, blob) for path, blob in commit.blobs.items() if inputs.include(path)]
    listed = [*filter(inputs.may_be_listed, commit.blobs)]
    texts = commit.read(".", [*filter(inputs.may_be_run, commit.blobs)])
    run = sorted((path, _STATES_THE_VERSION.sub(b"", text)) for path, text in texts.items())
    return digest(ascii((files, listed, run, sorted(_neighbours(record, commit, folder)))))


def _neighbours(record: WheelRecord, commit: CommitSources, folder: str) -> Iterator[str]:
    """The packages beside the wheel's, since a build may find a new one by itself."""
    tops = (source for path, source in record.links.items() if "/" not in path)
    for holder in {str(PurePosixPath(source).parent) for source in tops} or {folder}:
        # Loose modules beside the packaging files are scripts.
        pattern = r"\w+/__init__\.py" + ("" if holder == folder else r"|\w+\.py")
        yield from (joined(holder, x) for x in commit.files_in(holder) if re.fullmatch(pattern, x))


class _Inputs:
    def __init__(self, record: WheelRecord, metadata: Metadata, folder: str) -> None:
        packaging, computed = metadata.text, metadata.computed
        self._record = record
        self._folder = folder
        self._words = {*re.findall(r"[\w.-]+", packaging), *re.findall(r"\w+", packaging), *_HOOKS}
        self._shipped = tuple(f"{x}/" for x in (*record.links.values(), *record.scripts.values()))
        self._reads_requirements = bool(re.search(r"(?i)requirements|reqs|pbr", packaging))
        self._lists_files = bool(
            computed & {"entry_points", "scripts"} and _LISTS_A_FOLDER.search(packaging)
        )
        self._runs_modules = bool(computed & {"entry_points", "install_requires", "**"})
        self._imported = {*re.findall(r"\b(?:from|import) (\w+\.[\w.]+)", packaging)}

    def may_be_listed(self, path: str) -> bool:
        """Whether setup.py may make a program or an entry point of it, just for being there."""
        *folders, _ = path.removeprefix(f"{self._folder}/").split("/")
        return self._lists_files and bool(folders) and self._words.issuperset(folders)

    def may_be_run(self, path: str) -> bool:
        """Whether setup.py may take dependencies or entry points from this module."""
        if not self._runs_modules or not path.endswith(".py") or path.endswith("/__init__.py"):
            return False
        local = path.removeprefix(f"{self._folder}/")
        module = local.removesuffix(".py").replace("/", ".")
        is_imported = any(f".{module}".endswith(f".{each}") for each in self._imported)
        is_opened = local.rpartition("/")[2] in self._words
        return local != "setup.py" and (is_imported or is_opened) and self._is_named(local)

    def include(self, path: str) -> bool:
        record, local = self._record, path.removeprefix(f"{self._folder}/")
        if any(inside(path, each) for each in record.inputs):
            return True
        if _UNREAD.fullmatch(local) or _RUNS_LATER.fullmatch(local) or local in PACKAGING_FILES:
            return False
        is_shipped = "./" in self._shipped or f"{path}/".startswith(self._shipped)
        if record.kind != "copied":
            is_copied = is_shipped and path.endswith(".py") and record.kind == "compiled"
            is_named = self._is_named(local) and not path.endswith("/__init__.py")
            return not is_copied or (is_named and path != record.version_file)
        if not inside(path, self._folder) or path == record.version_file:
            return False
        if _LISTS_REQUIREMENTS.fullmatch(local):
            return self._is_named(local) or (self._reads_requirements and not is_shipped)
        return path.endswith(SOURCE_SUFFIXES) or (not is_shipped and self._is_named(local))

    def _is_named(self, path: str) -> bool:
        """Whether the packaging files may open or import it."""
        *folders, name = path.split("/")
        is_mentioned = name in self._words or name.removesuffix(".py") in self._words
        return is_mentioned and self._words.issuperset(folders)
