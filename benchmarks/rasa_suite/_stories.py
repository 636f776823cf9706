"""Generated end-to-end stories: both sides say plain text, with no intent or action names."""

import json
import random

from ._common.fixtures import fixture

VOCABULARY, WORDS = 300, 6


def assistant(stories, turns):
    """A folder with domain.yml and stories.yml, in a format that both 2.x and 3.x read."""

    def make(folder):
        generator = random.Random(0)
        vocabulary = [f"word{number}" for number in range(VOCABULARY)]

        def step(speaker):
            return {speaker: " ".join(generator.choices(vocabulary, k=WORDS))}

        told = [
            {"story": f"story {number}", "steps": [step(s) for s in ("user", "bot") * turns]}
            for number in range(stories)
        ]
        # Rasa recognises a file of stories by a line that begins with this key.
        (folder / "stories.yml").write_text(f'version: "2.0"\nstories: {json.dumps(told)}\n')
        (folder / "domain.yml").write_text('version: "2.0"\n')
        (folder / "config.yml").write_text("language: en\n")

    return fixture("stories", (stories, turns, VOCABULARY, WORDS), make)
