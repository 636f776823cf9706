"""The indexes in the user's uv.toml. uv itself is given no config, since that could move a pin."""

import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, Field, ValidationError

from stepwatch.errors import UsageError


class _Index(BaseModel):
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False
    format: str = "simple"

    @property
    def address(self) -> str:
        """With the credentials that uv would look up by its name."""
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", self.name).upper()
        given = [quote(os.environ.get(f"{prefix}_{x}", ""), "") for x in ("USERNAME", "PASSWORD")]
        return self.url.replace("://", f"://{':'.join(given)}@", 1) if any(given) else self.url


class _Section(BaseModel):
    index: list[_Index] = []
    index_url: str | None = Field(None, alias="index-url")
    extra_index_url: list[str] = Field([], alias="extra-index-url")
    find_links: list[str] = Field([], alias="find-links")
    index_strategy: str | None = Field(None, alias="index-strategy")
    pip: "_Section | None" = None


@dataclass
class UvIndexes:
    defaults: list[str] = field(default_factory=list)
    """The first one counts."""
    extras: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    strategy: str | None = None

    def add(self, section: _Section, folder: Path) -> None:
        def located(location: str) -> str:
            return location if "://" in location else str(folder / location)

        for index in (each for each in section.index if not each.explicit):
            kind = self.defaults if index.default else self.extras
            (self.links if index.format == "flat" else kind).append(located(index.address))
        self.defaults += map(located, filter(None, [section.index_url]))
        self.extras += map(located, section.extra_index_url)
        self.links += map(located, section.find_links)
        self.strategy = self.strategy or section.index_strategy


def read_uv_indexes() -> UvIndexes:
    found = UvIndexes()
    found.defaults += filter(None, map(os.environ.get, ("UV_DEFAULT_INDEX", "UV_INDEX_URL")))
    for file in _files():
        try:
            settings = _Section.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
        except (ValidationError, ValueError) as error:
            reason = "an index is malformed" if isinstance(error, ValidationError) else error
            raise UsageError(f"Cannot read {file} ({reason}). Correct it.") from None
        for section in filter(None, (settings.pip, settings)):
            found.add(section, file.absolute().parent)
    return found


def _files() -> Iterator[Path]:
    """The nearest folder's, the user's and the system's, as uv finds them."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        yield Path(named)
    elif os.environ.get("UV_NO_CONFIG", "0").lower() in ("", "0", "false"):
        user = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        levels = [Path.cwd(), *Path.cwd().parents], [user / "uv"], [Path(x, "uv") for x in system]
        for folders in levels:
            yield from [x / "uv.toml" for x in folders if (x / "uv.toml").is_file()][:1]
