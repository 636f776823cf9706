"""The steps of `rasa train` that lead to a dialogue policy, in 2.x and in 3.x."""

import asyncio
import logging
import warnings
from pathlib import Path

import rasa
from rasa.core.policies.ted_policy import TEDPolicy
from rasa.nlu.featurizers.sparse_featurizer.count_vectors_featurizer import CountVectorsFeaturizer
from rasa.nlu.tokenizers.whitespace_tokenizer import WhitespaceTokenizer
from rasa.shared.core.generator import TrainingDataGenerator
from rasa.shared.importers.importer import TrainingDataImporter

from ._stories import assistant

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")

_IS_GRAPH = not rasa.__version__.startswith("2.")
if _IS_GRAPH:
    from rasa.core.featurizers import precomputation
    from rasa.engine.graph import ExecutionContext, GraphSchema
    from rasa.engine.storage.local_model_storage import LocalModelStorage
    from rasa.engine.storage.resource import Resource
else:
    from rasa.nlu.config import RasaNLUModelConfig
    from rasa.nlu.model import Trainer


def _result(value):
    """The importers of 2.x are asynchronous."""
    return asyncio.run(value) if asyncio.iscoroutine(value) else value


def _component(kind, **settings):
    context = ExecutionContext(GraphSchema({}))
    config = {**kind.get_default_config(), **settings}
    return kind.create(config, LocalModelStorage(Path.cwd()), Resource(kind.__name__), context)


def ted_policy(**settings):
    settings["random_seed"] = 0
    return _component(TEDPolicy, **settings) if _IS_GRAPH else TEDPolicy(**settings)


class Dialogues:
    """Stories as trackers, without augmentation, and the text featurizers trained on them."""

    def __init__(self, stories, turns):
        folder = assistant(stories, turns)
        importer = TrainingDataImporter.load_from_config(
            str(folder / "config.yml"), str(folder / "domain.yml"), [str(folder / "stories.yml")]
        )
        self.domain = _result(importer.get_domain())
        self._graph = _result(importer.get_stories())
        generator = TrainingDataGenerator(self._graph, self.domain, augmentation_factor=0)
        self.trackers = generator.generate()
        if _IS_GRAPH:
            self._tokenizer = _component(WhitespaceTokenizer)
            self._counter = _component(CountVectorsFeaturizer)
            self._counter.train(self._tokenized())
        else:
            pipeline = [
                {"name": kind.name} for kind in (WhitespaceTokenizer, CountVectorsFeaturizer)
            ]
            texts = _result(importer.get_nlu_data())
            self._interpreter = Trainer(RasaNLUModelConfig({"pipeline": pipeline})).train(texts)

    def text_features(self):
        """2.x featurizes a text whenever it meets it. 3.x does so here, once for each."""
        if not _IS_GRAPH:
            return self._interpreter
        texts = self._counter.process_training_data(self._tokenized())
        return _component(precomputation.CoreFeaturizationCollector).collect(texts)

    def _tokenized(self):
        converter = _component(precomputation.CoreFeaturizationInputConverter)
        texts = converter.convert_for_training(self.domain, self._graph)
        return self._tokenizer.process_training_data(texts)
