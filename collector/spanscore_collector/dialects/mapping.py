"""The [mapping] section of spanscore.toml: a user's own attribute and span names.

On a tool's span, `input` and `output` are its arguments and result. A mapped input, output or session wins over the
dialect's, and the rest fill in what the dialect lacks. Span names take * and ?.
"""

import re
from fnmatch import translate
from pathlib import Path

from msgspec import Struct, structs

from spanscore import conventions
from spanscore.config import read_section
from spanscore_collector.dialects.context import MAPPED_SESSION
from spanscore_collector.dialects.fields import Kind
from spanscore_collector.dialects.values import as_text, parse
from spanscore_collector.records import Attributes

Names = str | tuple[str, ...]

_TARGETS = {
    "input": conventions.INPUT,
    "output": conventions.OUTPUT,
    "documents": conventions.RETRIEVAL_DOCUMENTS,
    "tool_name": conventions.TOOL_NAME,
    "model": conventions.RESPONSE_MODEL,
    "input_tokens": conventions.INPUT_TOKENS,
    "output_tokens": conventions.OUTPUT_TOKENS,
    "session_id": MAPPED_SESSION,
    "user_id": conventions.USER_ID,
    "version": conventions.SERVICE_VERSION,
}


class _Section(Struct, forbid_unknown_fields=True):
    input: Names = ()
    output: Names = ()
    documents: Names = ()
    tool_name: Names = ()
    model: Names = ()
    input_tokens: Names = ()
    output_tokens: Names = ()
    session_id: Names = ()
    user_id: Names = ()
    version: Names = ()
    spans: dict[str, Kind] = {}


class Mapping:
    def __init__(self, config: Path | None) -> None:
        section = read_section(config, "mapping", _Section) if config else _Section()
        fields = structs.asdict(section)
        # Reversed, so that the first name listed is written last and wins.
        self._renames = [
            (name, target)
            for field, target in _TARGETS.items()
            for name in reversed([fields[field]] if isinstance(fields[field], str) else fields[field])
        ]
        self._kinds = [(re.compile(translate(pattern)), kind) for pattern, kind in section.spans.items()]

    def __bool__(self) -> bool:
        return bool(self._renames or self._kinds)

    def renamed(self, attributes: Attributes) -> Attributes:
        """The attributes, with the mapped ones repeated under names that every dialect reads."""
        mapped = {target: attributes[name] for name, target in self._renames if name in attributes}
        for target in (conventions.INPUT, conventions.OUTPUT):
            if isinstance(text := mapped.get(target), str) and isinstance(parse(text), str):
                mapped[target] = as_text([text])[1:-1]  # these two hold JSON
        return attributes | mapped if mapped else attributes

    def kind(self, span_name: str) -> Kind | None:
        return next((kind for pattern, kind in self._kinds if pattern.match(span_name)), None)
