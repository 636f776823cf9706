"""The rank at which `compare --explain` names the true function of known regressions.

    python evaluation/explaining.py [CASE...] [--times 1] [--keep FOLDER]

The real ones are between published releases. A case's true function is what its upstream change
calls more or makes slower, or the function that this change edited to do so.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from toys import VARIABLES, stepwatch, write_project

ROOT = Path(__file__).resolve().parent.parent
TORCH = {"torch": "2.13.0", "numpy": ""}

OFFLOADING = """
import torch
from accelerate import init_empty_weights, load_checkpoint_and_dispatch

def layers():
    return torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(6)))

class Offloading:
    def setup(self):
        torch.save(layers().state_dict(), "weights.bin")
        with init_empty_weights():
            self.model = layers()

    def time_dispatch(self):
        places = {str(i): "disk" if i else "cpu" for i in range(6)}
        load_checkpoint_and_dispatch(self.model, "weights.bin", places, offload_folder="offload")
"""
LOADER = """
import copy, torch

def tokenize(text):
    return [hash(word) % 1000 for word in text.split()]

def pad(ids, length):
    return (ids + [0] * length)[:length]

def with_labels(example):
    return {{**{}(example), "labels": example["ids"][1:] + [0]}}

class Corpus(torch.utils.data.Dataset):
    def __len__(self):
        return 1024

    def __getitem__(self, index):
        example = {{"ids": pad(tokenize("a word or two " * 100), 512)}}
        return {{key: torch.tensor(ids) for key, ids in with_labels(example).items()}}

def epoch():
    embedding = torch.nn.Embedding(1000, 8)
    for batch in torch.utils.data.DataLoader(Corpus(), batch_size=32, num_workers=2):
        embedding(batch["ids"]).sum().backward()
"""
ACTIVATIONS = """
import torch

class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(128, 512), torch.nn.Linear(512, 128)

    def forward(self, x):
        return x + self.down(torch.relu(self.up(x)))

class Metrics:
    total = 0

    def update(self, loss):
        self.total += loss{}

def validate():
    model, metrics = torch.nn.Sequential(Block(), Block()), Metrics()
    for _ in range(30):
        metrics.update(model(torch.randn(512, 128)).square().mean())
"""

Arguments = Callable[[Path], tuple[Path, list[str]]]


class Case(NamedTuple):
    arguments: Arguments
    true: tuple[str, ...]


def releases(project: str, before: str, after: str, row: str) -> Arguments:
    return lambda _: (ROOT, [before, after, "--releases", "--project", project, "--bench", row])


def lightning(before: str, after: str, row: str) -> Arguments:
    return releases("pytorch-lightning", before, after, row)


def planted(source: str, variants: tuple[str, str], suite: str) -> Arguments:
    def write(folder: Path) -> tuple[Path, list[str]]:
        sources = [source.format(each) for each in variants]
        return folder, write_project(folder, sources, suite, _with(TORCH), preload=["torch"])

    return write


def accelerate(folder: Path) -> tuple[Path, list[str]]:
    write_project(folder, [""], OFFLOADING, _with(TORCH), preload=["torch"])
    return folder, ["0.31.0", "0.32.0", "--releases", "--package", "accelerate"]


def _with(packages: dict[str, str]) -> dict[str, Any]:
    return {"matrix": {"req": packages}, "env_dir": str(ROOT / ".asv" / "env")}


CASES = {
    "tqdm": Case(lightning("1.5.10", "1.6.0", r"time_fit\('tqdm"), ("tqdm.refresh", "_update_n")),
    "rich": Case(
        lightning("1.5.10", "1.6.0", r"time_fit\('rich"),
        ("Progress.refresh", "RichProgressBar._update"),
    ),
    "csv": Case(
        lightning("1.8.6", "1.9.0", r"track_bytes_written\(8\)"),
        ("ExperimentWriter.save", "CSVLogger.save"),
    ),
    "construction": Case(lightning("1.6.0", "1.7.7", "time_trainer"), ("num_cuda_devices",)),
    "import": Case(
        lightning("1.6.0", "1.7.7", "timeraw_import"),
        (
            "import torch.distributed.fsdp",
            "import pytorch_lightning.plugins.precision.fsdp_native_native_amp",
        ),
    ),
    "transformers": Case(
        releases("transformers", "4.27.4", "4.28.0", r"time_load\('mbart[^']*', 'bin', 'cpu'"),
        ("Embedding.__init__", "MBartEncoder.__init__", "MBartDecoder.__init__"),
    ),
    "safetensors": Case(
        releases("safetensors", "0.2.8", "0.3.0", r"ManySmall.time_load\('mmap', 4000, 'cpu'"),
        ("load_file", "safe_open.get_tensor"),
    ),
    "accelerate": Case(accelerate, ("clear_device_cache", "set_module_tensor_to_device")),
    "worker": Case(
        planted(LOADER, ("dict", "copy.deepcopy"), "import toy\ndef time_epoch(): toy.epoch()"),
        ("deepcopy", "with_labels"),
    ),
    "activations": Case(
        planted(ACTIVATIONS, (".item()", ""), "import toy\ndef peakmem_it(): toy.validate()"),
        ("Metrics.update",),
    ),
}


def rank_in(row: dict[str, Any], true: tuple[str, ...]) -> int | None:
    hunks = (row.get("lines") or {}).get("hunks", [])
    names = [each["function"] for each in (*row["explanation"], *hunks[:1])]
    return next((rank for rank, name in enumerate(names, 1) if name in true), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the reports")
    asked = parser.parse_args()
    if unknown := set(asked.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    VARIABLES.pop("BENCH_SIZE", None)
    print("| Case | Change | Rank | Named first | Explained |")
    for name in (each for each in asked.cases or CASES for _ in range(asked.times)):
        with tempfile.TemporaryDirectory() as scratch:
            folder, arguments = CASES[name].arguments(Path(scratch))
            _, report = stepwatch(folder, "compare", *arguments, "--explain", "--budget", "90s")
        if asked.keep:
            asked.keep.mkdir(parents=True, exist_ok=True)
            (asked.keep / f"{name}.json").write_text(json.dumps(report, indent=1))
        row = report["rows"][0]
        said = row.get("explained") or {}
        share = f"{1 - said['unexplained'] / said['whole']:.0%}" if said.get("whole") else ""
        first = next((each["function"] for each in row["explanation"]), "")
        rank = rank_in(row, CASES[name].true) or "none"
        print(f"| {name} | {row['ratio']:.2f}× | {rank} | `{first}` | {share} |", flush=True)


if __name__ == "__main__":
    main()
