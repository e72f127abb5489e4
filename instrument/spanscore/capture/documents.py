"""Reads what a retriever returned as documents, whichever library made them."""

from collections.abc import Mapping, Sequence, ValuesView
from itertools import islice
from numbers import Integral, Real
from typing import Any

from spanscore.capture.values import MAX_ITEMS

_TEXT = ("content", "page_content", "text", "document", "chunk", "passage", "body", "snippet")
_ID = ("id", "id_", "doc_id", "document_id", "_id", "uuid")
_SCORE = ("score", "relevance_score", "similarity", "_score")
_INNER = ("node", "payload", "_source", "entity", "properties", "metadata")
_LISTS = (
    "documents", "results", "matches", "hits", "points", "nodes", "source_nodes", "docs", "chunks", "data", "objects",
    "retrievalResults",
)  # fmt: skip
_NOT_METADATA = {*_ID, *_SCORE, *_INNER, "embedding", "vector", "values"}
_FIELDS = {"id", "score", "content"}


def read_documents(result: object) -> list[dict[str, Any]] | None:
    """[{id?, score?, content}], or None for a result that cannot be read without consuming it.

    A record with no text field, such as a database row, is its own content.
    """
    if result is None:
        return []
    if isinstance(result, ValuesView) or (type(result).__name__ == "ndarray" and _field(result, "ndim")):
        result = list(islice(result, MAX_ITEMS))  # type: ignore[call-overload]
    if not _is_list(result):
        holders = (result, _field(result, "hits"))  # Elasticsearch has hits inside hits
        listed = next((found for holder in holders for name in _LISTS if _is_list(found := _field(holder, name))), None)
        if listed is None and not isinstance(result, str | Mapping) and _text(result) is None:
            return None
        result = [result] if listed is None else listed
    items: Any = result
    if len(items) == 1 and isinstance(items[0], list):  # one list for each query, as Chroma returns
        items = items[0]
    elif (
        _is_pair(items)
        and all(map(_is_list, items))
        and len(items[0]) == len(items[1])
        and all(map(_is_score, items[1]))
    ):
        items = zip(*items, strict=True)  # (documents, scores)
    return [_document(item) for item in islice(items, MAX_ITEMS)]


def _document(item: Any) -> dict[str, Any]:
    if type(item) is dict and type(item.get("content")) is str and item.keys() <= _FIELDS:
        return item
    if isinstance(item, str):
        return {"content": item}
    if type(item).__module__ == "langchain_core.documents.base" and hasattr(item, "page_content"):
        # Each field that a pydantic model lacks costs an exception.
        item = {"id": item.id, "page_content": item.page_content, "metadata": item.metadata}
    if _is_pair(item) and _is_score(item[1]):
        return {**_document(item[0]), "score": item[1]}
    if _is_pair(item) and _is_score(item[0]) and not isinstance(item[0], Integral):  # that would be a row's id
        return {**_document(item[1]), "score": item[0]}
    holders = [item, *(inner for name in _INNER if (inner := _field(item, name)) is not None)]
    document: dict[str, Any] = {}
    if (document_id := _first(holders, _ID)) is not None:
        document["id"] = str(document_id)
    if (score := _first(holders, _SCORE)) is not None:
        document["score"] = score
    text = next((text for holder in holders if (text := _text(holder)) is not None), None)
    if text is not None:
        document["content"] = text
        if metadata := _metadata(holders, text):
            document["metadata"] = metadata
    elif not (isinstance(item, Mapping) and item.keys() <= {*_ID, *_SCORE}):  # ids alone are not evidence
        document["content"] = item
    return document


def _first(holders: list[Any], names: Sequence[str]) -> Any:
    return next((value for holder in holders for name in names if (value := _field(holder, name)) is not None), None)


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


def _is_pair(value: Any) -> bool:
    return type(value) is tuple and len(value) == 2


def _is_score(value: object) -> bool:
    return isinstance(value, Real)


def _field(holder: object, name: str) -> Any:
    if type(holder) is dict:
        return holder.get(name)
    try:
        return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
    except Exception:  # LlamaIndex's `text` raises for a node that is not text
        return None


def _is_list(value: object) -> bool:
    return type(value) is list or (isinstance(value, Sequence) and not isinstance(value, str | bytes))
