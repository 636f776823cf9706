"""Seeded weights and their files. Neither torch nor transformers decides a byte of them."""

import io
import math
import pickle
import struct
import zipfile
from collections import OrderedDict

import numpy as np
import safetensors.numpy
import torch

_ALIGNMENT = 64


def seeded(shapes, seed=0):
    """RandomState is the generator whose stream numpy promises never to change."""
    random = np.random.RandomState(seed)
    weights = {}
    for name, shape in shapes.items():
        is_gain = len(shape) == 1 and name.endswith("weight")
        weights[name] = random.uniform(-0.03, 0.03, shape).astype("<f4") + np.float32(is_gain)
    return weights


def count(shapes):
    return sum(map(math.prod, shapes.values()))


def write_safetensors(weights, path):
    safetensors.numpy.save_file(weights, str(path), metadata={"format": "pt"})


def write_bin(weights, path):
    """torch.save's format since 1.6. Names that hold the same array share its storage."""
    arrays = list({id(array): array for array in weights.values()}.values())
    keys = {id(array): str(i) for i, array in enumerate(arrays)}
    pickled = io.BytesIO()
    _Pickler(pickled, keys).dump({name: _Tensor(array) for name, array in weights.items()})
    records = {"data.pkl": pickled.getvalue(), "version": b"3\n"}
    records.update((f"data/{keys[id(array)]}", array.data.cast("B")) for array in arrays)
    with open(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in records.items():
            entry = zipfile.ZipInfo(f"archive/{name}")
            # Padding in the header aligns the data, as memory mapping needs.
            padding = -(file.tell() + zipfile.sizeFileHeader + len(entry.filename) + 4) % _ALIGNMENT
            entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            archive.writestr(entry, content)


class _Tensor:
    def __init__(self, array):
        self._array = array

    def __reduce__(self):
        array = self._array
        strides = tuple(stride // array.itemsize for stride in array.strides)
        arguments = (array, 0, array.shape, strides, False, OrderedDict())
        return torch._utils._rebuild_tensor_v2, arguments


class _Pickler(pickle.Pickler):
    def __init__(self, file, keys):
        super().__init__(file, protocol=2)
        self._keys = keys

    def persistent_id(self, value):
        if isinstance(value, np.ndarray):
            return "storage", torch.FloatStorage, self._keys[id(value)], "cpu", value.size
        return None
