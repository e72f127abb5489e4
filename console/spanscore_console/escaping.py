"""Keeps users' text as text in terminals and spreadsheets."""

import re

# Control characters but newline and tab, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNESCAPED_BY_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def for_terminal(text: str) -> str:
    """Shows what a terminal would obey, such as an escape sequence, as a backslash escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def for_json_line(encoded: str) -> str:
    """The same JSON, with the control characters and line separators that JSON allows bare escaped too."""
    return encoded if encoded.isascii() else _UNESCAPED_BY_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded)


def one_line(text: str, width: int) -> str:
    """At most `width` characters, safe for a terminal."""
    line = for_terminal(" ".join(text[: width * 4].split()))
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return "'" + text if formula and not _NUMBER.fullmatch(text) else text
