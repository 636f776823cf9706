"""The user's own checkpoint: BENCH_CHECKPOINT is a folder, or a model's name on the hub."""

import os
from pathlib import Path

from .fixtures import fixture

WEIGHT_FILES = {"bin": "pytorch_model*.bin", "safetensors": "model*.safetensors"}


def _named():
    name = os.environ.get("BENCH_CHECKPOINT")
    if not name:
        return []
    # Benchmarks run in a folder of their own, but PWD is still where the command was given.
    folder = Path(os.environ.get("PWD", ""), os.path.expanduser(name))
    if folder.is_dir():
        return [str(folder.resolve())]
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise ValueError(f"BENCH_CHECKPOINT is {name!r}. Set it to a folder or a hub name.")
    return [name]


OWN = _named()
"""Empty, or its name as a parameter."""


def own_folder(name, format):
    """A folder with its config and its weights in this format alone. Call it in `setup`."""
    patterns = ["config.json", WEIGHT_FILES[format], f"{WEIGHT_FILES[format]}.index.json"]
    folder = _linked(Path(name), patterns) if os.path.isabs(name) else _downloaded(name, patterns)
    if not weight_files(folder, format):
        raise NotImplementedError(f"{name} has no {WEIGHT_FILES[format]}")
    return folder


def weight_files(folder, format):
    return sorted(folder.glob(WEIGHT_FILES[format]))


def _linked(source, patterns):
    files = sorted(file for pattern in patterns for file in source.glob(pattern))

    def link(folder):
        for file in files:
            (folder / file.name).symlink_to(file)

    return fixture("linked", [(str(file), file.stat().st_mtime_ns) for file in files], link)


def _downloaded(name, patterns):
    """Once, so that an update on the hub cannot pass for a change in the project."""

    def download(folder):
        from huggingface_hub import snapshot_download

        snapshot_download(name, allow_patterns=patterns, local_dir=folder)

    return fixture("hub", (name, patterns), download)
