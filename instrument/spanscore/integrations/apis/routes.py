"""Tells from an HTTP request's path and body which model API it calls, if any."""

import re
from functools import lru_cache
from typing import NamedTuple

from spanscore.integrations.apis import Api, Json, ollama
from spanscore.integrations.apis.anthropic_messages import MESSAGES
from spanscore.integrations.apis.bedrock_converse import CONVERSE
from spanscore.integrations.apis.gemini import GENERATE_CONTENT
from spanscore.integrations.apis.openai_chat import CHAT, TEXT_COMPLETION
from spanscore.integrations.apis.openai_embeddings import EMBEDDINGS
from spanscore.integrations.apis.openai_responses import RESPONSES

OLLAMA = "ollama"


class Route(NamedTuple):
    api: Api
    provider: str
    required: tuple[str, ...]
    """Keys of the body. Other services have a /v1/messages or an /api/chat too."""
    model: str | None = None
    """For the APIs that name it in the path."""
    stream: bool = False
    """What a body that does not say gets."""

    def accepts(self, body: Json) -> bool:
        return all(key in body for key in self.required)


_AZURE = "/deployments/(?P<model>[^/]+)"
_BEDROCK = "/model/(?P<model>.+)"
_GOOGLE = "(?:models|Models|endpoints)/(?P<model>[^/]+)"
_GENERATE = ":(?:generateContent|(?P<stream>streamGenerateContent))"
_ROUTES = {
    f"{_AZURE}/chat/completions": Route(CHAT, "azure.ai.openai", ("messages",)),
    "/chat/completions": Route(CHAT, "openai", ("model", "messages")),
    "/completions": Route(TEXT_COMPLETION, "openai", ("model", "prompt")),
    "/responses": Route(RESPONSES, "openai", ("model", "input")),
    "/embeddings": Route(EMBEDDINGS, "openai", ("model", "input")),
    "/v1/messages": Route(MESSAGES, "anthropic", ("model", "messages")),
    f"{_BEDROCK}/converse(?P<stream>-stream)?": Route(CONVERSE, "aws.bedrock", ("messages",)),
    f"{_BEDROCK}/invoke(?P<stream>-with-response-stream)?": Route(MESSAGES, "aws.bedrock", ("anthropic_version",)),
    f"{_GOOGLE}:(?:rawPredict|streamRawPredict)": Route(MESSAGES, "gcp.vertex_ai", ("anthropic_version",)),
    f"(?:publishers/.*|locations/.*){_GOOGLE}{_GENERATE}": Route(GENERATE_CONTENT, "gcp.vertex_ai", ("contents",)),
    f"{_GOOGLE}{_GENERATE}": Route(GENERATE_CONTENT, "gcp.gemini", ("contents",)),
    "/api/chat": Route(ollama.CHAT, OLLAMA, ("model", "messages"), stream=True),
    "/api/generate": Route(ollama.GENERATE, OLLAMA, ("model", "prompt"), stream=True),
    "/api/embed(?:dings)?": Route(ollama.EMBED, OLLAMA, ("model",)),
}
_MAX_PATH = 2400
"""Bedrock's model ids, which are the longest, have up to 2,048 characters."""


@lru_cache(maxsize=1024)
def routes_for(path: str) -> tuple[Route, ...]:
    """The APIs that a request to this path may be calling, likeliest first."""
    found = []
    for pattern, route in _ROUTES.items() if len(path) <= _MAX_PATH else ():
        if match := re.search(f"{pattern}$", path):
            named = match.groupdict()
            found.append(route._replace(model=named.get("model"), stream=route.stream or bool(named.get("stream"))))
    return tuple(found)
