"""Auto-instrumentation of model clients, vector stores, and agent and web frameworks. It imports none of them."""

from spanscore.integrations import bodies, untraced
from spanscore.integrations.patching import Patcher

__all__ = ["install", "uninstall"]

_LIBRARY_MODULES = {
    "model_clients": "openai._base_client openai._client anthropic._base_client",
    "bodies": "openai._streaming anthropic._streaming",
    "http_calls": "httpx httpx2 requests",
    "google_genai": "google.genai._api_client google.genai._extra_utils google.genai.chats google.genai.models",
    "bedrock": "botocore.client botocore.eventstream botocore.response "
    "aiobotocore.client aiobotocore.eventstream aiobotocore.response",
    "litellm": "litellm",
    "chroma": "chromadb.api.models.Collection chromadb.api.models.AsyncCollection",
    "qdrant": "qdrant_client.qdrant_client qdrant_client.async_qdrant_client",
    "mcp": "mcp.client.session mcp.client.client",
    "web": "flask.app django.core.handlers.base starlette.applications starlette.background starlette.websockets",
    "frameworks.chains": "langchain_core.runnables.base langchain_core.runnables.retry "
    "langchain_core.runnables.fallbacks",
    "frameworks.crewai": "crewai.crew crewai.task crewai.agent.core crewai.flow.flow crewai.flow.runtime "
    "crewai.tools.base_tool crewai.tools.structured_tool crewai.knowledge.knowledge",
    "frameworks.dspy": "dspy",
    "frameworks.langchain": "langchain_core.retrievers langchain_core.tools.base",
    "frameworks.langgraph": "langgraph.pregel.main langgraph.pregel._loop",
    "frameworks.llama_index": "llama_index_instrumentation",
    "frameworks.openai_agents": "agents.run agents.tracing.provider agents.tracing.spans agents.tracing.traces",
    "frameworks.pydantic_ai": "pydantic_ai.agent",
}
"""For each module of ours, the modules whose import loads it."""

_patcher = Patcher(
    {theirs: f"{__name__}.{ours}" for ours, modules in _LIBRARY_MODULES.items() for theirs in modules.split()}
)


def install() -> None:
    """Patches each library that is imported, and each of the others when it is. A second call changes nothing."""
    _patcher.install()
    untraced.watch()


def uninstall() -> None:
    """Removes the patches, and ends the spans of streams that are still open with what they have so far."""
    _patcher.uninstall()
    bodies.end_open_streams()
