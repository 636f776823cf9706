"""GitHub Actions workflows, from the templates in ci/workflows."""

import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

import jinja2

FOLDER = ".github/workflows"


@dataclass(frozen=True)
class Workflows:
    source: str
    """What pip installs stepwatch from."""
    pythons: tuple[str, ...]
    """The last one runs stepwatch."""
    config: str = "asv.conf.json"
    project: str | None = None
    watched_branch: str | None = None
    """Set if this repository holds only the suite, and the project lies in another."""
    tests: tuple[str, ...] = ()
    """The project's ordinary tests, from the top of the repository."""

    def files(self) -> dict[str, str]:
        """The workflows' texts, by their paths from the top of a repository."""
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_templates()),
            # GitHub's own expressions use braces.
            variable_start_string="<<",
            variable_end_string=">>",
            block_start_string="<%",
            block_end_string="%>",
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters |= {"yaml": json.dumps, "shell": shlex.quote}
        values = asdict(self) | {
            "where": where_flags(self.config, self.project),
            "config_flag": where_flags(self.config, None),
        }
        return {
            f"{FOLDER}/{name}": templates.get_template(name).render(values)
            for name in workflow_names()
        }


def workflow_names() -> list[str]:
    return sorted(path.name for path in _templates().glob("*.yml"))


def where_flags(config: str, project: str | None) -> str:
    """What to append to a command so that it finds the project."""
    flags = [] if config == "asv.conf.json" else ["--config", config]
    flags += ["--project", project] if project else []
    return "".join(f" {shlex.quote(flag)}" for flag in flags)


def _templates() -> Path:
    """The templates folder: inside the package in a wheel, or at the top of a checkout."""
    here = Path(__file__).resolve().parent
    packaged = here / "workflow_templates"
    return packaged if packaged.is_dir() else here.parents[2] / "ci" / "workflows"
