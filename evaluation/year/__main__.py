"""Play a year of nights through the real commands, and hold every night against the truth.

    python evaluation/year [--seed 0] [--nights 365 | --short] [--keep DIR]

It judges whichever stepwatch is importable, so PYTHONPATH can name another checkout's src. The exit
status is 1 if a target is missed. Needs Linux.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(_CHECKOUT / "evaluation"), str(_CHECKOUT / "tests")]

from support.github import GitHub  # noqa: E402

from year.judge import Judge  # noqa: E402
from year.scorecard import Scorecard  # noqa: E402
from year.story import Story, long_story, short_story  # noqa: E402
from year.world import World  # noqa: E402


def play(story: Story, root: Path) -> Scorecard:
    with GitHub() as server:
        world = World(root, story, server)
        judge = Judge(story, world.commits)
        for night in story.nights:
            start, known = time.monotonic(), len(judge.card.violations)
            judge.after_nightly(night, world.nightly(night))
            if night.notifies_again:
                judge.after_notify(world.notify(night))
            seconds = time.monotonic() - start
            print(f"day {night.day}, commit {night.tip.number}: {seconds:.1f} s", file=sys.stderr)
            for violation in judge.card.violations[known:]:
                print(violation, flush=True)
    return judge.card


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="year", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--nights", type=int, default=365, help="missed ones included")
    length.add_argument("--short", action="store_true", help="every plot once, close together")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="for the repository, the store and all output"
    )
    asked = parser.parse_args()
    if asked.keep and asked.keep.exists() and any(asked.keep.iterdir()):
        parser.error(f"{asked.keep} is not empty")
    story = short_story(asked.seed) if asked.short else long_story(asked.seed, asked.nights)
    with tempfile.TemporaryDirectory() as temporary:
        root = (asked.keep or Path(temporary)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        card = play(story, root)
    print(f"\n{len(story.nights)} nights ran, over {story.nights[-1].tip.number} commits.\n")
    print(*card.lines(), sep="\n")
    sys.exit(bool(card.missed))


if __name__ == "__main__":
    main()
