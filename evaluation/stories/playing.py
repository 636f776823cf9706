"""Play one story, and judge it."""

import json
from pathlib import Path

from stories.agreement import disagreements
from stories.judge import Judge
from stories.scorecard import Fault, Scorecard
from stories.story import Story
from stories.world import World


def play(story: Story, root: Path) -> Scorecard:
    """`root` gets the repository, the store, the site, and each night's JSON."""
    world = World(root, story)
    judge = Judge(story, world.commits)
    for night in story.nights:
        report = world.play(night)
        (root / f"night-{night.number}.json").write_text(json.dumps(report))
        judge.after_night(night, report)
    world.look("publish")
    report, terminal = json.loads(world.look("detect", "--json")), world.look("detect", "--all")
    for name, detail in disagreements(report, terminal, world.site, world.commits):
        judge.note(Fault.DISAGREES, story.row_named(name), detail)
    return judge.card
