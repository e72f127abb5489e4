"""Model calls that reach httpx or requests through no client that is traced by name.

Those of Ollama, LiteLLM, Groq, Mistral and hand-written code all do. Each is known by its path and body.
"""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

from spanscore.guard import guarded
from spanscore.integrations import bodies
from spanscore.integrations.apis.routes import OLLAMA, Route, routes_for
from spanscore.integrations.model_call import Address, ModelCall, decode, is_inside_call, start_call

_OLLAMA_PORT = 11434


def _may_be_ollama(request: Any, url: Any) -> bool:
    """Many applications have an /api/chat of their own."""
    client: str = request.headers.get("user-agent", "")
    return client.startswith(("ollama", "litellm")) or url.port == _OLLAMA_PORT


def _start(request: Any, address: Address, routes: tuple[Route, ...], content: bytes | str) -> ModelCall | None:
    body = decode(content)
    route = next((route for route in routes if route.accepts(body)), None)
    if route is None or (route.provider == OLLAMA and not _may_be_ollama(request, address)):
        return None
    model = body.get("model") or (route.model and unquote(route.model))
    call = start_call(route.api, route.provider, model, address, stream=bool(body.get("stream", route.stream)))
    if call:
        call.record_request(body, size=len(content))
    return call


@guarded
def _begin(request: Any = None, *_: object, **__: object) -> ModelCall | None:
    if request.method != "POST" or not (routes := routes_for(request.url.path)) or is_inside_call():
        return None
    try:
        content = request.content
    except RuntimeError:  # httpx's error for a body that is an iterator, which only the transport may read
        return None
    return _start(request, request.url, routes, content)


@guarded
def _begin_prepared(request: Any = None, **_: object) -> ModelCall | None:
    if request.method != "POST" or not isinstance(request.body, bytes | str) or is_inside_call():
        return None
    url = urlsplit(request.url)
    routes = routes_for(unquote(url.path))
    return _start(request, Address(url.scheme, url.hostname, url.port), routes, request.body) if routes else None


@guarded
def _follow(call: ModelCall, response: Any, *, is_read: bool) -> None:
    if response.status_code >= 400:
        call.refuse(str(response.status_code), response.text if is_read else "")
    elif is_read:
        call.expect(response.headers.get("content-type", ""))
        call.record_body(response.content)
        call.end()
    else:
        bodies.watch(response, call)


def _send_prepared(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin_prepared(*args, **kwargs)) is None:
        return wrapped(*args, **kwargs)
    with call.sending():
        response = wrapped(*args, **kwargs)
    _follow(call, response, is_read=bool(getattr(response, "_content_consumed", False)))
    return response


def _send(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin(*args, **kwargs)) is None:
        return wrapped(*args, **kwargs)
    with call.sending():
        response = wrapped(*args, **kwargs)
    _follow(call, response, is_read=bool(getattr(response, "is_closed", False)))
    return response


async def _send_async(wrapped: Callable[..., Any], _: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin(*args, **kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with call.sending():
        response = await wrapped(*args, **kwargs)
    _follow(call, response, is_read=bool(getattr(response, "is_closed", False)))
    return response


_HTTPX = {**bodies.RESPONSE, "Client.send": _send, "AsyncClient.send": _send_async}
WRAPPERS = {
    "httpx": _HTTPX,
    "httpx2": _HTTPX,
    "requests": {**bodies.REQUESTS_RESPONSE, "Session.send": _send_prepared},
}
