"""Recognise a secret by its look, or by the name that stands before it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

MASK = "****"

Span = tuple[int, int]

_SHORTEST = 6
_SHORTEST_KEY = 12
"""A shorter one more likely names a model or a file."""
_LONGEST_NAME, _LONGEST_VALUE = 64, 4096

# Such a name holds nothing but a secret. Any other token or key may be a word of a model's text.
_SURE_NAME = re.compile(
    r".*(PASS(WORD|WD|PHRASE)|SECRET|CREDENTIALS?)|.+_(PASS|PWD|PAT|JWT|WEBHOOK(_URL)?)"
    r"|.*(API|ACCESS|ACCOUNT|PRIVATE|SECRET)_?KEY(_ID)?|SECRET_KEY_BASE"
    r"|.*(ACCESS|API|AUTH|BEARER|HF|HUB|JOB|PRIVATE|REFRESH|SESSION)_?TOKEN"
)
_LIKELY_NAME = re.compile(r".*TOKEN|.+_KEY|(.*_)?AUTH|.*TOKEN_(?!(PATH|FILE|ID|TYPE|URL)$)[^_]+")
_HARMLESS_NAME = re.compile(
    r"(.*_)?(BOS|EOS|PAD|UNK|SEP|CLS|MASK|STOP|START|END|IMAGE|MAX|PER|NEXT|FIRST|LAST)_TOKEN.*"
    r"|(.*_)?(CACHE|SORT|PUBLIC|GPG|PARTITION|PRIMARY|FOREIGN|OBJECT|S3|PROJECT)_KEY"
)
_STAND_IN = re.compile(r"\$\w+|\$?\{.*\}|\$\(.*|%\(?\w*\)?s|<.*>|\[.*\]|\*+|[A-Z]+(_[A-Z]+)+")
_PATH = re.compile(r"(~|\.\.?|[A-Z]:)?([/\\][\w.@+ -]+)+/?")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,7}|[A-Z]{,8}|[\d.]{,7}")
_EXPRESSION = re.compile(r"[a-z][a-z\d]*([._][a-z][a-z\d]*)+")

_TOKENS = re.compile(
    r"(?:hf_|api_org_)(?=[a-z]*[A-Z\d])[A-Za-z\d]{16,}|hf_[a-z]{30,}|hf_oauth_[\w.-]{20,}"
    r"|gh[pousr]_[A-Za-z\d]{20,}|github_pat_\w{20,}|gl(?:pat|cbt|dt|ptt|rt)-[\w.-]{15,}\w"
    r"|A[KS]IA[A-Z\d]{16}\b|AIza[\w-]{35}|ya29\.[\w.-]{20,}|xox[abeprs]-[\w-]{10,}"
    r"|pypi-AgE[\w-]{20,}|npm_[A-Za-z\d]{36}|sk-(?=[\w-]{,60}[A-Z])[\w-]{20,}|sk_live_\w{16,}"
    r"|eyJ[\w-]{8,500}+\.eyJ[\w-]{8,}\.[\w-]*"
)
_TOKEN_BEGINS = re.compile(r"(?<![A-Za-z\d])|(?<=\\[nrt])|(?<=%[\dA-F]{2})|(?<=TOKEN)")
_AFTER_A_SIGN = [
    re.compile(each)
    for each in (
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?:\\n|[\w+/=\s:,]|-(?!-))+)",
        r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]+)",
        r"/api/webhooks/\d+/([\w-]{20,})",
        r"anaconda\.org/t/([\w-]+)",
        # A user with no password is a token on the web, and elsewhere a name such as ssh's `git`.
        r"""://(?:(?<=https://)|(?<=http://))([^/\s"'<>]+)@""",
        r"""://([^/\s"'<>:]*:[^/\s"<>]+|[^/\s"'<>:@]+:(?![\d{$%])[^\s"'<>@]{1,200}+)@""",
        r"%3[Aa]%2[Ff]%2[Ff]((?:[\w.~+-]|%(?!2[Ff])\w\w)+)%40",
    )
]
_HEADER = re.compile(
    r"""uthorization\\?["']?\s*[:=,]\s*b?\\?["']?(?:([a-z-]+) +)?([\w.~+/=*-]{8,})(?![\w(\[])"""
)
_BEARER = re.compile(r"(bearer) +([\w.~+/=-]{12,})")
_QUERY = re.compile(r"""\?([\w.%-]+=[^\s"'<>#\\)]*)""")
_ENCODED_SIGNATURE = re.compile(r"(?i:signature|sig|token|credential)%3[Dd]((?:[\w.-]|%25)+)")
_SIGNATURE = re.compile(r"(?i)(.*[-_])?(sig|signature|hmac|jwt)")
_SIGNED_WITH_IT = re.compile(
    r"(?i)x-(amz|goog)-.*|expires|policy|key-pair-id|googleaccessid|s[etpv]|sk[a-z]+"
)
_NAME_ENDS = re.compile(
    r"(?:token|key(?:_id)?|secret|pass(?:word|wd|phrase)?|pwd|credentials?|auth)"
    r"""(?=\\?["']?\]?\s*[:=]| )"""
)
_NAME = re.compile(r"[\w-]*$")
_VALUE = re.compile(
    r"""(?:\\?["']\]?)?\s*[:=]\s*b?\\?(["'])(?P<quoted>[^\s"'\\]+)\\?\1"""
    r"""|(?P<sign>=|: | +["']?)(?P<bare>[^\s"'\\,;&(){}\[\]<>]++)(?![(\[{])"""
)
_USER_FLAG = re.compile(r"""\bcurl .{,300}?(?<= )(?:-u|--user)[ =]?["']?[^\s:"']+:([^\s"']+)""")


