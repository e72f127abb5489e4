"""Reads what a retriever returned as documents, whichever library made them: live objects, or a trace's JSON."""

from collections.abc import Mapping, Sequence, ValuesView
from itertools import islice, zip_longest
from numbers import Integral, Real
from typing import Any

from spanscore.capture.values import MAX_ITEMS

_TEXT = ("content", "page_content", "pageContent", "text", "document", "chunk", "passage", "body", "snippet")
_ID = ("id", "id_", "doc_id", "document_id", "_id", "node_id", "chunk_id", "uuid")
_SOURCE = ("doc_uri", "source", "uri", "url", "path")
_SCORE = ("score", "relevance_score", "similarity", "_score")
_INNER = ("node", "document", "kwargs", "payload", "_source", "entity", "properties", "text_resource", "metadata")
_LISTS = (
    "documents", "results", "matches", "hits", "points", "nodes", "source_nodes", "docs", "chunks", "data", "objects",
    "retrievalResults", "output", "outputs",
)  # fmt: skip
_NOT_METADATA = {*_ID, *_SCORE, *_INNER, "embedding", "vector", "values"}
_FIELDS = {"id", "score", "content"}
_MAX_ENVELOPES = 3
LABELS = frozenset({*_TEXT, *_ID, *_SOURCE, *_SCORE, "metadata", "type", "title", "name", "distance", "rank"})
"""The fields that say which document a record is, rather than what it says."""


def read_documents(result: object) -> list[dict[str, Any]] | None:
    """[{id?, score?, content, metadata?}], or None for a result that cannot be read without consuming it."""
    items = listed_in(result)
    return None if items is None else [read_document(item) for item in islice(items, MAX_ITEMS)]


def listed_in(result: Any) -> Sequence[Any] | None:
    """The documents in rank order, out of whatever holds them."""
    if result is None:
        return []
    if isinstance(result, ValuesView) or (type(result).__name__ == "ndarray" and _field(result, "ndim")):
        result = list(islice(result, MAX_ITEMS))
    if not _is_list(result):
        if (listed := _list_within(result, _MAX_ENVELOPES)) is not None:
            result = listed
        else:
            return [result] if isinstance(result, str | Mapping) or _text(result) is not None else None
    if len(result) == 1 and isinstance(result[0], list) and not _is_scored(result[0]):  # a list for each query
        return result[0]
    if (
        len(result) == 2
        and all(map(_is_list, result))
        and len(result[0]) == len(result[1])
        and all(map(_is_score, result[1]))
    ):
        return list(zip(*result, strict=True))  # (documents, scores)
    return result  # type: ignore[no-any-return]


def _list_within(holder: object, depth: int) -> Sequence[Any] | None:
    if isinstance(holder, dict) and _is_list(holder.get("ids")):
        return _from_columns(holder)
    found = [inner for name in _LISTS if (inner := _field(holder, name)) is not None]
    if (listed := next(filter(_is_list, found), None)) is not None or not depth:
        return listed
    nested = (_list_within(inner, depth - 1) for inner in found if not isinstance(inner, str))
    return next((listed for listed in nested if listed is not None), None)  # as Elasticsearch has hits inside hits


def _from_columns(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Chroma gives a list for each field, and within it a list for each query."""
    ids, texts = (
        [item for found in columns.get(name) or () for item in (found if isinstance(found, list) else [found])]
        for name in ("ids", "documents")
    )
    rows = ({"id": document_id, "content": text} for document_id, text in zip_longest(ids, texts))
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def read_document(item: Any, *, with_metadata: bool = True) -> dict[str, Any]:
    """A record with no text field, such as a database row, is its own content."""
    if type(item) is dict and type(item.get("content")) is str and item.keys() <= _FIELDS:
        return item
    if isinstance(item, str):
        return {"content": item}
    if type(item).__module__ == "langchain_core.documents.base" and hasattr(item, "page_content"):
        # Each field that a pydantic model lacks costs an exception.
        item = {"id": item.id, "page_content": item.page_content, "metadata": item.metadata}
    if _is_scored(item):
        inner, score = item if _is_score(item[1]) else item[::-1]
        return {**read_document(inner, with_metadata=with_metadata), "score": score}
    holders = [item, *(inner for inner in _values(item, _INNER) if not isinstance(inner, str))]
    document: dict[str, Any] = {}
    if ids := _labels(holders, _ID) or _labels(holders, _SOURCE):
        document["id"] = str(ids[0])
    if scores := _labels(holders, _SCORE):
        document["score"] = scores[0]
    text = next((text for holder in holders if (text := _text(holder)) is not None), None)
    if text is not None:
        document["content"] = text
        if with_metadata and (metadata := _metadata(holders, text)):
            document["metadata"] = metadata
    elif not (isinstance(item, Mapping) and item.keys() <= {*_ID, *_SCORE}):  # ids alone are not evidence
        document["content"] = item
    return document


def _labels(holders: list[Any], names: Sequence[str]) -> list[Any]:
    """Of the outermost holder that has any. A serialised LangChain object has its class's path as its id."""
    for holder in holders:
        if found := [value for value in _values(holder, names) if not isinstance(value, list | dict)]:
            return found
    return []


def _metadata(holders: list[Any], text: str) -> dict[Any, Any]:
    """The other fields, such as a title or a price, which a model may be shown as well."""
    return {
        name: value
        for holder in holders
        if isinstance(holder, Mapping)
        for name, value in islice(holder.items(), MAX_ITEMS)
        if value is not text and name not in _NOT_METADATA and (name != "content" or isinstance(value, str))
    }


def _text(holder: object) -> str | None:
    if (text := next((text for name in _TEXT if isinstance(text := _field(holder, name), str)), None)) is not None:
        return text
    parts = _field(holder, "content")  # OpenAI's vector stores give a list of parts, and Bedrock one
    texts = [_field(part, "text") for part in (parts if type(parts) is list else [parts])]
    return "\n".join(texts) if texts and all(isinstance(text, str) for text in texts) else None


def _is_scored(value: Any) -> bool:
    """(document, score), or the other way round unless the number is whole, as a row's id is."""
    if type(value) not in (tuple, list) or len(value) != 2:
        return False
    return _is_score(value[1]) or (_is_score(value[0]) and not isinstance(value[0], Integral))


def _is_score(value: object) -> bool:
    return isinstance(value, Real)


def _values(holder: object, names: Sequence[str]) -> list[Any]:
    if type(holder) is dict:
        return [value for value in map(holder.get, names) if value is not None]
    return [value for name in names if (value := _field(holder, name)) is not None]


def _field(holder: object, name: str) -> Any:
    if type(holder) is dict:
        return holder.get(name)
    try:
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    except Exception:  # LlamaIndex's `text` raises for a node that is not text
        return None


def _is_list(value: object) -> bool:
    return type(value) is list or (isinstance(value, Sequence) and not isinstance(value, str | bytes))
