"""A mixture-of-experts checkpoint as it is published: shards of experts, and a tar of them."""

import json
import tarfile
from typing import NamedTuple

import torch

from ._common.fixtures import fixture
from ._common.layers import feed_forward
from ._common.own_checkpoint import own_folder, weight_files
from ._common.size import by_size
from ._common.weights import count, seeded, write_bin

# At full size an expert is as large as one of NLLB-MoE's.
_WIDTH, _EXPERTS = by_size((256, 2), (256, 8), (2048, 4))


def _shapes(shard, width):
    shapes = {}
    for expert in range(_EXPERTS):
        shapes.update(feed_forward(f"layers.{shard}.experts.{expert}", width))
    return shapes


SHARD_BYTES = 4 * count(_shapes(0, _WIDTH))


class Sharded(NamedTuple):
    files: list
    contents: dict
    """What `describe` must say of each tensor, by name."""

    def tar(self):
        def pack(folder):
            with tarfile.open(folder / "checkpoint.tar", "w") as archive:
                for number, file in enumerate(self.files):
                    entry = tarfile.TarInfo(f"checkpoint/shard-{number}.pt")
                    entry.size = file.stat().st_size
                    with open(file, "rb") as content:
                        archive.addfile(entry, content)

        return fixture("tar", list(map(str, self.files)), pack) / "checkpoint.tar"


def describe(tensor):
    """Its size and its last number, which a loader that stops short gets wrong."""
    return [tensor.numel(), None if tensor.is_meta else tensor.flatten()[-1:].tolist()]


def generated(shards, width=_WIDTH):
    files, contents = [], {}
    for folder in (_generated_shard(shard, width) for shard in range(shards)):
        files.append(folder / "shard.pt")
        contents.update(json.loads((folder / "contents.json").read_text()))
    return Sharded(files, contents)


def _generated_shard(shard, width):
    shapes = _shapes(shard, width)

    def write(folder):
        weights = seeded(shapes, seed=shard)
        write_bin(weights, folder / "shard.pt")
        contents = {name: [each.size, each.flat[-1:].tolist()] for name, each in weights.items()}
        (folder / "contents.json").write_text(json.dumps(contents))

    return fixture(f"shard-{shard}", shapes, write)


def own(name):
    """What the first revision finds in it is what all must find."""
    files = weight_files(own_folder(name, "bin"), "bin")

    def write(folder):
        contents = {}
        for file in files:
            contents.update({k: describe(v) for k, v in torch.load(file, "cpu").items()})
        (folder / "contents.json").write_text(json.dumps(contents))

    listing = fixture("contents", list(map(str, files)), write) / "contents.json"
    return Sharded(files, json.loads(listing.read_text()))
