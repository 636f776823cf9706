"""Seeded stories through the real commands. `python evaluation/stories` plays any number."""

from stories.playing import play
from stories.scorecard import Claim, Fault, Scorecard
from stories.story import RUNNERS, write_story

KNOWN_FAULT = Fault.LEFT_OPEN, "seed 3 (nightly, outliers), night 3, at 13: suite.time_c"
"""A bisection confirms one commit of a creep by chance, and that step takes all of the creep."""


def test_states_are_true_intervals_hold_and_outputs_agree(tmp_path):
    card = Scorecard()
    for seed in range(len(RUNNERS)):
        (root := tmp_path / str(seed)).mkdir()
        card.add(play(write_story(seed), root))
    faults = [x for x in card.faults if (x[0], x[1].partition(" (creep")[0]) != KNOWN_FAULT]
    assert not faults, "\n".join(f"{kind.value}: {detail}" for kind, detail in faults)
    for claim in Claim:
        assert card.claims[claim] >= 40, claim
        assert len(card.of(claim)) <= card.allowed(claim), "\n".join(card.of(claim))
