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
    return Redactor([*names, *patterns], identifiers)


def redactor_in_force(*configs: Path, rules: Iterable[RedactionRule] = ()) -> Redactor:
    """For text that no trace carried: also by the current folder's file, and by what `spanscore.init` was given."""
    runtime = sys.modules.get("spanscore.tracing.runtime")  # slow to import, and `init` cannot have run without it
    given = runtime.active.redactor.rules if runtime and runtime.active else ()
    return read_redactor(*configs, Path(CONFIG_NAME), rules=[*rules, *given])
