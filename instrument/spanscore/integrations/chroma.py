"""Chroma's collections.

`query` and `search` are traced, a batch of queries as one span. The distances that `query` returns, where lower is
closer, are recorded unchanged as the score.
"""

from itertools import zip_longest
from typing import Any

from spanscore.integrations.operations import Operation, Running, record_documents, start_retrieval
from spanscore.tracing.spans import Span


def _begin_query(
    collection: Any,
    query_embeddings: object = None,
    query_texts: object = None,
    query_images: object = None,
    query_uris: object = None,
    ids: object = None,
    n_results: object = 10,
    *_: object,
    **__: object,
) -> Span | None:
    return start_retrieval(collection.name, query=query_in(query_texts), top_k=n_results)


def query_in(texts: object) -> object:
    return "\n".join(map(str, texts)) if isinstance(texts, list) else texts


def _begin_search(collection: Any, *_: object, **__: object) -> Span | None:
    return start_retrieval(collection.name, query=None, top_k=None)


def _finish(current: Running, result: Any) -> None:
    """A result has a column for each field, with a list for each query; what was not asked for is None."""
    columns = result["ids"], result.get("distances") or result.get("scores") or (), result.get("documents") or ()
    documents = [
        {name: value for name, value in zip(("id", "score", "content"), row, strict=True) if value is not None}
        for lists in zip_longest(*columns)
        for row in zip_longest(*(values or () for values in lists))
    ]
    record_documents(current, documents, result)


_QUERY, _SEARCH = Operation(_begin_query, _finish), Operation(_begin_search, _finish)
WRAPPERS = {
    "chromadb.api.models.Collection": {"Collection.query": _QUERY.call, "Collection.search": _SEARCH.call},
    "chromadb.api.models.AsyncCollection": {
        "AsyncCollection.query": _QUERY.call_async,
        "AsyncCollection.search": _SEARCH.call_async,
    },
}
