"""Model calls that reach httpx through no client that is traced by name.

Those of Ollama, LiteLLM, Groq, Mistral and hand-written code all do. Each is known by its path and body.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from spanscore.guard import guarded
from spanscore.integrations import bodies
from spanscore.integrations.apis.routes import OLLAMA, routes_for
from spanscore.integrations.model_call import ModelCall, decode, is_inside_call, start_call

_OLLAMA_PORT = 11434


def _may_be_ollama(request: Any) -> bool:
    """Many applications have an /api/chat of their own."""
    client: str = request.headers.get("user-agent", "")
    return client.startswith(("ollama", "litellm")) or request.url.port == _OLLAMA_PORT


@guarded
def _begin(request: Any = None, *_: object, **__: object) -> ModelCall | None:
    if request.method != "POST" or not (routes := routes_for(request.url.path)) or is_inside_call():
        return None
    try:
        content = request.content
    except RuntimeError:  # httpx's error for a body that is an iterator, which only the transport may read
        return None
    body = decode(content)
    route = next((route for route in routes if route.accepts(body)), None)
    if route is None or (route.provider == OLLAMA and not _may_be_ollama(request)):
        return None
    model = body.get("model") or (route.model and unquote(route.model))
    call = start_call(route.api, route.provider, model, request.url, stream=bool(body.get("stream", route.stream)))
    if call:
        call.record_request(body, size=len(content))
    return call


@guarded
def _follow(call: ModelCall, response: Any) -> None:
    if response.status_code >= 400:
        call.refuse(str(response.status_code), response.text if response.is_closed else "")
    elif response.is_closed:
        call.expect(response.headers.get("content-type", ""))
        call.record_body(response.content)
        call.end()
    else:
        bodies.watch(response, call)


def _send(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin(*args, **kwargs)) is None:
        return wrapped(*args, **kwargs)
    with call.sending():
        response = wrapped(*args, **kwargs)
    _follow(call, response)
    return response


async def _send_async(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin(*args, **kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with call.sending():
        response = await wrapped(*args, **kwargs)
    _follow(call, response)
    return response


_HTTPX = {**bodies.RESPONSE, "Client.send": _send, "AsyncClient.send": _send_async}
WRAPPERS = {"httpx": _HTTPX, "httpx2": _HTTPX}
