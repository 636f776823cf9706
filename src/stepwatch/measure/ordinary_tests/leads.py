"""Guess from their words which test files run some functions. A whole suite may take hours."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stepwatch.config.packaging_files import text_of
from stepwatch.model.footprints import Edit

_DEFINITION = re.compile(r"^(?:async def|def|class) (\w+)", re.MULTILINE)
_STEPS_UP = 3
_WORTH_OF_A_CALLER = 0.4
_MOST_CALLERS = 40
_WORTH_OF_A_NAMESAKE = 2


class Leads(NamedTuple):
    files: list[Path]
    """The likeliest for each function come first."""
    words: dict[str, float]
    """How much it says for a test that it has a word."""


def leads_to(functions: Sequence[Edit], sources: Iterable[Path], tests: Iterable[Path]) -> Leads:
    words_in = {file: _words(text_of(file)) for file in tests}
    spread = Counter(word for words in words_in.values() for word in words)
    users = _users(sources)
    rankings, weights = [], dict[str, float]()
    for function in functions:
        leading = {
            word: worth * math.log1p(len(words_in) / spread[word])
            for word, worth in _leading_words(function, users).items()
            if word in spread
        }
        weights |= {word: max(x, weights.get(word, 0)) for word, x in leading.items()}
        scores = {file: _score(file, words, function, leading) for file, words in words_in.items()}
        rankings.append(sorted(filter(scores.get, scores), key=lambda file: -scores[file]))
    in_turn = (file for place in zip_longest(*rankings) for file in place if file)
    return Leads([*dict.fromkeys((*in_turn, *words_in))], weights)


def _words(text: str) -> set[str]:
    return {*re.findall(r"\w+", text)}


def _users(sources: Iterable[Path]) -> dict[str, set[str]]:
    """Return, for each word, the top-level functions and classes whose code has it."""
    users = defaultdict(set)
    for file in sources:
        _, *parts = _DEFINITION.split(text_of(file))
        for name, code in zip(parts[::2], parts[1::2], strict=True):
            for word in _words(code):
                users[word].add(name)
    return users


def _leading_words(function: Edit, users: Mapping[str, set[str]]) -> dict[str, float]:
    """Its own names count most, then those of its callers, and of theirs."""
    own = [x for x in function.function.split(".") if x.isidentifier() and x[:2] != "__"]
    words, last = dict.fromkeys(own, 1.0), own
    for step in range(1, _STEPS_UP + 1):
        few = (users.get(x, set()) for x in last if len(users.get(x, ())) <= _MOST_CALLERS)
        last = sorted(set().union(*few) - words.keys())
        words |= dict.fromkeys(last, _WORTH_OF_A_CALLER**step)
    return {_module_of(function): _WORTH_OF_A_CALLER} | words


def _score(file: Path, words: set[str], function: Edit, leading: Mapping[str, float]) -> float:
    found = sorted((leading[word] for word in words & leading.keys()), reverse=True)
    is_namesake = f"_{_module_of(function).strip('_')}_" in f"_{file.stem}_"
    # Many far callers must not outweigh a near one.
    return sum(x / rank for rank, x in enumerate(found, 1)) + _WORTH_OF_A_NAMESAKE * is_namesake


def _module_of(function: Edit) -> str:
    path = PurePosixPath(function.file)
    return path.parent.name if path.stem == "__init__" else path.stem
