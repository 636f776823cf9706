"""The real suite on real releases. Only counts are asserted: times belong in evaluation/."""

from support.suites import ONCE, measured, use_suite

CONFIG = "benchmarks/transformers_suite/asv.conf.json"
MBART, GPT2 = "'mbart-0.314M'", "'gpt2-0.13M'"
PHASES = [
    "build modules",
    "initialise weights",
    "read file",
    "apply weights",
    "collect garbage",
    "move to device",
    "first forward",
]

# The suite's own benchmarks, with a clock that counts kinds of work in place of seconds.
WORK_FOR_TIME = """
import gc, os, types
from unittest import mock

import numpy as np
import torch

from . import large, loading
from ._common import phases

KINDS = ["modules", "drawn", "copied", "read", "written", "collections"]
MBART, GPT2 = large.GENERATED
WAYS = {
    "mbart": (loading.Load, MBART, "bin", "cpu"),
    "whole": (loading.Load, GPT2, "bin", "cpu"),
    "shards": (large.Sharded, GPT2, "safetensors"),
    "offloaded": (large.Offloaded, GPT2, "bin"),
}

class _Work(loading._Draws):
    modules = copied = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.copy_.default:
            self.copied += args[0].numel()
        if "attention" in str(operator):  # It is tagged as random, for its dropout.
            return operator(*args, **(kwargs or {}))
        return super().__torch_dispatch__(operator, types, args, kwargs)

    def build(self, module, original=torch.nn.Module.__init__):
        self.modules += 1
        original(module)

    def so_far(self):
        with open("/proc/self/io") as file:
            read, written = (int(next(file).split()[1]) for _ in range(2))
        collections = gc.get_stats()[-1]["collections"]
        return np.array([self.modules, self.numbers, self.copied, read, written, collections])

class Work:
    params = list(WAYS)

    def setup(self, way):
        kind, *self.row = WAYS[way]
        self.real = kind()
        self.real.setup(*self.row)

    def track_file_size(self, way):
        work = _Work()
        clock = mock.patch.object(phases, "time", types.SimpleNamespace(perf_counter=work.so_far))
        building = mock.patch.object(torch.nn.Module, "__init__", lambda x: work.build(x))
        gc.disable()
        with clock, building, work:
            self.real.time_first_forward(*self.row)
        self.real.teardown(*self.row)
        assert "normal_" not in vars(torch.Tensor) and not hasattr(gc.collect, "__wrapped__")
        return sum(map(os.path.getsize, self.real.checkpoint.files))

    def own_counters(self, way):
        return {
            f"{kind} in {phase.partition(':')[2]}": amount
            for phase, amounts in self.real.own_counters(*self.row).items()
            for kind, amount in zip(KINDS, amounts + np.zeros(len(KINDS)))
        }
"""


def test_4_28_initialises_more_and_5_4_cannot_load_mbart(toy):
    use_suite(toy, CONFIG, CUDA_VISIBLE_DEVICES="")
    toy.stepwatch("run", "--releases", "4.27.4", "4.28.0", "--bench", "random.*mbart.*bin", *ONCE)
    drawn = measured(toy, "track_random_numbers")
    (before,), (after,) = (drawn[each, MBART, "'bin'"]["samples"] for each in ("4.27.4", "4.28.0"))
    assert after > before + 100_000 > 200_000

    (own,) = (toy.root / "fixtures").glob("gpt2-*-bin-*")
    toy.variables["BENCH_CHECKPOINT"] = str(own)
    toy.stepwatch("run", "--releases", "5.4.0", *ONCE, status=3)
    rounds = [each for each in toy.logged("round") if not each.get("anchor")]
    failed = [each for each in rounds if "failure" in each]
    assert {each["row"][2][0] for each in failed} == {MBART}
    assert all("'scale_embedding' expected int" in each["failure"]["message"] for each in failed)
    assert {each["skipped"] for each in rounds if "'cuda'" in each["row"][2]} == {"no GPU"}
    assert len({each["row"][0] for each in rounds if "samples" in each}) == 11

    loads = measured(toy, "Load.time_first_forward")
    assert "samples" in loads["5.4.0", repr(str(own)), "'bin'", "'cpu'"]
    assert "has no model" in loads["5.4.0", repr(str(own)), "'safetensors'", "'cpu'"]["skipped"]
    counters = loads["5.4.0", GPT2, "'safetensors'", "'cpu'"]["counters"]
    phases = [name for name in counters if name.startswith("phase:")]
    assert phases == [f"phase:{name}" for name in (*PHASES, "other")]
    assert min(counters[name] for name in phases) == counters["phase:move to device"] == 0
    assert measured(toy, "track_random_numbers")["5.4.0", GPT2, "'bin'"]["samples"] == [0]

    incidents = {(i["kind"], i["after"], i["cause"]) for i in toy.json("detect")["incidents"]}
    assert ("regression", "4.28.0", "code") in incidents
    assert ("broke", "5.4.0") in {incident[:2] for incident in incidents}


def test_each_kind_of_work_falls_in_its_phase(toy):
    use_suite(toy, CONFIG, CUDA_VISIBLE_DEVICES="")
    (toy.folder / "transformers_suite" / "work.py").write_text(WORK_FOR_TIME)
    releases = ("4.4.2", "4.28.0", "5.4.0")
    rows = r"^work\.|random.*mbart.*bin"
    toy.stepwatch("run", "--releases", *releases, "--bench", rows, *ONCE, status=3)
    rounds = {key: x for key, x in measured(toy, "track_file_size").items() if "samples" in x}
    assert len(rounds) == 9  # 4.4.2 has no shards, and 5.4.0 cannot load mBART.

    def work(kind, release, way, above=0):
        counters = rounds[release, repr(way)]["counters"]
        amounts = {phase: counters[f"{kind} in {phase}"] for phase in PHASES}
        return {phase: amount for phase, amount in amounts.items() if amount > above}

    for release, way in rounds:
        # 4.4.2 makes one Softmax in the forward pass.
        assert list(work("modules", release, way.strip("'"), above=1)) == ["build modules"]
        assert work("drawn", release, way.strip("'")).keys() <= {"initialise weights"}

    for release in ("4.4.2", "4.28.0"):
        (drawn,) = measured(toy, "track_random_numbers")[release, MBART, "'bin'"]["samples"]
        assert work("drawn", release, "mbart") == {"initialise weights": drawn}
        (size,) = rounds[release, "'whole'"]["samples"]
        # Reading the clock reads a file too.
        assert list(work("read", release, "whole", above=0.9 * size)) == ["read file"]
        assert list(work("copied", release, "whole", above=size / 5)) == ["apply weights"]

    assert work("collections", "4.28.0", "shards") == {"collect garbage": 8}
    assert list(work("written", "5.4.0", "offloaded", above=100_000)) == ["move to device"]
