"""PyTorch's own index cannot be stood in for, so these look at what uv is asked."""

import pytest

from stepwatch.errors import BuildError
from stepwatch.sources.environments import torch_builds
from stepwatch.sources.environments.pip_settings import PipSettings
from stepwatch.sources.environments.torch_builds import Resolution, TorchBuilds, flags_to_find


@pytest.fixture(autouse=True)
def only_the_usual_build_is_offered(monkeypatch):
    monkeypatch.setattr(torch_builds, "_offered", lambda package, pip: ())


def compile(limits, flags):
    if not flags:
        return Resolution(("nvidia-cuda-runtime==13.0.96", "torch==2.9.0"))
    backend = flags[0].partition("=")[2]
    if backend not in ("cpu", "cu126", "cu128", "cu130"):
        raise BuildError("no such build")
    return Resolution((f"torch==2.9.0+{backend}",), flags)


@pytest.mark.parametrize(
    ("driver", "build"),
    [((13, 1), None), ((12, 8), "cu128"), ((12, 7), "cu126"), ((12, 2), "cu128"), ((11, 8), None)],
)
def test_the_driver_decides_among_pytorchs_builds(monkeypatch, caplog, driver, build):
    monkeypatch.setattr(torch_builds, "has_gpu", lambda: True)
    monkeypatch.setattr(torch_builds, "newest_usable_cuda", lambda: driver)
    assert TorchBuilds(compile, PipSettings(), "3.11").resolve().torch.local == build
    assert ("with CUDA 11.8" in caplog.text) == (driver == (11, 8))
    own = PipSettings(index_url="http://127.0.0.1/simple")
    assert TorchBuilds(compile, own, "3.11").resolve().flags == ()


def test_a_stored_lock_finds_its_build_again():
    locked = Resolution(("numpy==2.0", "torch==2.9.0+cpu"))
    assert flags_to_find(locked, PipSettings()) == ("--torch-backend=cpu",)
    assert flags_to_find(locked, PipSettings(no_index=True)) == ()
    assert flags_to_find(Resolution(("torch==2.9.0",)), PipSettings()) == ()


@pytest.mark.parametrize(("machine", "build"), [("x86_64", None), ("aarch64", "cu128")])
def test_a_usual_build_that_needs_no_cuda_has_none_on_arm(monkeypatch, machine, build):
    def compile_plain(limits, flags):
        return compile(limits, flags) if flags else Resolution(("torch==2.9.0",))

    monkeypatch.setattr(torch_builds, "has_gpu", lambda: True)
    monkeypatch.setattr(torch_builds, "newest_usable_cuda", lambda: (12, 8))
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert TorchBuilds(compile_plain, PipSettings(), "3.11").resolve().torch.local == build
