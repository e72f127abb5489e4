"""Reads the redaction rules in spanscore.toml, for applications and the collector alike."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from spanscore.config import read_section
from spanscore.errors import SpanscoreError
from spanscore.paths import CONFIG_NAME
from spanscore.redaction.redactor import RedactionRule, Redactor
from spanscore.redaction.sensitive import PERSONAL

_FIXED_START = re.compile(r"(?:\\b|\^)?([A-Za-z0-9_-]+)(?![?*{])")
_ESCAPED = re.compile(rb"\\u00(?:2[dD]|[3-7])")  # how JSON may spell one of those characters


class RedactSection(Struct, forbid_unknown_fields=True):
    rules: list[str] = []
    patterns: list[str] = []


class _MappedIds(Struct):
    user_id: str | list[str] = []
    session_id: str | list[str] = []


def read_redactor(*configs: Path, rules: Iterable[RedactionRule] = ()) -> Redactor:
    """Secrets, what [redact] names in any of the files, and `rules`."""
    names, patterns, identifiers = list(rules), [], list[str]()
    for config in dict.fromkeys(configs):
        section = read_section(config, "redact", RedactSection)
        if unknown := set(section.rules) - PERSONAL.keys():
            raise SpanscoreError(
                f"{config}: in [redact]: unknown rule {min(unknown)!r}; the rules are {', '.join(PERSONAL)}, "
                "and a regular expression goes in `patterns`"
            )
        names += section.rules
        mapped = read_section(config, "mapping", _MappedIds)
        for given in mapped.user_id, mapped.session_id:
            identifiers += [given] if isinstance(given, str) else given
        try:
            patterns += [re.compile(pattern) for pattern in section.patterns]
        except re.error as error:
            raise SpanscoreError(f"{config}: in [redact]: {error.pattern!r} is not a valid pattern: {error}") from error
    starts = [start for pattern in patterns if (start := _fixed_start(pattern.pattern))]
    if patterns and len(starts) == len(patterns):
        return _SkippingRedactor(names, patterns, starts, identifiers)
    return Redactor([*names, *patterns], identifiers)


def redactor_in_force(*configs: Path, rules: Iterable[RedactionRule] = ()) -> Redactor:
    """For text that no trace carried: also by the current folder's file, and by what `spanscore.init` was given."""
    runtime = sys.modules.get("spanscore.tracing.runtime")  # slow to import, and `init` cannot have run without it
    given = runtime.active.redactor.rules if runtime and runtime.active else ()
    return read_redactor(*configs, Path(CONFIG_NAME), rules=[*rules, *given])


def _fixed_start(pattern: str) -> bytes | None:
    """The text with which every match begins. Digits alone will not do, since protobuf does not spell its numbers."""
    found = None if "|" in pattern or "(?#" in pattern else _FIXED_START.match(pattern)
    return found[1].encode() if found and not found[1].isdigit() else None


class _SkippingRedactor(Redactor):
    """Passes over data in which none of its patterns starts, as any redactor does for the built-in rules."""

    def __init__(
        self, names: list[RedactionRule], patterns: list[re.Pattern[str]], starts: list[bytes], identifiers: list[str]
    ) -> None:
        super().__init__([*names, *patterns], identifiers)
        self._without_patterns = Redactor(names)
        self._starts = starts

    def might_match(self, data: bytes) -> bool:
        has_start = any(start in data for start in self._starts) or bool(_ESCAPED.search(data))
        return has_start or self._without_patterns.might_match(data)
