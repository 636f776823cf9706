"""Play seeded stories through the real commands, and hold what they say against the truth.

    python evaluation/stories [--seed 0] [--count 30] [--nights 10] [--misses] [--keep DIR]

Only the sampler is simulated, so a story takes seconds. It judges whichever stepwatch is
importable. The exit status is 1 if there is a fault, or if intervals hold too seldom.
"""

import argparse
import sys
import tempfile
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(_CHECKOUT / "evaluation"), str(_CHECKOUT / "tests")]

from stories.playing import play  # noqa: E402
from stories.scorecard import Scorecard  # noqa: E402
from stories.story import write_story  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="stories", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--nights", type=int, default=10, help="in each story")
    parser.add_argument("--misses", action="store_true", help="list the intervals that missed")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="gets a folder for each seed")
    asked = parser.parse_args()
    if asked.nights < 2:
        parser.error("a story needs two nights")
    if asked.keep and asked.keep.exists() and any(asked.keep.iterdir()):
        parser.error(f"{asked.keep} is not empty")
    total = Scorecard()
    for seed in range(asked.seed, asked.seed + asked.count):
        with tempfile.TemporaryDirectory() as temporary:
            root = (asked.keep or Path(temporary)).resolve() / str(seed)
            root.mkdir(parents=True)
            card = play(write_story(seed, asked.nights), root)
        print(f"seed {seed}: {len(card.faults)} faults", file=sys.stderr)
        for kind, detail in [*card.faults, *card.misses * asked.misses]:
            print(f"{kind.value}: {detail}", flush=True)
        total.add(card)
    print(f"\n{asked.count} stories of {asked.nights} nights.\n")
    print(*total.lines(), sep="\n")
    sys.exit(not total.is_met)


if __name__ == "__main__":
    main()
