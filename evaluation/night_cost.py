"""How soon a night names one slow commit among many, beside stock asv measuring them all.

    python evaluation/night_cost.py [--commits 30] [--rows 40] [--touching 7] [--no-asv]

Each row runs a function of its own, and a helper that it shares with three others. The touching
commits edit one of those at random, and one commit makes its row a fifth slower. The rest edit a
comment, or a function that no row runs. The night before has measured the commit that they follow.
asv builds nothing and forks.
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from toys import ASV, stepwatch, timed, write_project

ROWS_OF_A_HELPER = 4
HELPER = """
def helper_{number}():
    edit = {edit}
    return sorted(str(i * 7919 % 1000) for i in range({size}))
"""
FUNCTION = """
def work_{number}():
    edit = {edit}
    helper_{helper}()
    return sum(i * i % 7 for i in range({size}))
"""


def source(rows: int, edits: Counter[str], slow: str | None) -> str:
    parts = [f"# Note {edits['comment']}\ndef unused():\n    return {edits['unused']}\n"]
    for number in range(0, rows, ROWS_OF_A_HELPER):
        parts.append(HELPER.format(number=number, edit=edits[f"helper_{number}"], size=2000))
    for number in range(rows):
        name, helper = f"work_{number}", number - number % ROWS_OF_A_HELPER
        size = 20_000 * (1 + number % 5) * (5 if name == slow else 4) // 4
        parts.append(FUNCTION.format(number=number, edit=edits[name], helper=helper, size=size))
    return "".join(parts)


def history(asked: argparse.Namespace, chance: random.Random) -> tuple[list[str], int]:
    """The sources, the first of them last night's, and the position of the slow one."""
    culprit, *harmless = chance.sample(range(1, asked.commits + 1), asked.touching)
    edits, slow = Counter[str](), None
    sources = [source(asked.rows, edits, slow)]
    for position in range(1, asked.commits + 1):
        row = chance.randrange(asked.rows)
        used = f"work_{row}", f"helper_{row - row % ROWS_OF_A_HELPER}"
        slow = used[0] if position == culprit else slow
        edits[chance.choice(used if position in harmless else ("comment", "unused"))] += 1
        sources.append(source(asked.rows, edits, slow))
    return sources, culprit


def trial(folder: Path, asked: argparse.Namespace, seed: int) -> list[object]:
    sources, culprit = history(asked, random.Random(seed))
    benchmarks = (f"def time_{n:03}():\n    toy.work_{n}()\n" for n in range(asked.rows))
    commits = write_project(folder, sources, "import toy\n" + "".join(benchmarks), {})
    timed(folder, "git", "update-ref", "refs/heads/main", commits[0])
    stepwatch(folder, "nightly")
    timed(folder, "git", "update-ref", "refs/heads/main", commits[-1])
    ours, night = stepwatch(folder, "nightly")
    alarms = [each["culprit"] or {} for each in night["incidents"] if each["alarms"]]
    named = sum(each.get("revision") == commits[culprit] for each in alarms)
    cells = ["yes" if named else "no", len(alarms) - named, night["projects"][0]["rounds"]]
    if not asked.asv:
        return [*cells, f"{ours:.0f} s", "", ""]
    timed(folder, *ASV, "machine", "--yes")
    timed(folder, *ASV, "run", "--quick", f"{commits[0]}^!")  # It builds its environment.
    theirs, _ = timed(folder, *ASV, "run", f"{commits[0]}..main")
    return [*cells, f"{ours:.0f} s", f"{theirs:.0f} s", f"{theirs / ours:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--commits", type=int, default=30)
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--touching", type=int, default=7)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    parser.add_argument("--asv", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="gets a folder for each trial")
    asked = parser.parse_args()
    print("| Named | Other alarms | Rounds | The night | asv | Ratio |\n" + "|---" * 6 + "|")
    for seed in range(asked.seed, asked.seed + asked.trials):
        with tempfile.TemporaryDirectory() as temporary:
            cells = trial((asked.keep or Path(temporary)) / str(seed), asked, seed)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
