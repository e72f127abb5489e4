"""A user's regular expression as a redaction rule.

One that backtracks badly would stop every thread under `re`, which holds the interpreter's lock and has no time limit.
"""

import re
from collections.abc import Callable
from typing import Any

import regex

from spanscore.errors import SpanscoreError
from spanscore.redaction.sensitive import PERSONAL

FIRST_LIMIT_SECONDS = 1.0
_LAST_LIMIT_SECONDS = 0.01
_FLAGS = ("ASCII", "IGNORECASE", "MULTILINE", "DOTALL", "VERBOSE")
# Taken for a pattern, "emails" or "email,phone" would mask nothing.
_MEANT_AS_NAMES = re.compile(r"(?i)(?:(?:e-?mail|phone|(?:credit[ _-]?)?card|pii|ssn)(?:[ _-]?number)?s?[, ]*)+")


class UserPattern:
    def __init__(self, rule: Any) -> None:
        if isinstance(rule, str) and _MEANT_AS_NAMES.fullmatch(rule):
            raise SpanscoreError(f"Unknown redaction rule {rule!r}: the names are {', '.join(PERSONAL)}, one a rule.")
        try:
            checked = re.compile(rule)
            checked.search("")  # refuses a pattern of bytes
            flags = sum(getattr(regex, name) for name in _FLAGS if checked.flags & getattr(re, name))
            self._pattern = regex.compile(checked.pattern, flags | regex.VERSION0)
        except (re.error, regex.error, TypeError) as error:
            raise SpanscoreError(
                f"The redaction rule {rule!r} is not one of {', '.join(PERSONAL)}, a pattern or a function: {error}."
            ) from error
        self._limit = FIRST_LIMIT_SECONDS

    def sub(self, replace: Callable[[Any], str], text: str) -> str:
        """Raises TimeoutError past a limit that halves each time, so that many such texts do not add up to a stall."""
        try:
            return self._pattern.sub(replace, text, timeout=self._limit)
        except TimeoutError:
            self._limit = max(self._limit / 2, _LAST_LIMIT_SECONDS)
            raise
