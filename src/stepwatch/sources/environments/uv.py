"""uv, set to look where the user's pip looks."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from stepwatch.errors import BuildError
from stepwatch.sources.commands import Finished, run_tool
from stepwatch.sources.environments.pip_settings import PipSettings, read_pip_settings
from stepwatch.sources.infrastructure_errors import blame_the_machine


class Uv:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._has_chosen_index = False

    @cached_property
    def pip(self) -> PipSettings:
        return read_pip_settings()

    def use_index(self, url: str) -> None:
        """The first takes the place of pip's own, and later ones are asked too."""
        if not self._has_chosen_index:
            self.pip = replace(self.pip, index_url=url)
        elif url != self.pip.index_url:
            self.pip = replace(self.pip, extra_index_urls=(*self.pip.extra_index_urls, url))
        self._has_chosen_index = True

    def run(
        self,
        *arguments: str | Path,
        variables: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Finished:
        # No config: overrides in some pyproject.toml above us could move a pin.
        argv = [find_uv_bin(), "--no-config", "--no-python-downloads", "--color=never", *arguments]
        return run_tool(argv, folder=self.folder, variables=variables or {}, timeout=timeout)

    def run_or_raise(
        self,
        failure: str,
        *arguments: str | Path,
        variables: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        """Run uv. If it fails, raise BuildError(`failure`), unless the machine is at fault."""
        done = self.run(*arguments, variables=variables, timeout=timeout)
        if done.status:
            blame_the_machine(done.output)
            raise BuildError(failure + _cause_in(done.output), done.output)

    def run_with_index(
        self,
        failure: str,
        *arguments: str | Path,
        variables: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        variables = {**self._index_variables(), **(variables or {})}
        flags = self._index_flags()
        self.run_or_raise(failure, *arguments, *flags, variables=variables, timeout=timeout)

    def _index_flags(self) -> list[str]:
        pip = self.pip
        return [
            # pip's rule is the best version in any index.
            f"--index-strategy={pip.index_strategy or 'unsafe-best-match'}",
            *(["--no-index"] if pip.no_index else []),
            *(f"--find-links={link}" for link in pip.find_links if _may_exist(link)),
            *(f"--allow-insecure-host={host}" for host in pip.trusted_hosts),
        ]

    def _index_variables(self) -> dict[str, str]:
        """pip's index settings as variables, which keeps passwords out of the process list."""
        pip = self.pip
        variables = {
            "UV_DEFAULT_INDEX": None if pip.no_index else pip.index_url,
            "UV_EXTRA_INDEX_URL": None if pip.no_index else " ".join(pip.extra_index_urls),
            "SSL_CERT_FILE": pip.cert,
            # As pip does. By itself uv trusts only the authorities that it was built with.
            "UV_SYSTEM_CERTS": os.environ.get("UV_SYSTEM_CERTS", "1"),
            "SSL_CLIENT_CERT": pip.client_cert,
            "HTTP_PROXY": pip.proxy,
            "HTTPS_PROXY": pip.proxy,
        }
        return {name: value for name, value in variables.items() if value}


def _cause_in(output: str) -> str:
    """The solver's reasoning or uv's own error, for the views that show only a message."""
    found = re.search(r"(?s)\bBecause .*?(?=\n\s*\n|\n\s*hint:|\Z)", output)
    found = found or re.search(r"(?s)(?<=^error: )Couldn't parse.*", output)
    return f". {' '.join(found[0].split())}" if found else ""


def _may_exist(link: str) -> bool:
    """False for a missing folder, which pip ignores but uv would stop at."""
    return "://" in link or Path(link).exists()
