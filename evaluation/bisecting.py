"""What `stepwatch bisect` names on a real history, run after run, beside `asv find`.

    python evaluation/bisecting.py GOOD..BAD --bench REGEX --repo CLONE [--runs N] [--busy] [--asv]

It uses the config in the current folder, with results of its own. With --busy, another process
keeps one core occupied.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from configs import movable
from toys import ASV, stepwatch, timed


def ours(arguments: list[str], folder: Path) -> str:
    seconds, report = stepwatch(folder, "bisect", *arguments)
    culprits = [
        f"{(each['revision'] or 'range')[:10]} {each['ratio'] or 0:.2f}× "
        + ", ".join(suspect["function"] for suspect in each["explanation"])
        for each in report["culprits"]
    ]
    return f"| stepwatch | {seconds:.0f} s | {report['verdict']} | {'; '.join(culprits)} |"


def theirs(arguments: list[str], folder: Path) -> str:
    timed(folder, *ASV, "machine", "--yes", "--machine", "bisecting")
    positional = [each for each in arguments if each != "--bench"]
    seconds, output = timed(folder, *ASV, "find", *positional)
    named = re.findall(r"Greatest regression found: (\w+)", output)
    return f"| asv find | {seconds:.0f} s | | {', '.join(named)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("range")
    parser.add_argument("--bench", required=True)
    parser.add_argument("--repo", required=True, type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--asv", action="store_true", help="run asv find instead")
    options = parser.parse_args()
    settings = movable(Path("asv.conf.json"))
    settings["repo"] = str(options.repo.resolve())
    arguments = [options.range, "--bench", options.bench, "--machine", "bisecting"]
    neighbour = subprocess.Popen([sys.executable, "-c", "while True: pass" if options.busy else ""])
    try:
        for _ in range(options.runs):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "asv.conf.json").write_text(
                    json.dumps(settings | {"results_dir": "results"})
                )
                print((theirs if options.asv else ours)(arguments, Path(folder)), flush=True)
    finally:
        neighbour.kill()


if __name__ == "__main__":
    main()
