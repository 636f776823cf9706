"""The ways of reading a checkpoint: the parameter `how`."""

import inspect

import safetensors.torch
import torch

torch.set_num_threads(1)

HOWS = ["mmap", "read", "pread", "torch"]

_READERS = {
    "mmap": lambda file: safetensors.torch.load_file(str(file)),
    "read": lambda file: safetensors.torch.load(file.read_bytes()),
    "pread": lambda file: safetensors.torch.load_file(str(file), backend="pread"),
    "torch": lambda file: torch.load(file, weights_only=True),
}


def require(how):
    """Call it in `setup`."""
    offered = inspect.signature(safetensors.torch.load_file).parameters
    if how == "pread" and "backend" not in offered:
        raise NotImplementedError("this safetensors has no pread backend")


def suffix(how):
    return ".pt" if how == "torch" else ".safetensors"


def read(how, files):
    return {name: tensor for file in files for name, tensor in _READERS[how](file).items()}
