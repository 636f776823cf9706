"""Whether identical code raises a memory alarm, and whether a fifth more is found, with torch.

    python evaluation/memory_alarms.py [--trials 20] [--python PYTHON]

Each trial compares ten rows at two identical revisions, and then against one whose rows each hold
a fifth more. Their peaks are of 100 MB or more. PYTHON needs torch and NumPy.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from toys import stepwatch, write_project

SOURCE = """
import concurrent.futures, io, json, numpy, torch
REVISION, SCALE = {number}, {scale}

def n(count):
    return round(count * SCALE)

def tensor():
    torch.ones(n(26_000_000)).sum()

def many_small_tensors():
    return [torch.ones(4000) for _ in range(n(6500))]

def backward():
    x = torch.ones(n(60_000), 64)
    layers = (each for _ in range(3) for each in (torch.nn.Linear(64, 64), torch.nn.GELU()))
    torch.nn.Sequential(*layers)(x).sum().backward()

def optimizer():
    weights = [torch.ones(250_000, requires_grad=True) for _ in range(n(30))]
    sum(each.sum() for each in weights).backward()
    torch.optim.Adam(weights).step()

def save_and_load():
    file = io.BytesIO()
    torch.save([torch.ones(1_000_000) for _ in range(n(15))], file)
    file.seek(0)
    torch.load(file)

def loader():
    data = torch.utils.data.TensorDataset(torch.ones(n(1500), 10_000))
    return list(torch.utils.data.DataLoader(data, batch_size=25))

def threads():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        return list(pool.map(torch.ones, [1_000_000] * n(30)))

def arrays():
    numpy.ones(n(7_000_000)).cumsum()

def objects():
    return [bytes(200) + b"x" * (i % 2) for i in range(n(450_000))]

def text():
    json.loads(json.dumps(["x" * 1000] * n(55_000)))
"""
ROWS = [line[4:-3] for line in SOURCE.splitlines() if line.startswith("def ") and "()" in line]
SUITE = "import toy\n" + "".join(f"def time_{name}():\n    toy.{name}()\n" for name in ROWS)


def alarms(folder: Path, python: str, *revisions: str) -> list[str]:
    """Timing is kept short, since only the peaks count here."""
    brief = "-a", "repeat=1", "-a", "number=1", "-a", "warmup_time=0", "-a", "max_rounds=8"
    _, report = stepwatch(folder, "compare", *revisions, "--python", python, *brief)
    peaks = (x for x in report["rows"] if x["judged"] and x["metric"] == "peak_memory")
    return [each["benchmark"] for each in peaks if each["verdict"] in ("slower", "faster")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--rises", type=int, default=3, help="trials with a fifth more")
    parser.add_argument("--python", default=sys.executable)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, scales = Path(temporary), enumerate((1, 1, 1.2))
        sources = [SOURCE.format(number=number, scale=scale) for number, scale in scales]
        settings = {"regressions_thresholds": {".*": 0.1}}
        base, *others = write_project(folder, sources, SUITE, settings, preload=["torch"])
        cases = ("Identical", asked.trials), ("A fifth more", asked.rises)
        for (name, trials), other in zip(cases, others, strict=True):
            found = Counter(
                x for _ in range(trials) for x in alarms(folder, asked.python, base, other)
            )
            print(
                f"{name}: {found.total()} of {trials * len(ROWS)} changed. {dict(found)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
