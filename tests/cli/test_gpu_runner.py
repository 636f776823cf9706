"""A runner with two cards, whose driver, CUDA library and torch are stand-ins."""

import shutil
import subprocess

import pytest
from support.index import make_wheel
from support.toy import write_files

NVML = """
import os, types
class NVMLError(Exception): pass
def nvmlInit(): pass
def nvmlDeviceGetCount(): return 2
def nvmlSystemGetCudaDriverVersion(): return int(os.environ["DRIVER"])
def nvmlSystemGetDriverVersion(): return "1.2"
def nvmlDeviceGetHandleByUUID(name): return {"GPU-0a": "Slow", "GPU-0b": "Fast"}[name[:6]]
def nvmlDeviceGetCudaComputeCapability(card): return int(os.environ.get("CAPABILITY", 9)), 0
def nvmlDeviceGetName(card): return card
def nvmlDeviceGetMemoryInfo(card): return types.SimpleNamespace(total=8)
def nvmlDeviceGetComputeRunningProcesses(card): return [0] * {"Slow": 3, "Fast": 0}[card]
"""
# CUDA puts the fastest card first, and NVML the one in the first slot.
LIBCUDA = """
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *card, int index) { *card = index; return 0; }
int cuDeviceGetUuid(char *name, int card) { name[0] = card ? 0x0a : 0x0b; return 0; }
"""
TORCH = """
import os
__version__, NEEDS = "{version}", {needs}
def is_usable():
    return 0 < NEEDS <= int(os.environ["DRIVER"]) // 1000
class ones:
    def __init__(self, size, device):
        if not is_usable():
            raise RuntimeError("The NVIDIA driver on your system is too old")
    sum = item = lambda self: self
"""
SUITE = """
import toy, torch
def setup(device):
    if device != "cpu" and not torch.is_usable():
        raise NotImplementedError("no GPU")
def track_it(device):
    return toy.COST
track_it.params = ["cpu", "cuda", "cuda:1"]
"""


@pytest.fixture
def runner(toy, index):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    write_files(toy.root, {"driver/pynvml.py": NVML})
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", toy.root / "driver/libcuda.so.1"]
    subprocess.run(command, input=LIBCUDA, text=True, check=True)
    toy.variables |= dict.fromkeys(("PYTHONPATH", "LD_LIBRARY_PATH"), str(toy.root / "driver"))
    toy.variables.pop("CUDA_VISIBLE_DEVICES", None)
    index.publish("nvidia_cuda_runtime", "13.0.96")
    index.files["nvidia-cuda-runtime"] = index.files["nvidia_cuda_runtime"]
    index.publish("torch", "2.9", TORCH.format(version="2.9", needs=13), ["nvidia-cuda-runtime"])
    for label, needs in (("cpu", 0), ("cu126", 12), ("rocm6.4", 0)):
        source = TORCH.format(version=f"2.9+{label}", needs=needs)
        make_wheel(toy.root / "links", "torch", f"2.9+{label}", source)
    toy.variables["PIP_FIND_LINKS"] = str(toy.root / "links")
    toy.configure(matrix={"torch": [""]})
    toy.suite(SUITE)
    toy.commit()
    return toy


def test_torch_fits_the_driver_and_only_the_rows_own_card_is_watched(runner):
    runner.variables["DRIVER"] = "12040"
    assert runner.json("run")["skipped"] == {}
    assert runner.logged("lock")[0]["packages"] == {"torch": "2.9+cu126"}
    assert runner.logged("batch")[0]["fingerprint"]["gpu"] == "Fast, Slow"
    others = {r["row"][2][0]: r.get("others_on_gpu", 0) for r in runner.rounds("track_it")}
    assert others == {"'cpu'": 0, "'cuda'": 0, "'cuda:1'": 3}


def test_a_card_that_torch_cannot_use_is_a_problem_until_it_is_mended(runner):
    runner.variables["DRIVER"] = "11080"
    runner.variables["GITHUB_STEP_SUMMARY"] = str(summary := runner.root / "summary.md")
    night = runner.stepwatch("nightly", "--budget", "1m", status=3)
    assert "torch cannot use this machine's GPU" in night.stderr
    assert "driver on your system is too old" in night.stderr
    assert all("Skipped 2 rows" in text for text in (night.stdout, summary.read_text()))
    checks = runner.json("doctor", "--budget", "2s", status=3)["checks"]
    assert [each["name"] for each in checks if each["status"] == "problem"] == ["torch"]

    source = TORCH.format(version="2.9+cu118", needs=11)
    make_wheel(runner.root / "links", "torch", "2.9+cu118", source)
    assert runner.json("run")["skipped"] == {}
    measured = {r["row"][2][0] for r in runner.rounds("track_it") if "samples" in r}
    assert measured == {"'cpu'", "'cuda'", "'cuda:1'"}


def test_the_usual_build_is_installed_beside_one_for_the_cpu(runner):
    runner.variables["DRIVER"] = "13000"
    next(runner.root.glob("links/*cu126*")).unlink()
    assert runner.json("run")["skipped"] == {}
    assert runner.logged("lock")[0]["packages"]["torch"] == "2.9"


def test_an_old_card_gets_a_build_with_kernels_for_it(runner):
    runner.variables |= {"DRIVER": "13000", "CAPABILITY": "7"}
    for wheel in runner.root.glob("links/*rocm*"):
        wheel.unlink()
    runner.stepwatch("run")
    assert runner.logged("lock")[0]["packages"] == {"torch": "2.9+cu126"}


def test_a_row_that_fails_for_lack_of_the_card_is_no_failure_of_the_commit(runner):
    runner.variables["DRIVER"] = "11080"
    runner.suite(SUITE.replace("NotImplementedError", "RuntimeError"))
    (visit,) = runner.json("nightly", "--budget", "1m", status=3)["projects"]
    assert (visit["failures"], len(visit["skipped"])) == ([], 2)
