"""The API's route in the server. It only moves bytes: reading them is the worker's job, in another process."""

import asyncio
import itertools
import threading
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanscore_collector.children import Child
from spanscore_collector.receivers import JSON, RETRY_AFTER_SECONDS, Bodies, Refusal, media_type, refusal_reply
from spanscore_console.api import limits
from spanscore_scorer.service import ServiceSettings

PREFIX = "/api/v1"

Reply = tuple[int, bytes, dict[str, str]]
"""The status, the JSON and any further headers."""

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"]  # the worker refuses the wrong ones


class Gateway:
    """It does no access checks of its own: mount it as a reader's route."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._worker: _Worker | None = None
        self._requests = 0
        self._bodies = Bodies(
            max_bytes=limits.MAX_BODY_BYTES,
            max_held_bytes=limits.MAX_BUFFERED_BYTES,
            too_large=f"a request may be at most {limits.MAX_BODY_BYTES // limits.MIB} MiB; send a run in parts",
        )

    def route(self) -> Route:
        return Route(PREFIX + "{path:path}", self._forward, methods=_METHODS)

    def close(self) -> None:
        if self._worker:
            self._worker.kill()

    async def _forward(self, request: Request) -> Response:
        self._requests += 1
        try:
            if self._requests > limits.MAX_REQUESTS_AT_ONCE:
                raise Refusal(503, "too many API requests at once; send this again shortly")
            async with self._body_of(request) as body:
                status, content, headers = await self._ask(request, body)
        except Refusal as refusal:
            return refusal_reply(request, refusal)
        finally:
            self._requests -= 1
        if status == 503:
            headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        return Response(content, status, headers, media_type=JSON)

    def _body_of(self, request: Request) -> AbstractAsyncContextManager[bytes]:
        if request.method != "POST":
            return nullcontext(b"")
        if media_type(request) != JSON or request.headers.get("content-encoding", "identity") != "identity":
            raise Refusal(415, f"Content-Type must be {JSON}, with no Content-Encoding")
        return self._bodies.read(request)

    async def _ask(self, request: Request, body: bytes) -> Reply:
        if self._worker is None or self._worker.has_ended:
            self._worker = _Worker(self._settings)
        method = "GET" if request.method == "HEAD" else request.method
        asked = (method, request.path_params["path"], dict(request.query_params), body)
        return await asyncio.wrap_future(await asyncio.to_thread(self._worker.ask, asked))


class _Worker:
    def __init__(self, settings: ServiceSettings) -> None:
        self.has_ended = False
        self._child = Child("spanscore_console.api.worker", settings)
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Reply]] = {}
        self._reader = threading.Thread(target=self._read, name="api-replies", daemon=True)
        self._reader.start()

    def ask(self, request: object) -> Future[Reply]:
        number, reply = next(self._numbers), Future[Reply]()
        reply.set_running_or_notify_cancel()
        self._waiting[number] = reply
        self._child.send((number, request))
        if self.has_ended:
            self._fail_waiting()
        return reply

    def kill(self) -> None:
        self._child.process.kill()
        self._reader.join(1)  # a process that a metric has forked can keep the pipe open

    def _read(self) -> None:
        for number, reply in self._child.messages():
            self._waiting.pop(number).set_result(reply)
        self.has_ended = True
        self._fail_waiting()
        self._child.reap()

    def _fail_waiting(self) -> None:
        with suppress(KeyError):
            while True:
                self._waiting.popitem()[1].set_exception(Refusal(503, "the API's process ended; send this again"))