def is_secret_name(name: str) -> bool:
    name = _as_variable(name)
    is_named_so = _SURE_NAME.fullmatch(name) or _LIKELY_NAME.fullmatch(name)
    return bool(is_named_so) and not _HARMLESS_NAME.fullmatch(name)


def is_distinctive(value: str) -> bool:
    """Whether it can be masked wherever it stands, with no harm to ordinary text."""
    ordinary = (_PLAIN_WORD, _STAND_IN, _PATH)
    return len(value) >= _SHORTEST and not any(each.fullmatch(value) for each in ordinary)


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, a flag or a key of this name is taken to hold a secret."""
    if not (is_secret_name(name) and is_distinctive(value)):
        return False
    is_variable = name.isupper() and name.endswith("TOKEN")
    if is_variable or _SURE_NAME.fullmatch(_as_variable(name)):
        return True
    return _looks_drawn(value, _SHORTEST_KEY if _as_variable(name).endswith("KEY") else 8)


@lru_cache(maxsize=16)
def secret_spans(text: str) -> tuple[Span, ...]:
    """Where the text shows a secret. The spans may overlap."""
    return tuple(_spans(text))


def _spans(text: str) -> Iterator[Span]:
    for found in _TOKENS.finditer(text):
        if _TOKEN_BEGINS.match(text, found.start()):
            yield found.span()
    for pattern in (*_AFTER_A_SIGN, *[_USER_FLAG] * ("curl " in text)):
        yield from (x.span(1) for x in pattern.finditer(text) if not _stands_in(x[1]))
    if "%3" in text:
        yield from (found.span(1) for found in _ENCODED_SIGNATURE.finditer(text))
    # A search that ignores case is several times slower. Only this letter would grow in length.
    lowered = text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "I").lower()
    yield from _in_headers(text, lowered)
    yield from _in_queries(text)
    yield from _after_names(text, lowered)


def _as_variable(name: str) -> str:
    return re.sub(r"[\d_]+$", "", name.upper().replace("-", "_")).lstrip("_")


def _looks_drawn(value: str, length: int = 8) -> bool:
    """Whether it mixes letters and digits over some length, or capitals with small letters."""
    words = (each for each in re.findall(r"[^\W_]+", value) if len(each) >= length)
    has_digits = any(not (each.isalpha() or each.isdigit()) for each in words)
    is_jumbled = len(re.findall("[a-z][A-Z]", value)) >= 3 and len(value) >= 16
    return (has_digits or is_jumbled) and not _EXPRESSION.fullmatch(value)


def _stands_in(login: str) -> bool:
    """Whether it only says where a password goes, as `user:${TOKEN}` does."""
    return bool(_STAND_IN.fullmatch(login.rpartition(":")[2]))


def _in_headers(text: str, lowered: str) -> Iterator[Span]:
    for found in (*_HEADER.finditer(lowered), *_BEARER.finditer(lowered)):
        start, end = span = found.span(2)
        has_scheme = found[1] in ("bearer", "basic", "token") and is_distinctive(text[start:end])
        if has_scheme or _looks_drawn(text[start:end]):
            yield span


def _in_queries(text: str) -> Iterator[Span]:
    """What is signed together with a signature changes whenever that does, so it goes too."""
    for query in _QUERY.finditer(text):
        fields = [*re.compile(r"([\w.%-]+)=([^&]+)").finditer(text, *query.span(1))]
        fields = [each for each in fields if not _STAND_IN.fullmatch(each[2])]
        secret = [
            each
            for each in fields
            if is_secret(re.sub("^KEY$", "QUERY_KEY", each[1].upper()), unquote(each[2]))
            or (_SIGNATURE.fullmatch(each[1]) and is_distinctive(each[2]))
        ]
        signed = [each for each in fields if secret and _SIGNED_WITH_IT.fullmatch(each[1])]
        yield from (each.span(2) for each in (*secret, *signed))


def _after_names(text: str, lowered: str) -> Iterator[Span]:
    for ending in _NAME_ENDS.finditer(lowered):
        end = ending.end()
        if not (found := _VALUE.match(text, end, end + _LONGEST_VALUE)):
            continue
        named = _NAME.search(text, max(0, end - _LONGEST_NAME), end)
        name, value = named[0] if named else "", found["quoted"] or found["bare"]
        # Without quotes, only a variable or a flag is surely followed by a value, and not by code.
        is_flag = name.startswith("--")
        is_literal = found["quoted"] or is_flag or (name.isupper() and found["sign"] == "=")
        is_assigned = found["sign"] in ("=", ": ") and _looks_drawn(value)
        if (is_literal or is_assigned) and is_secret(name, value):
            yield found.span("quoted" if found["quoted"] else "bare")
