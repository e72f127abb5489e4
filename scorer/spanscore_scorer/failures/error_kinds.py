"""The errors that every service has and each words in its own way, and what is left of any other without its data."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

GAP = "…"
_LONGEST = 300
_MOST_VALUES = 32


def _status(codes: str) -> str:
    """A bare number may as well be an order's."""
    return rf"(?:^|http\S*|status|code|error|exception|returned|responded|with|got)\W{{0,3}}(?:{codes})(?![\w-]|\.\d)"


_PATTERNS = {
    "is given too long a prompt": r"context.(length|window)|maximum context|prompt is too long|too many tokens",
    "is rate-limited": rf"rate.?limit|too many requests|throttl|quota|resource.?exhausted|slow ?down|{_status('429')}",
    "times out": r"time[sd]?.?out|deadline|took too long|(no|not|n't) (respon\w+|answer|reply) (with)?(in|after)\b"
    rf"|gave up waiting|{_status('408|504')}",
    "is denied access": r"unauthori[sz]ed|forbidden|permission|access.?(is )?denied|authenticat|credential|api.?key"
    rf"|token (has |is |was )?(expired|revoked)|(expired|invalid) (\w+ )?token|invalid_(grant|client)"
    rf"|not authori[sz]ed|{_status('401|403')}",
    "cannot reach its service": r"connect(ion)?.?(error|refused|reset|aborted|closed|failed|lost)|econn|unreachable"
    r"|(service|server|backend|upstream|temporarily).?(is )?(unavailable|down)|bad gateway|overloaded"
    rf"|(not|n't|to) (connect|reach)\b|name resolution|internal.?server.?error|{_status('50[023]|529')}",
    "does not find what it is asked for": r"not.?found|no such|does(n't| not) exist|(not|n't|to) (find|locate)\b"
    rf"|\bno (\w+ ){{1,2}}(found|with|named|match\w*)\b|{_status('404')}",
}
_KINDS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _PATTERNS.items()}
NOT_FOUND = "does not find what it is asked for"
_DIGITS = re.compile(r"\d{4,}|(?<![\d])\d{1,2}(?!\d)")


def kind_of(message: str) -> str | None:
    """What the thing that failed does, such as "times out"."""
    return _kind_of(_DIGITS.sub("0", message[:_LONGEST]))


@lru_cache(maxsize=4096)
def _kind_of(message: str) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(message)), None)


def without_arguments(message: str, arguments: Any) -> str:
    """An error repeats what it was given, which differs each time: a name, a city, a query."""
    message = message[:_LONGEST]
    for _, value in zip(range(_MOST_VALUES), _texts(arguments), strict=False):
        before, found, after = message.partition(value)
        if found and not (before[-1:].isalnum() or after[:1].isalnum()):
            message = before + GAP + after
    return message


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str) and data:
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts(item)
