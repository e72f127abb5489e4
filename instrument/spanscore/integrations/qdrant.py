"""Qdrant's clients.

`query_points`, `query_batch_points` and `query_points_groups` are traced. A point's text is found in its payload as in
any dict that a retriever returns.
"""

from typing import Any

from spanscore.integrations.operations import Operation, Running, record_documents, start_retrieval
from spanscore.tracing.spans import Span


def _begin(client: Any, collection_name: str, *args: object, **kwargs: object) -> Span | None:
    return start_retrieval(collection_name, query=query_in(args, kwargs), top_k=kwargs.get("limit"))


def query_in(args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    """A query has text only as a `Document`, which Qdrant embeds itself."""
    return next(filter(None, (getattr(query, "text", None) for query in (kwargs.get("query"), *args[:2]))), None)


def _points(result: Any) -> list[Any]:
    if isinstance(result, list):
        return [point for response in result for point in response.points]
    if hasattr(result, "groups"):
        return [point for group in result.groups for point in group.hits]
    return list(result.points)


def _finish(current: Running, result: Any) -> None:
    documents = [
        {"id": point.id, "score": point.score, **({"payload": point.payload} if point.payload else {})}
        for point in _points(result)
    ]
    record_documents(current, documents, result)


_QUERY = Operation(_begin, _finish)
_METHODS = ("query_points", "query_batch_points", "query_points_groups")
WRAPPERS = {
    "qdrant_client.qdrant_client": {f"QdrantClient.{name}": _QUERY.call for name in _METHODS},
    "qdrant_client.async_qdrant_client": {f"AsyncQdrantClient.{name}": _QUERY.call_async for name in _METHODS},
}
