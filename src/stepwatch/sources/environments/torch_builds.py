"""Which build of torch suits this machine: for its CPU, or for its driver's CUDA."""

import logging
import platform
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from packaging.version import InvalidVersion, Version

from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.sources.environments.pip_settings import PipSettings
from stepwatch.sources.gpus import has_gpu, newest_usable_cuda

log = logging.getLogger(__name__)

Cuda = tuple[int, int]

_FAMILY = ("torch", "torchvision", "torchaudio")
_BACKENDS = ((13, 0), (12, 9), (12, 8), (12, 6), (12, 4), (12, 1), (11, 8))
"""Those on PyTorch's own index. Each release of torch is built for two or three."""
_RUNTIME = re.compile(r"nvidia-cuda-runtime(?:-cu\d+)?==(\d+)\.(\d+).*")


class Resolution(msgspec.Struct, frozen=True):
    lines: tuple[str, ...]
    flags: tuple[str, ...] = ()
    """What uv needs in order to find these packages again."""

    @property
    def torch(self) -> Version | None:
        return next((Version(x[7:]) for x in self.lines if x.startswith("torch==")), None)


def suits_the_card(resolution: Resolution) -> bool:
    return not (resolution.torch and has_gpu()) or _suits(resolution, newest_usable_cuda())


def just_this_build(line: str) -> str:
    """To an installer, torch==2.9.0 would rather mean 2.9.0+cpu, if that is on offer."""
    name, _, version = line.partition("==")
    return f"{name}==={version}" if name in _FAMILY and "+" not in version else line


def flags_to_find(resolution: Resolution, pip: PipSettings) -> tuple[str, ...]:
    """A stored lock says torch==2.9.0+cpu, and not which index had that."""
    torch = resolution.torch
    if resolution.flags or not (torch and torch.local) or pip.has_own_index:
        return resolution.flags
    is_offered = any(version == torch for version, _ in _offered("torch", pip))
    return () if is_offered else (f"--torch-backend={torch.local}",)


@dataclass(frozen=True)
class TorchBuilds:
    compile: Callable[[Sequence[str], tuple[str, ...]], Resolution]
    """Resolves with some more constraints, and some more flags for uv."""
    pip: PipSettings
    python: str

    def resolve(self) -> Resolution:
        if has_gpu():
            return self._for_gpu(newest_usable_cuda())
        # Elsewhere the usual build is the CPU build.
        return self._for_cpu() if sys.platform == "linux" else self.compile((), ())

    def _for_cpu(self) -> Resolution:
        # The CPU build goes first, as merely resolving a CUDA build can download gigabytes.
        try:
            offered = self._cpu_builds()
        except CannotMeasureError:
            # What lies on this machine needs no index.
            if (local := self._try(flags=("--offline",))) and not local.torch:
                return Resolution(local.lines)
            raise
        if offered and (found := self._try([f"torch=={offered[-1]}"])):
            return found
        plain = self.compile((), ())
        if plain.torch is None or plain.torch.local == "cpu":
            return plain
        if plain.torch.local and not offered:
            return plain  # The user's index has chosen.
        for build in [x for x in offered[:-1] if Version(x.public) <= plain.torch][-1:]:
            if found := self._try([f"torch=={build}"]):
                return found
        if found := self._from_pytorch(["cpu"]):
            return found
        log.warning(
            "No CPU build of torch fits, so torch %s is installed as the index has it, which may "
            "take gigabytes. To avoid that, add a source of CPU builds to pip's settings, and "
            "delete stepwatch/locks in the folder of environments.",
            plain.torch,
        )
        return plain

    def _for_gpu(self, driver: Cuda | None) -> Resolution:
        plain = self.compile((), ())
        if plain.torch is None or _suits(plain, driver):
            return plain
        # A build with a label, such as +cpu, outranks the usual one of the same version.
        unfit = {
            f"{name}!={version}"
            for name in _FAMILY
            for version, _ in _offered(name, self.pip)
            if version.local and not _suits(Resolution((f"torch=={version}",)), driver)
        }
        same_release = f"torch=={plain.torch.public}"
        for limits in ([*unfit, same_release], [*unfit]):
            if (found := self._try(limits)) and _suits(found, driver):
                return found
        fitting = [x for x in _BACKENDS if driver and x[0] <= driver[0]]
        # A driver also runs the later builds of its own major version, with some limits.
        fitting.sort(key=lambda each: bool(driver and each > driver))
        backends = ["cu{}{}".format(*each) for each in fitting]
        if found := self._from_pytorch(backends, [same_release]) or self._from_pytorch(backends):
            return found
        log.warning(
            "No build of torch was found that can use this machine's GPU%s, so torch %s is "
            "installed. Update the driver, or add a source of fitting builds to pip's settings.",
            " with CUDA {}.{}".format(*driver) if driver else "",
            plain.torch,
        )
        return plain

    def _from_pytorch(
        self, backends: Sequence[str], limits: Sequence[str] = ()
    ) -> Resolution | None:
        with suppress(CannotMeasureError):  # Its index is out of reach, for all of them.
            for backend in () if self.pip.has_own_index else backends:
                with suppress(BuildError):
                    return self.compile(limits, (f"--torch-backend={backend}",))
        return None

    def _cpu_builds(self) -> list[Version]:
        tags = "-cp" + self.python.replace(".", ""), "-py3-"
        fitting = (x for x, file in _offered("torch", self.pip) if any(t in file for t in tags))
        return sorted({x for x in fitting if x.local == "cpu" and not x.is_prerelease})

    def _try(self, limits: Sequence[str] = (), flags: tuple[str, ...] = ()) -> Resolution | None:
        with suppress(BuildError, CannotMeasureError):
            return self.compile(limits, flags)
        return None


def _suits(resolution: Resolution, driver: Cuda | None) -> bool:
    """For a machine with a GPU. `driver` is None if that is too broken to ask."""
    label = (resolution.torch and resolution.torch.local) or ""
    if label.startswith(("cpu", "rocm", "xpu")):
        return False
    # The usual build has no label, and its CUDA is the one that it depends on.
    found = (re.match(r"cu(\d+)\d", label), *map(_RUNTIME.fullmatch, resolution.lines))
    major = next((int(each[1]) for each in found if each), 0)
    if not (label or major) and platform.machine() != "x86_64":
        return False  # Only there did the usual build ever hold its own copy of CUDA.
    return driver is None or major <= driver[0]


def _offered(package: str, pip: PipSettings) -> Iterator[tuple[Version, str]]:
    from stepwatch.sources.releases.index import offered_files

    for file in offered_files(package, pip):
        with suppress(InvalidVersion):
            yield Version(file.version or ""), file.filename
