"""Replies as OTLP/HTTP wants them: in the request's own encoding, and errors as google.rpc.Status."""

import asyncio
from contextlib import suppress

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from spanscore_collector.receivers.refusal import RETRY_AFTER_SECONDS, Refusal

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_LINGER_SECONDS = 5


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def reply(request: Request, message: Message, status: int = 200) -> Response:
    will_close = request.scope["http_version"] == "1.0" or request.headers.get("connection", "").lower() == "close"
    response_type = _Lingering if will_close and status != 200 else Response
    if media_type(request) == PROTOBUF:
        return response_type(message.SerializeToString(), status, media_type=PROTOBUF)
    return response_type(MessageToJson(message, indent=None), status, media_type=JSON)


def refusal_reply(request: Request, refusal: Refusal) -> Response:
    response = reply(request, Status(code=refusal.rpc_code, message=str(refusal)), refusal.status)
    if refusal.status == 503:
        response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    elif refusal.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


class _Lingering(Response):
    """For a reply that may go out before the request's body has been read, on a connection that closes after it.

    Closing at once would reset the connection, and a client that is still sending would never see the reply.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
