"""Google's google-genai client: its model calls, and the functions that it calls for the model by itself.

It sends through httpx, aiohttp or requests, as it finds them installed, so the calls are read one step above those.
"""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.context import set_value

from spanscore.guard import guarded
from spanscore.integrations.apis import Json
from spanscore.integrations.apis.routes import routes_for
from spanscore.integrations.event_streams import EventStream
from spanscore.integrations.model_call import CLIENT_RUNS_TOOLS, Address, ModelCall, decode, start_call
from spanscore.integrations.operations import Operation, record_result, start_run, start_tool
from spanscore.tracing.generators import Progress, follow, follow_async
from spanscore.tracing.spans import Span


@guarded
def _begin_call(
    client: Any, http_method: str = "", path: str = "", request_dict: Any = None, *_: object, **__: object
) -> ModelCall | None:
    routes = routes_for(path.partition("?")[0])
    route = next((route for route in routes if isinstance(request_dict, dict) and route.accepts(request_dict)), None)
    if route is None:
        return None
    url = urlsplit(client._http_options.base_url or "")
    provider = "gcp.vertex_ai" if client.vertexai else route.provider
    call = start_call(
        route.api, provider, route.model, Address(url.scheme, url.hostname, url.port), stream=route.stream
    )
    if call:
        call.record_request(request_dict)
    return call


def _read(response: Any) -> Json:
    return decode(response.body or "")


@guarded
def _record_reply(call: ModelCall, response: Any) -> None:
    call.record_reply(_read(response))


def _request(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin_call(client, *args, **kwargs)) is None:
        return wrapped(*args, **kwargs)
    with call.sending():
        response = wrapped(*args, **kwargs)
    _record_reply(call, response)
    call.end()
    return response


async def _request_async(
    wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if (call := _begin_call(client, *args, **kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with call.sending():
        response = await wrapped(*args, **kwargs)
    _record_reply(call, response)
    call.end()
    return response


def _stream(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    responses, call = wrapped(*args, **kwargs), _begin_call(client, *args, **kwargs)
    return follow(responses, EventStream(call, _read)) if call else responses


async def _stream_async(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin_call(client, *args, **kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with call.sending():
        responses = await wrapped(*args, **kwargs)
    return follow_async(responses, EventStream(call, _read))


def _setting(config: Any, name: str) -> Any:
    return config.get(name) if isinstance(config, Mapping) else getattr(config, name, None)


@guarded
def _begin_loop(caller: Any, message: object = None, config: Any = None, **_: object) -> Span | None:
    """Only for a call with tools that the client runs itself, which may be several model calls."""
    config = config or getattr(caller, "_config", None)
    runs_tools = any(callable(tool) or hasattr(tool, "call_tool") for tool in _setting(config, "tools") or ())
    if not runs_tools or _setting(_setting(config, "automatic_function_calling"), "disable"):
        return None
    if span := start_run("gemini", {}):
        span.context = set_value(CLIENT_RUNS_TOOLS, True, span.context)
    return span


_LOOP = Operation(_begin_loop, lambda current, response: None)


def _streamed_loop(wrapped: Callable[..., Any], caller: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    chunks, span = wrapped(*args, **kwargs), _begin_loop(caller, *args, **kwargs)
    return follow(chunks, Progress(span, None)) if span else chunks


async def _streamed_loop_async(
    wrapped: Callable[..., Any], caller: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if (span := _begin_loop(caller, *args, **kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with span.running():
        chunks = await wrapped(*args, **kwargs)
    return follow_async(chunks, Progress(span, None))


def _loops(owner: str, method: str) -> dict[str, Callable[..., Any]]:
    return {
        f"{owner}.{method}": _LOOP.call,
        f"{owner}.{method}_stream": _streamed_loop,
        f"Async{owner}.{method}": _LOOP.call_async,
        f"Async{owner}.{method}_stream": _streamed_loop_async,
    }


def _begin_tool(_: None, args: Mapping[str, Any], function_to_invoke: Any) -> Span | None:
    return start_tool(function_to_invoke.__name__, args)


_TOOL = Operation(_begin_tool, record_result)
WRAPPERS = {
    "google.genai._api_client": {
        "BaseApiClient.request": _request,
        "BaseApiClient.async_request": _request_async,
        "BaseApiClient.request_streamed": _stream,
        "BaseApiClient.async_request_streamed": _stream_async,
    },
    "google.genai.models": _loops("Models", "generate_content"),
    "google.genai.chats": _loops("Chat", "send_message"),
    "google.genai._extra_utils": {
        "invoke_function_from_dict_args": _TOOL.call,
        "invoke_function_from_dict_args_async": _TOOL.call_async,
    },
}
