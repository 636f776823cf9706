"""Turn requirements into exact versions."""

import re
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.torch_builds import Resolution, TorchBuilds
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.requirements import package_in


class Needs(msgspec.Struct, frozen=True):
    pins: dict[str, str]
    """What the config asks for: a requirement line by package name."""
    declared: tuple[str, ...] = ()
    """What the revision's own metadata asks for."""
    as_of: str | None = None
    left_out: str | None = None
    """The project itself, which some dependency may ask for."""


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
        compile = partial(self._compile, needs, preferred)
        return TorchBuilds(compile, self._uv.pip, self._python.minor_version).resolve()

    def _compile(
        self, needs: Needs, preferred: Sequence[str], limited: Sequence[str], flags: tuple[str, ...]
    ) -> Resolution:
        with tempfile.TemporaryDirectory(dir=self._uv.folder) as temporary:
            wanted, limits, locked = (Path(temporary, f"{n}.txt") for n in ("in", "limits", "out"))
            wanted.write_text("\n".join([*needs.pins.values(), *needs.declared]))
            limits.write_text("\n".join(limited))
            locked.write_text("\n".join(preferred))
            arguments = [f"--constraints={file}" for file in (limits, *self._uv.pip.constraints)]
            if pins := _own_pins_of_setuptools(needs):
                (overrides := Path(temporary, "overrides.txt")).write_text("\n".join(pins))
                arguments.append(f"--overrides={overrides}")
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


def _own_pins_of_setuptools(needs: Needs) -> list[str]:
    """Those that go before what dependencies ask for.

    torch wants a recent setuptools only to build extensions. An old pin would otherwise bring an
    old torch, and a comparison would measure that.
    """
    exact = (x for x in needs.declared if re.match(r"[^;]*==", x) and package_in(x) == "setuptools")
    return [] if "setuptools" in needs.pins else [*exact]
