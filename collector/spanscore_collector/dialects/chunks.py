"""What a retriever's span recorded, as chunks. The tracer's reader finds the documents; a trace may hide them."""

from typing import Any

from spanscore.capture.documents import LABELS, listed_in, read_document
from spanscore_collector.case import Chunk
from spanscore_collector.dialects.reprs import is_object_repr
from spanscore_collector.dialects.values import (
    OWN_CUT_MARK,
    as_name,
    as_number,
    as_text,
    is_hidden,
    is_prose,
    parse,
    shallow,
)


def read_chunks(data: Any) -> tuple[Chunk, ...] | None:
    """In rank order; None when nothing was recorded."""
    if data is None or data == {} or is_hidden(data) or (isinstance(data, str) and is_object_repr(data)):
        return None
    items = [] if data == "" else listed_in(data)
    return None if items is None else tuple([_read_chunk(item) for item in items if item != OWN_CUT_MARK])


def _read_chunk(item: Any) -> Chunk:
    if isinstance(item, list):
        item = shallow(item)
    elif isinstance(item, dict) and isinstance(item.get("metadata"), str):
        item = {**item, "metadata": parse(item["metadata"])}
    document = read_document(item, with_metadata=False)
    return Chunk(_text(document.get("content")), as_name(document.get("id")), as_number(document.get("score")))


def _text(content: Any) -> str | None:
    """A row such as {"question", "answer"} is its own text; ids, scores and labels alone are none."""
    if isinstance(content, str):
        return None if is_hidden(content) else content
    if isinstance(content, list):
        return as_text(content)
    if not isinstance(content, dict):
        return None
    if isinstance(content.get("content"), dict | list):
        return as_text(content["content"])
    row = {key: value for key, value in content.items() if key not in LABELS}
    return as_text(row) if any(isinstance(value, str) and is_prose(value) for value in row.values()) else None
