"""Checkpoints in both formats, written and summed without the library that is being measured."""

import functools
import json
import math
import random
import shutil
import struct
from pathlib import Path

import torch

from ._common.checks import check
from ._common.fixtures import fixture
from ._common.own_checkpoint import OWN, own_folder
from ._common.size import by_size

LARGE_COUNT, LARGE_WIDTH = by_size((4, 256), (2, 1024), (32, 4096))
LARGE = f"{LARGE_COUNT} x {LARGE_WIDTH}x{LARGE_WIDTH}"
# A first round makes the fixtures, and may download them.
TIMEOUT = 7200 if OWN else by_size(120, 120, 3600)

_FORMAT = 1  # Raise it when the content of a fixture changes.
_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}


class Weights:
    """A folder of shards, each as N.safetensors and as N.pt, and what they must add up to."""

    def __init__(self, folder):
        self.folder = folder
        index = json.loads((folder / "index.json").read_text())
        self.layout, self._sums, self._shards = index["layout"], index["sums"], index["shards"]

    def files(self, suffix, folder=None):
        return [(folder or self.folder) / f"{shard}{suffix}" for shard in range(self._shards)]

    def zeros(self):
        """As a new model is: in single precision, whatever the checkpoint's is."""
        dtypes = {n: torch.float32 if d.is_floating_point else d for n, d in _DTYPES.items()}
        return {
            name: torch.zeros(shape, dtype=dtypes[dtype])
            for name, (dtype, shape) in self.layout.items()
        }

    def check_sums(self, sums):
        expected = torch.tensor(self._sums)
        check(sums.shape == expected.shape, f"loaded {len(sums)} of {len(expected)} tensors")
        # A GPU adds in another order.
        close = torch.allclose(sums, expected, rtol=1e-3, atol=1e-2, equal_nan=True)
        check(close, "the loaded weights are not those of the checkpoint")


def sums_of(tensors):
    """Reads every weight once, as a forward pass does."""
    return torch.stack([tensor.sum(dtype=torch.float32) for tensor in tensors]).cpu()


def named(name):
    return uniform(LARGE_COUNT, LARGE_WIDTH) if name == LARGE else _own(name)


@functools.lru_cache(maxsize=None)
def uniform(count, width):
    """It is kept, since asv sets up before each sample and a long index is slow to read."""
    return generated({f"layers.{i}.weight": ["F32", [width, width]] for i in range(count)}, seed=0)


def generated(layout, seed):
    def make(folder):
        _write_safetensors(folder / "0.safetensors", layout, random.Random(seed))
        _complete(folder, shards=1)

    return Weights(fixture("weights", (_FORMAT, layout, seed), make))


def _own(name):
    # In a folder the files may have any name, as those of diffusion models do.
    home = Path(name) if Path(name).is_absolute() else own_folder(name, "safetensors")
    sources = sorted(home.glob("*.safetensors"))
    if not sources:
        raise ValueError(f"BENCH_CHECKPOINT is {name!r}, which holds no .safetensors file.")

    def make(folder):
        for shard, source in enumerate(sources):
            shutil.copyfile(source, folder / f"{shard}.safetensors")
        _complete(folder, len(sources))

    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in sources]
    return Weights(fixture("own-weights", (_FORMAT, stamps), make))


def _write_safetensors(path, layout, generator):
    header, end = {}, 0
    for name, (dtype, shape) in layout.items():
        start, end = end, end + math.prod(shape) * _DTYPES[dtype].itemsize
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for dtype, shape in layout.values():
            # Python's generator gives the same numbers in every version, and torch's need not.
            values = _from_bytes(generator.randbytes(math.prod(shape)), torch.int8) / 128
            file.write(values.to(_DTYPES[dtype]).view(torch.uint8).numpy().tobytes())


def _read_safetensors(path):
    with open(path, "rb") as file:
        header = json.loads(file.read(*struct.unpack("<Q", file.read(8))))
        header.pop("__metadata__", None)
        data = file.tell()
        for name, entry in header.items():
            dtype, (start, end) = entry["dtype"], entry["data_offsets"]
            if dtype not in _DTYPES:
                raise ValueError(f"{name} is {dtype}. Use a checkpoint in {', '.join(_DTYPES)}.")
            file.seek(data + start)
            tensor = _from_bytes(file.read(end - start), _DTYPES[dtype])
            yield name, dtype, tensor.reshape(entry["shape"])


def _from_bytes(data, dtype):
    return torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)


def _complete(folder, shards):
    layout, sums = {}, []
    for shard in range(shards):
        tensors = {}
        for name, dtype, tensor in _read_safetensors(folder / f"{shard}.safetensors"):
            if name in layout:
                raise ValueError(f"Two files hold {name}. Leave one model in the checkpoint.")
            layout[name], tensors[name] = [dtype, list(tensor.shape)], tensor
        sums += sums_of(t.half() if t.is_floating_point() else t for t in tensors.values()).tolist()
        torch.save(tensors, folder / f"{shard}.pt")
    index = {"layout": layout, "sums": sums, "shards": shards}
    (folder / "index.json").write_text(json.dumps(index))
