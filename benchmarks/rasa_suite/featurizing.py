"""Turning end-to-end stories into TED's training examples, against stories and against turns."""

import tracemalloc

from ._common.checks import check
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._rasa import Dialogues, ted_policy

_STORIES = by_size([1, 2, 4], [1, 3, 9], [10, 40, 160])
_TURNS = by_size([2, 4, 8], [5, 10, 20], [10, 20, 40])


class _Featurizing:
    param_names = ["stories", "turns"]
    number = 1
    repeat = 1
    min_run_count = 1
    warmup_time = 0
    max_rounds = 3
    timeout = by_size(300, 300, 7200)

    def setup(self, stories, turns):
        self.dialogues, self.featurizer = Dialogues(stories, turns), ted_policy().featurizer

    def _featurize(self, stories, turns):
        trackers, domain = self.dialogues.trackers, self.dialogues.domain
        examples, labels, _ = self.featurizer.featurize_trackers(
            trackers, domain, self.dialogues.text_features()
        )
        # In each turn the bot answers and then listens. All stories begin by listening.
        expected = 2 * stories * turns + 1
        check(len(examples) == len(labels) == expected, f"{len(examples)} of {expected} examples")
        check(max(map(len, examples)) == 2 * turns + 1, "the history was cut short")
        said = {name for example in examples for state in example for name in state}
        check({"text", "action_text"} <= said, f"only {sorted(said)} have features")

    def time_featurize(self, stories, turns):
        self._featurize(stories, turns)

    def track_memory(self, stories, turns):
        """Traced, since the imports leave megabytes of free heap that hide a resident peak."""
        tracemalloc.start()
        try:
            self._featurize(stories, turns)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    track_memory.unit = "bytes"


class Stories(_Featurizing):
    params = [_STORIES, _TURNS[:1]]
    size_param = "stories"


class Turns(_Featurizing):
    params = [_STORIES[:1], _TURNS]
    size_param = "turns"


version_with_helpers(__name__)
