import asyncio

import pytest

from spanscore import integrations
from support.model_apis import attributes_of

POLICIES = {"Refunds take 30 days": [1.0, 0.0], "Shipping is free": [0.0, 1.0]}
REFUNDS, SHIPPING = POLICIES


def documents(span):
    return attributes_of(span)["gen_ai.retrieval.documents"]


@pytest.fixture(scope="module")
def chroma():
    import chromadb

    class ByFirstLetter(chromadb.EmbeddingFunction):
        def __init__(self):
            pass

        def __call__(self, input):
            return [POLICIES[REFUNDS if text.startswith("R") else SHIPPING] for text in input]

        @staticmethod
        def name():
            return "by_first_letter"

        def get_config(self):
            return {}

        @staticmethod
        def build_from_config(config):
            return ByFirstLetter()

    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("policies", embedding_function=ByFirstLetter())
    collection.add(ids=["a", "b"], documents=list(POLICIES))
    yield collection
    client.delete_collection("policies")


def test_a_chroma_query_is_a_retrieval(chroma, tracing):
    result = chroma.query(query_texts=["Refund?"], n_results=2)
    integrations.uninstall()
    assert result == chroma.query(query_texts=["Refund?"], n_results=2)

    span = tracing.one()
    assert span.name == "retrieval policies"
    assert (
        attributes_of(span).items()
        >= {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.data_source.id": "policies",
            "gen_ai.retrieval.query.text": "Refund?",
            "gen_ai.retrieval.top_k": 2,
        }.items()
    )
    assert documents(span) == [
        {"id": "a", "score": 0, "content": REFUNDS},
        {"id": "b", "score": 2, "content": SHIPPING},
    ]


def test_a_batch_of_chroma_queries_by_vector_lists_all_results(chroma, tracing):
    chroma.query([[0.0, 1.0], [1.0, 0.0]], n_results=1)
    assert [document["content"] for document in documents(tracing.one())] == [SHIPPING, REFUNDS]
    assert "gen_ai.retrieval.query.text" not in tracing.one().attributes


def test_chroma_results_without_text_are_given_none(chroma, tracing):
    chroma.query(query_texts="Refund?", n_results=1, include=[])
    [document] = documents(tracing.one())
    assert (document["id"], document.get("content") or None) == ("a", None)


def test_a_failed_chroma_query_raises_and_fails_its_span(chroma, tracing):
    with pytest.raises(Exception, match="dimension"):
        chroma.query([[1.0, 2.0, 3.0]])
    assert tracing.one().error


class AsyncServer:
    """Chroma's async client needs a server. This one answers from the in-process store, and can also search."""

    def __init__(self, collection):
        self._client = collection._client

    async def _query(self, **request):
        return self._client._query(**request)

    async def _search(self, **request):
        from chromadb.api.types import SearchResult

        return SearchResult(ids=[["a"]], documents=[[REFUNDS]], scores=[[0.5]], metadatas=[None], embeddings=[None])


def test_chromas_async_collection_is_traced(chroma, tracing):
    from chromadb import Knn, Search
    from chromadb.api.models.AsyncCollection import AsyncCollection

    collection = AsyncCollection(AsyncServer(chroma), chroma._model, chroma._embedding_function)
    asyncio.run(collection.query(query_texts="Shipping?", n_results=1))
    asyncio.run(collection.search(Search().rank(Knn(query="Refund?")).limit(1)))

    queried, searched = tracing.spans()
    assert documents(queried) == [{"id": "b", "score": 0, "content": SHIPPING}]
    assert documents(searched) == [{"id": "a", "score": 0.5, "content": REFUNDS}]


def qdrant_contents():
    from qdrant_client import models

    payloads = [{"text": REFUNDS, "topic": "money"}, {"page_content": SHIPPING, "topic": "post"}]
    points = [
        models.PointStruct(id=number, vector=vector, payload=payload)
        for number, (vector, payload) in enumerate(zip(POLICIES.values(), payloads, strict=True))
    ]
    return models.VectorParams(size=2, distance=models.Distance.DOT), points


@pytest.fixture(scope="module")
def qdrant():
    from qdrant_client import QdrantClient

    vectors, points = qdrant_contents()
    client = QdrantClient(":memory:")
    client.create_collection("policies", vectors)
    client.upsert("policies", points)
    return client


def test_a_qdrant_query_is_a_retrieval(qdrant, tracing):
    result = qdrant.query_points("policies", [1.0, 0.5], limit=2, with_vectors=True)
    integrations.uninstall()
    assert result == qdrant.query_points("policies", [1.0, 0.5], limit=2, with_vectors=True)

    span = tracing.one()
    assert (span.name, span.attributes["gen_ai.retrieval.top_k"]) == ("retrieval policies", 2)
    assert documents(span) == [
        {"id": "0", "score": 1.0, "content": REFUNDS, "metadata": {"topic": "money"}},
        {"id": "1", "score": 0.5, "content": SHIPPING, "metadata": {"topic": "post"}},
    ]


def test_qdrant_batches_and_groups_list_all_their_points(qdrant, tracing):
    from qdrant_client import models

    requests = [models.QueryRequest(query=vector, limit=1, with_payload=True) for vector in POLICIES.values()]
    qdrant.query_batch_points("policies", requests)
    qdrant.query_points_groups(collection_name="policies", group_by="topic", query=[1.0, 0.5])
    assert [[document["content"] for document in documents(span)] for span in tracing.spans()] == [list(POLICIES)] * 2


def test_qdrant_points_without_a_payload_are_given_no_text(qdrant, tracing):
    qdrant.query_points("policies", [1.0, 0.0], limit=1, with_payload=False)
    [document] = documents(tracing.one())
    assert (document["id"], document.get("content") or None) == ("0", None)


def test_qdrants_async_client_is_traced_and_its_errors_pass_through(tracing):
    from qdrant_client import AsyncQdrantClient

    async def query():
        vectors, points = qdrant_contents()
        client = AsyncQdrantClient(":memory:")
        await client.create_collection("policies", vectors)
        await client.upsert("policies", points)
        await client.query_points("policies", query=[0.0, 1.0], limit=1)
        with pytest.raises(ValueError, match="not found"):
            await client.query_points("missing", query=[0.0, 1.0])

    asyncio.run(query())
    found, failed = tracing.spans()
    assert documents(found)[0]["content"] == SHIPPING
    assert (failed.name, failed.attributes["error.type"]) == ("retrieval missing", "ValueError")
