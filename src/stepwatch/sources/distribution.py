"""A project at one commit, laid out as an editable install would be: the code stays in place."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from stepwatch.config.packaging_files import ini_sections
from stepwatch.errors import BuildError
from stepwatch.sources.commit_sources import CommitSources
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.runnable import Runnable, modules_in
from stepwatch.sources.wheels.tracing import source_of

SITE = ".stepwatch-site"
_LAUNCHER = """\
#!python
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""


@dataclass(frozen=True)
class Distribution:
    name: str
    folder: str
    """Where its packaging files lie in the repository."""
    links: dict[str, str]
    """The source in the repository of each installed file or folder."""
    requirements: Sequence[str]
    """Those of its extras too."""
    files: dict[str, bytes] = field(default_factory=dict)
    """What is installed and has no source: the metadata, and what a build made."""
    executable: frozenset[str] = frozenset()
    scripts: dict[str, bytes] = field(default_factory=dict)


def launchers(targets: Mapping[str, str]) -> dict[str, bytes]:
    """The programs that installing would make for console scripts."""
    scripts = {}
    for name, target in targets.items():
        module, _, function = target.partition("[")[0].replace(" ", "").partition(":")
        text = _LAUNCHER.format(module=module, first=function.partition(".")[0], function=function)
        scripts[PurePosixPath(name).name] = text.encode()
    return scripts


def console_scripts(info: Mapping[str, bytes]) -> dict[str, str]:
    texts = (text for name, text in info.items() if name.endswith("-info/entry_points.txt"))
    groups = ini_sections(b"\n".join(texts).decode(), delimiters="=")
    return groups.get("gui_scripts", {}) | groups.get("console_scripts", {})


def lay_out(
    distributions: Sequence[Distribution], commit: CommitSources, python: Interpreter, root: Path
) -> Runnable:
    """The first is the project's own."""
    own, site = distributions[0], root / SITE
    sources = [source for each in distributions for source in each.links.values()]
    around = [path for each in distributions for path in commit.surroundings(each.folder)]
    commit.export([*sources, *around], root)
    site.mkdir(exist_ok=True)
    paths, modules, scripts = [site], set[str](), dict[str, bytes]()
    for each in distributions:
        holders = [*_install(each, root)]
        tops = {path.partition("/")[0].partition(".")[0] for path in (*each.links, *each.files)}
        modules |= {x for x in modules_in({site, *holders}) if x.partition(".")[0] in tops}
        paths += holders
        scripts = each.scripts | scripts
    top = root / own.folder
    return Runnable(
        python,
        root,
        tuple(filter(Path.is_dir, dict.fromkeys((*paths, top)))),
        frozenset(modules),
        {"ASV_BUILD_DIR": str(top)},
        scripts,
        project_dir=own.folder,
        is_export=True,
    )


def _install(distribution: Distribution, root: Path) -> Iterator[Path]:
    """Put all in its place, and yield the folders of the commit that belong on the path."""
    placed: dict[str, str] = {}
    for path, source in sorted(distribution.links.items()):
        if path == PurePosixPath(source).name:
            yield (root / source).parent
        else:
            _vacated(path, placed, root).symlink_to(root / source)
        placed[path] = source
    for path, content in distribution.files.items():
        target = _vacated(path, placed, root)
        target.write_bytes(content)
        if path in distribution.executable:
            target.chmod(0o755)


def _vacated(path: str, links: Mapping[str, str], root: Path) -> Path:
    """The place for an installed path, cleared of what the commit has there."""
    parent, name = str(PurePosixPath(path).parent), PurePosixPath(path).name
    folder = root / (source_of(parent, links) or f"{SITE}/{parent}")
    if not folder.resolve().is_relative_to(root.resolve()):
        raise BuildError(f"{path} would be installed through a link that leaves the repository")
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / name
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    for stale in (target, *folder.glob(f"__pycache__/{target.stem}.*")):
        stale.unlink(missing_ok=True)
    return target
