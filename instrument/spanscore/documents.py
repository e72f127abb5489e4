"""Reads what a retriever returned as documents, whichever library made them."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from spanscore.capture import MAX_ITEMS

_TEXT = ("content", "page_content", "text", "document", "chunk", "passage", "body", "snippet")
_ID = ("id", "id_", "doc_id", "document_id", "_id")
_SCORE = ("score", "relevance_score", "similarity", "_score")
_INNER = ("node", "payload", "_source", "entity", "metadata")
_LISTS = ("documents", "results", "matches", "hits", "points", "nodes", "source_nodes", "docs", "chunks", "data")
_NOT_METADATA = {*_ID, *_SCORE, *_INNER, "embedding", "vector", "values"}
_FIELDS = {"id", "score", "content"}


def read_documents(result: object) -> list[dict[str, Any]] | None:
    """[{id?, score?, content}], or None for a result that cannot be read without consuming it.

    A record with no text field, such as a database row, is its own content.
    """
    if result is None:
        return []
    if not _is_list(result):
        listed = next((found for name in _LISTS if _is_list(found := _field(result, name))), None)
        if listed is None and not isinstance(result, str | Mapping) and _text(result) is None:
            return None
        result = [result] if listed is None else listed
    items: Any = result
    if len(items) == 1 and isinstance(items[0], list):  # one list for each query, as Chroma returns
        items = items[0]
    return [_document(item) for item in islice(items, MAX_ITEMS)]


def _document(item: Any) -> dict[str, Any]:
    if type(item) is dict and type(item.get("content")) is str and item.keys() <= _FIELDS:
        return item
    if isinstance(item, str):
        return {"content": item}
    if type(item) is tuple and len(item) == 2 and isinstance(item[1], int | float):  # (document, score)
        return {**_document(item[0]), "score": item[1]}
    holders = [item, *(inner for name in _INNER if (inner := _field(item, name)) is not None)]
    document = {}
    for key, names in (("id", _ID), ("score", _SCORE)):
        found = (value for holder in holders for name in names if (value := _field(holder, name)) is not None)
        if (value := next(found, None)) is not None:
            document[key] = str(value) if key == "id" else value
    text = next((text for holder in holders if (text := _text(holder)) is not None), None)
    if text is not None:
        document["content"] = text
        if metadata := _metadata(holders, text):
            document["metadata"] = metadata
    elif not (isinstance(item, Mapping) and item.keys() <= {*_ID, *_SCORE}):  # ids alone are not evidence
        document["content"] = item
    return document


def _metadata(holders: list[Any], text: str) -> dict[Any, Any]:
    """The other fields, such as a title or a price, which a model may be shown as well."""
    return {
        name: value
        for holder in holders
        if isinstance(holder, Mapping)
        for name, value in islice(holder.items(), MAX_ITEMS)
        if value is not text and name not in _NOT_METADATA
    }


def _text(holder: object) -> str | None:
    return next((text for name in _TEXT if isinstance(text := _field(holder, name), str)), None)


def _field(holder: object, name: str) -> Any:
    try:
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    except Exception:  # LlamaIndex's `text` raises for a node that is not text
        return None


def _is_list(value: object) -> bool:
    return type(value) is list or (isinstance(value, Sequence) and not isinstance(value, str | bytes))
