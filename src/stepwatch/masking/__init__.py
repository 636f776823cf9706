"""Private. Takes secrets out of text: those that this user has, and all that look like one."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import takewhile
from operator import eq

from stepwatch.masking.known import secrets_in, secrets_in_files, secrets_of, spellings_of
from stepwatch.masking.shapes import MASK, Span, is_secret, secret_spans

_PIECE = 12
"""So many characters of a secret's start or end give it away, where something has cut it."""

_remembered: set[str] = set()


class Masker:
    """Masking twice changes nothing more, and any secret in one place gives the same text."""

    def __init__(self, secrets: frozenset[str]) -> None:
        self.secrets = secrets
        self._spellings = {each for secret in secrets for each in spellings_of(secret)}
        self._tokens = [each for each in self._spellings if re.fullmatch(r"[\w+/=-]{20,}", each)]
        self.text = lru_cache(maxsize=65_536)(self._masked)

    def knowing(self, secrets: Iterable[str]) -> "Masker":
        return _masker(self.secrets.union(secrets))

    def around(self, *texts: str) -> "Masker":
        """What one of these texts shows to be a secret may stand bare in another."""
        return self.knowing(secret for text in texts for secret in secrets_in(text))

    def value(self, name: str, value: str) -> str:
        """Mask the value of a variable or a parameter, which its name may show to be a secret."""
        return MASK if is_secret(name, value.strip()) else self.text(value)

    def _masked(self, text: str) -> str:
        return replaced(text, [*self._known_spans(text), *secret_spans(text)], lambda _: MASK)

    def _known_spans(self, text: str) -> Iterator[Span]:
        for secret in self._spellings:
            yield from _places(secret, text)
        for token in self._tokens:
            for start, _ in _places_of_piece(token[:_PIECE], text):
                yield start, start + _shared(token, text[start : start + len(token)])
            for _, end in _places_of_piece(token[-_PIECE:], text):
                yield end - _shared(token[::-1], text[max(0, end - len(token)) : end][::-1]), end


def current_masker() -> Masker:
    return _masker(_users_secrets(tuple(os.environ.items())) | _remembered)


def masked(text: str) -> str:
    return current_masker().text(text)


def remember(secrets: Iterable[str]) -> None:
    """From now on, also mask these, which a config or a flag has named."""
    _remembered.update(secrets)


def replaced(text: str, spans: Iterable[Span], stand_in: Callable[[str], str]) -> str:
    """Spans that overlap count as one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    parts, done = list[str](), 0
    for start, end in joined:
        parts += text[done:start], stand_in(text[start:end])
        done = end
    return "".join(parts) + text[done:]


def without_login(address: str) -> str:
    """An address that still leads to the same place, for those who may see it."""
    return re.sub(r"(?<=://)[^/]*@", "", address) if address.startswith("http") else address


_masker = lru_cache(maxsize=32)(Masker)


@lru_cache(maxsize=1)
def _users_secrets(variables: tuple[tuple[str, str], ...]) -> frozenset[str]:
    return frozenset({*secrets_of(dict(variables)), *secrets_in_files(dict(variables))})


def _places(part: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(part, end)) >= 0:
        yield start, (end := start + len(part))


def _places_of_piece(piece: str, text: str) -> Iterable[Span]:
    """A piece that is made of words gives nothing away, and may stand anywhere."""
    return _places(piece, text) if piece in text and re.search(r"\d|[a-z][A-Z]", piece) else ()


def _shared(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
