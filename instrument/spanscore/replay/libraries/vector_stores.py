"""Chroma's and Qdrant's queries."""

from collections.abc import Callable
from functools import partial
from typing import Any

from spanscore.integrations import chroma, qdrant
from spanscore.replay.answers import Answer, intercept, intercept_async
from spanscore.replay.patches import Patch, at
from spanscore.replay.player import Recorded
from spanscore.replay.restoring import documents_of


def _chroma(
    run: Callable[..., Any], wrapped: Any, collection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    query = chroma.query_in(args[1] if len(args) > 1 else kwargs.get("query_texts"))
    real, respond = partial(wrapped, *args, **kwargs), partial(Answer.give, restore=_columns)
    return run("retriever", collection.name, {"query": query}, real, respond)


def _columns(record: Recorded) -> dict[str, Any]:
    columns = {"ids": "id", "documents": "content", "distances": "score", "metadatas": "metadata"}
    return {column: [[found.get(field) for found in documents_of(record)]] for column, field in columns.items()}


def _qdrant(run: Callable[..., Any], wrapped: Any, _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name, query = args[0] if args else kwargs["collection_name"], qdrant.query_in(args[1:], kwargs)
    real, respond = partial(wrapped, *args, **kwargs), partial(Answer.give, restore=_points)
    return run("retriever", name, {"query": query}, real, respond)


def _points(record: Recorded) -> Any:
    from qdrant_client.http.models import QueryResponse, ScoredPoint

    points = [
        ScoredPoint(
            id=found.get("id", at),
            version=0,
            score=found.get("score", 0),
            payload={"text": found.get("content"), **found.get("metadata", {})},
        )
        for at, found in enumerate(documents_of(record))
    ]
    return QueryResponse(points=points)


def _traced_ones(integration: Any, wrapper: Callable[..., Any]) -> dict[str, Patch]:
    """Of the methods that the tracer wraps, the first is in every release."""

    def patch(paths: list[str], undo: Any, module: Any) -> None:
        present = [path for path in paths[1:] if hasattr(getattr(module, path.split(".")[0]), path.split(".")[1])]
        run = intercept_async if paths[0].startswith("Async") else intercept
        at(dict.fromkeys([paths[0], *present], partial(wrapper, run)))(undo, module)

    return {module: partial(patch, list(paths)) for module, paths in integration.WRAPPERS.items()}


PATCHES = _traced_ones(chroma, _chroma) | _traced_ones(qdrant, _qdrant)
