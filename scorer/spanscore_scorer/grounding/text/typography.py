"""Undoes the fine typography that some models write, which would hide a date or an id from its plain spelling."""

import re

_GAP = "[\u00a0\u2009\u202f'’]"
_GROUPED = re.compile(rf"(?<![\d.,])\d{{1,3}}(?:{_GAP}\d{{3}}){{1,6}}(?!\d|,\d|{_GAP}\d)")
_PLAIN = str.maketrans("\u2010\u2011\u2012\u2212\u00a0\u2002\u2003\u2007\u2009\u200a\u202f", "----       ")


def plainly_typed(text: str) -> str:
    """Of the same length, so that places in it hold."""
    if text.isascii() and "'" not in text:
        return text
    return _GROUPED.sub(lambda number: re.sub(_GAP, ",", number[0]), text).translate(_PLAIN)
