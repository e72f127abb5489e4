"""A user's regular expression as a redaction rule.

One that backtracks badly would stop every thread under `re`, which holds the interpreter's lock and has no time limit.

The syntax is that of `re`. A text on which a pattern runs out of time becomes [withheld:00]. The limit starts at one
second and halves each time that it is reached, down to 10 ms.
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
_FIXED_START = re.compile(r"(?:\\b|\^)?([A-Za-z0-9_-]+)(?![?*{])")
_ESCAPED = r"\\u00(?:2[dD]|[3-7])"  # how JSON may spell one of those characters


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
        self.hint = f"{start}|{_ESCAPED}" if (start := _fixed_start(checked)) else ""
        """As for a `Rule`. The empty one finds anything."""

    def sub(self, replace: Callable[[Any], str], text: str) -> str:
        """Raises TimeoutError past a limit that halves each time, so that many such texts do not add up to a stall."""
        try:
            return self._pattern.sub(replace, text, timeout=self._limit)
        except TimeoutError:
            self._limit = max(self._limit / 2, _LAST_LIMIT_SECONDS)
            raise


def _fixed_start(pattern: re.Pattern[str]) -> str | None:
    """The text with which every match begins. Digits alone will not do, since protobuf does not spell its numbers."""
    if pattern.flags & (re.IGNORECASE | re.VERBOSE) or "|" in pattern.pattern or "(?#" in pattern.pattern:
        return None
    found = _FIXED_START.match(pattern.pattern)
    return found[1] if found and not found[1].isdigit() else None
