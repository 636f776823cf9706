"""A conda environment file, such as environment.yml."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config.packaging_files import text_of
from stepwatch.config.project import Project
from stepwatch.errors import UsageError


@dataclass(frozen=True)
class EnvironmentFile:
    channels: tuple[str, ...]
    specs: tuple[str, ...]
    pip: tuple[str, ...]
    variables: dict[str, str]


def environment_file(project: Project) -> EnvironmentFile | None:
    named = project.settings.conda_environment_file
    path = project.path(named or "environment.yml")
    if named == "IGNORE" or not (named or path.is_file()):
        return None
    import yaml

    try:
        document = yaml.safe_load(path.read_bytes()) or {}
        entries = document.get("dependencies") or []
        pip = [str(x) for entry in entries if isinstance(entry, dict) for x in entry["pip"] or ()]
        return EnvironmentFile(
            tuple(map(str, document.get("channels") or ())),
            tuple(str(entry) for entry in entries if not isinstance(entry, dict)),
            tuple(_requirements(pip, path.parent, project)),
            {name: str(value) for name, value in (document.get("variables") or {}).items()},
        )
    except OSError as error:
        raise UsageError(
            f"Cannot read {error.filename}: {error.strerror}. "
            'Correct `conda_environment_file`, or set it to "IGNORE".'
        ) from None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        reason = " ".join(str(error).split())
        raise UsageError(f"{path} is no conda environment file ({reason}). Correct it.") from None


def _requirements(lines: Iterable[str], folder: Path, project: Project) -> Iterator[str]:
    """pip's lines, with `-r` followed, and without the project itself."""
    for line in (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines):
        line = re.sub(r"^(-e|--editable)[ =]*", "", line)
        if nested := re.fullmatch(r"(?:-r|--requirement)[ =]*(?:file:)?(.+)", line):
            file = folder / nested[1]
            file.stat()  # A missing one is an error.
            yield from _requirements(text_of(file).splitlines(), file.parent, project)
        elif line.startswith("-"):
            raise UsageError(
                f"The environment file gives pip the option {line!r}. Move it to pip's settings."
            )
        elif line.startswith("."):
            place = (folder / line.partition("[")[0]).resolve()
            if not project.folder.is_relative_to(place):
                yield str(place)
        elif line:
            yield line
