"""Amazon Bedrock through boto3 and aiobotocore: Converse, and InvokeModel with Claude's own request.

botocore's event hooks belong to a session, and so would miss each client that was made before `init()`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from spanscore.guard import guarded
from spanscore.integrations.apis import Json
from spanscore.integrations.apis.anthropic_messages import MESSAGES
from spanscore.integrations.apis.bedrock_converse import CONVERSE
from spanscore.integrations.event_streams import EventStream
from spanscore.integrations.model_call import Address, ModelCall, decode, start_call
from spanscore.tracing.generators import follow, follow_async

_OPERATIONS = {
    "Converse": CONVERSE,
    "ConverseStream": CONVERSE,
    "InvokeModel": MESSAGES,
    "InvokeModelWithResponseStream": MESSAGES,
}
_unread: WeakKeyDictionary[object, tuple[ModelCall, EventStream]] = WeakKeyDictionary()
"""By the stream or body that the app was given. When that is dropped, so is its follower, which ends the span."""


@guarded
def _begin(client: Any, operation_name: str = "", api_params: Any = None) -> ModelCall | None:
    api = _OPERATIONS.get(operation_name)
    if api is None or client.meta.service_model.service_name != "bedrock-runtime":
        return None
    body = api_params
    if api is MESSAGES:
        sent = api_params.get("body")
        body = decode(sent) if isinstance(sent, str | bytes) else {}
        if "anthropic_version" not in body or "messages" not in body:
            return None
    url = urlsplit(client.meta.endpoint_url)
    address = Address(url.scheme, url.hostname, url.port)
    call = start_call(api, "aws.bedrock", api_params.get("modelId"), address, stream=operation_name.endswith("Stream"))
    if call:
        call.record_request(body)
    return call


def _read_event(event: Json) -> Json:
    return decode(event["chunk"]["bytes"]) if "chunk" in event else event


@guarded
def _follow(call: ModelCall, response: Json) -> None:
    if (unread := response.get("stream") or response.get("body")) is not None:
        _unread[unread] = call, EventStream(call, _read_event)
    else:
        call.record_reply(response)
        call.end()


def _call(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin(client, *args, **kwargs)) is None:
        return wrapped(*args, **kwargs)
    with call.sending():
        response = wrapped(*args, **kwargs)
    _follow(call, response)
    return response


async def _call_async(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (call := _begin(client, *args, **kwargs)) is None:
        return await wrapped(*args, **kwargs)
    with call.sending():
        response = await wrapped(*args, **kwargs)
    _follow(call, response)
    return response


def _iterate(
    follower: Callable[..., Any],
    wrapped: Callable[..., Any],
    stream: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    events, unread = wrapped(*args, **kwargs), _unread.get(stream)
    return follower(events, unread[1]) if unread else events


def _close(wrapped: Callable[..., Any], stream: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if unread := _unread.pop(stream, None):
        unread[1].finish()
    return wrapped(*args, **kwargs)


@guarded
def _record_piece(body: object, piece: bytes, amt: int | None = None) -> None:
    if unread := _unread.get(body):
        unread[0].record_body(piece)
        if amt is None or (amt and not piece):
            unread[0].end()


def _read(wrapped: Callable[..., Any], body: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    piece = wrapped(*args, **kwargs)
    _record_piece(body, piece, *args, **kwargs)
    return piece


async def _read_async(wrapped: Callable[..., Any], body: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    piece = await wrapped(*args, **kwargs)
    _record_piece(body, piece, *args, **kwargs)
    return piece


WRAPPERS = {
    "botocore.client": {"BaseClient._make_api_call": _call},
    "botocore.eventstream": {"EventStream.__iter__": partial(_iterate, follow), "EventStream.close": _close},
    "botocore.response": {"StreamingBody.read": _read},
    "aiobotocore.client": {"AioBaseClient._make_api_call": _call_async},
    "aiobotocore.eventstream": {"AioEventStream.__aiter__": partial(_iterate, follow_async)},
    "aiobotocore.response": {"StreamingBody.read": _read_async},
}
