"""Turn requirements into exact versions."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
from packaging.version import InvalidVersion, Version

from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.uv import Uv

log = logging.getLogger(__name__)


class Needs(msgspec.Struct, frozen=True):
    pins: dict[str, str]
    """What the config asks for: a requirement line by package name."""
    declared: tuple[str, ...] = ()
    """What the revision's own metadata asks for."""
    as_of: str | None = None
    left_out: str | None = None
    """The project itself, which some dependency may ask for."""


class Resolution(msgspec.Struct, frozen=True):
    lines: tuple[str, ...]
    flags: tuple[str, ...] = ()
    """What uv needs in order to find these packages again."""


def has_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg"))


class Resolver:
    def __init__(
        self, uv: Uv, python: Interpreter, variables: dict[str, str], options: Sequence[str] = ()
    ) -> None:
        self._options = options
        self._uv = uv
        self._python = python
        self._variables = variables

    def resolve(self, needs: Needs, preferred: Sequence[str] = ()) -> Resolution:
        """Resolve, keeping the `preferred` versions that fit, so that revisions differ little."""
        if not needs.pins and not needs.declared:
            return Resolution(())
        if has_gpu() or sys.platform != "linux":  # Elsewhere the usual build is the CPU build.
            return self._compile(needs, preferred)
        return self._resolve_for_cpu(needs, preferred)

    def _resolve_for_cpu(self, needs: Needs, preferred: Sequence[str]) -> Resolution:
        # The CPU build goes first, as merely resolving a CUDA build can download gigabytes.
        try:
            offered = self._offered_cpu_builds()
        except CannotMeasureError:
            # What lies on this machine needs no index.
            local = self._try(needs, preferred, flags=("--offline",))
            if local and not any(line.startswith("torch==") for line in local.lines):
                return Resolution(local.lines)
            raise
        if offered and (found := self._try(needs, preferred, torch=offered[-1])):
            return found
        plain = self._compile(needs, preferred)
        torch = next((Version(x[7:]) for x in plain.lines if x.startswith("torch==")), None)
        if torch is None or torch.local:
            return plain
        for build in [b for b in offered[:-1] if Version(b.public) <= torch][-1:]:
            if found := self._try(needs, preferred, torch=build):
                return found
        pip = self._uv.pip
        # A user who set an index of their own does not want others asked.
        own_index = pip.no_index or pip.index_url
        if not own_index and (found := self._try(needs, preferred, flags=("--torch-backend=cpu",))):
            return found
        log.warning(
            "No CPU build of torch fits, so torch %s is installed as the index has it, which may "
            "take gigabytes. To avoid that, add a source of CPU builds to pip's settings.",
            torch,
        )
        return plain

    def _offered_cpu_builds(self) -> list[Version]:
        from stepwatch.sources.releases.index import offered_files

        tag = "-cp" + self._python.minor_version.replace(".", "")
        builds = set()
        for file in offered_files("torch", self._uv.pip):
            try:
                version = Version(file.version or "")
            except InvalidVersion:
                continue
            fits = tag in file.filename or "-py3-" in file.filename
            if version.local == "cpu" and fits and not version.is_prerelease:
                builds.add(version)
        return sorted(builds)

    def _try(
        self,
        needs: Needs,
        preferred: Sequence[str],
        torch: Version | None = None,
        flags: tuple[str, ...] = (),
    ) -> Resolution | None:
        try:
            return self._compile(needs, preferred, torch, flags)
        except (BuildError, CannotMeasureError):
            return None

    def _compile(
        self,
        needs: Needs,
        preferred: Sequence[str],
        torch: Version | None = None,
        flags: tuple[str, ...] = (),
    ) -> Resolution:
        with tempfile.TemporaryDirectory(dir=self._uv.folder) as temporary:
            wanted, limits, locked = (Path(temporary, f"{n}.txt") for n in ("in", "limits", "out"))
            wanted.write_text("\n".join([*needs.pins.values(), *needs.declared]))
            limits.write_text(f"torch=={torch}" if torch else "")
            locked.write_text("\n".join(preferred))
            arguments = [f"--constraints={file}" for file in (limits, *self._uv.pip.constraints)]
            if needs.left_out:
                arguments.append(f"--no-emit-package={needs.left_out}")
            if needs.as_of:
                arguments.append(f"--exclude-newer={needs.as_of}")
                exact = (name for name, line in needs.pins.items() if re.search(r"==[^*]+$", line))
                arguments += [f"--exclude-newer-package={name}=false" for name in exact]
            self._uv.run_with_index(
                "its dependencies cannot be resolved",
                *("pip", "compile", "--quiet", "--no-header", "--no-annotate", wanted),
                *("--python", self._python.executable, "--output-file", locked),
                *arguments,
                *self._options,
                *flags,
                variables=self._variables,
            )
            return Resolution(tuple(locked.read_text().splitlines()), flags)
