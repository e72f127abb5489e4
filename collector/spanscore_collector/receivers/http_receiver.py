"""OTLP over HTTP, as routes for a Starlette application.

Metrics get a partial success that rejects every point, which exporters do not retry. A mistaken path gets an error and
no redirect, because some exporters take a redirect for success.
"""

import asyncio
import gzip
import io
import time
import zlib
from functools import partial
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanscore_collector.otlp.limits import MAX_REQUEST_BYTES, TooLarge
from spanscore_collector.receivers.access import Access, check_host, check_origin
from spanscore_collector.receivers.http_bodies import Bodies
from spanscore_collector.receivers.http_replies import JSON, PROTOBUF, media_type, refusal_reply, reply
from spanscore_collector.receivers.intake import Intake, SignalName
from spanscore_collector.receivers.refusal import Refusal

PATH_PREFIXES = ("", "/api/public/otel")
"""The standard paths, and where Langfuse's SDKs send."""

MAX_HELD_BYTES = 2 * MAX_REQUEST_BYTES
"""Of all the bodies that are being read or wait for a worker."""


class HttpReceiver:
    def __init__(self, intake: Intake, access: Access) -> None:
        self._intake = intake
        self._access = access
        self._bodies = Bodies(max_bytes=MAX_REQUEST_BYTES, max_held_bytes=MAX_HELD_BYTES, too_large=str(TooLarge()))

    def routes(self) -> list[Route]:
        """They make their own checks of token, Origin and Host."""
        return [
            Route(f"{prefix}/v1/{name}{end}", partial(self._export, name), methods=["POST"], name=name)
            for prefix in PATH_PREFIXES
            for name in get_args(SignalName)
            for end in ("", "/")
        ]

    async def _export(self, name: SignalName, request: Request) -> Response:
        try:
            coding = self._check_headers(request)
            async with self._bodies.read(request) as body:
                read, as_json = partial(_decompress, body, coding), media_type(request) == JSON
                submit = partial(self._intake.submit, name, read, as_json=as_json, arrived_at=time.monotonic())
                # In a variable, a failed future would make a cycle that keeps the body until a garbage collection.
                return reply(request, await asyncio.wrap_future(submit()))
        except Refusal as refusal:
            self._intake.count_refusal(refusal)
            return refusal_reply(request, refusal)
        except asyncio.CancelledError:  # uvicorn would answer 500, on which exporters drop their batch
            return refusal_reply(request, Refusal(503, "the server is stopping; send this again shortly"))

    def _check_headers(self, request: Request) -> str:
        """Returns the body's content coding."""
        headers = request.headers
        check_origin(headers.get("origin"), headers.get("host", ""))
        if not self._access.send_token:
            check_host(headers.get("host", ""))
        self._access.check_sender(headers.get("authorization", ""))
        if media_type(request) not in (PROTOBUF, JSON):
            raise Refusal(415, f"Content-Type must be {PROTOBUF} or {JSON}")
        coding = headers.get("content-encoding", "").strip().lower() or "identity"
        if coding not in ("identity", "gzip", "deflate"):
            raise Refusal(415, "Content-Encoding must be gzip or deflate, or absent")
        return coding


def _decompress(body: bytes, coding: str, limit: int) -> bytes:
    """Stops one byte past the limit, however much more the body would give."""
    if not body or coding == "identity":
        return body
    try:
        if coding == "gzip":
            plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        else:
            inflater = zlib.decompressobj()
            plain = inflater.decompress(body, limit + 1)
            if len(plain) <= limit and (not inflater.eof or inflater.unused_data):
                raise EOFError("the stream and the body do not end together")
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, f"the body is not valid {coding} ({error})") from error
    return plain
