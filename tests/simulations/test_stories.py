"""Seeded stories through the real commands. `python evaluation/stories` plays any number."""

from stories.playing import play
from stories.scorecard import Claim, Scorecard
from stories.story import RUNNERS, write_story


def test_states_are_true_intervals_hold_and_outputs_agree(tmp_path):
    card = Scorecard()
    for seed in range(len(RUNNERS)):
        (root := tmp_path / str(seed)).mkdir()
        card.add(play(write_story(seed), root))
    assert not card.faults, "\n".join(f"{kind.value}: {detail}" for kind, detail in card.faults)
    for claim in Claim:
        assert card.claims[claim] >= 40, claim
        assert len(card.of(claim)) <= card.allowed(claim), "\n".join(card.of(claim))
