"""A client of the HTTP API of `spanscore serve`."""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import msgspec
import tenacity
from msgspec import json

from spanscore.errors import SpanscoreError
from spanscore_scorer.datasets.stored import Dataset
from spanscore_scorer.goldens import ConversationalGolden, Turn, as_goldens, golden_fields
from spanscore_scorer.judging.faults import JudgeFailed
from spanscore_scorer.runs.api_replies import CollectionList, DatasetContent, Problem, RunState
from spanscore_scorer.runs.run import Run
from spanscore_scorer.simulation.simulated_user import UserTurn

T = TypeVar("T")

TOKEN_VARIABLE = "SPANSCORE_READ_TOKEN"
PATIENCE_SECONDS = 120
"""For a server that is busy or restarting."""
POLL_SECONDS = 2
REPLY_SECONDS = 600


class _Unavailable(SpanscoreError):
    pass


class ServerClient:
    def __init__(self, http: httpx2.AsyncClient, address: str) -> None:
        self._http, self.address = http, address
        self._has_answered = False

    async def check_collection(self, name: str | None) -> CollectionList:
        """Before the application is called, so that a mistake costs nothing."""
        listed = await self._call("GET", "/collections", CollectionList)
        entries = {entry.name: entry for entry in listed.collections}
        if name not in entries:
            wanted = "name one of its collections" if name is None else f"there is no collection {name!r}"
            raise SpanscoreError(f"{self.address}: {wanted}; it has {', '.join(entries) or 'none'}")
        if problem := entries[name].problem:
            raise SpanscoreError(f"{self.address} cannot use the collection {name!r}: {problem}")
        return listed

    async def pull_dataset(self, name: str) -> Dataset:
        content = await self._call("GET", f"/datasets/{quote(name, safe='')}", DatasetContent)
        return Dataset(content.name, content.version, as_goldens(row.golden for row in content.goldens))

    async def next_user_turn(self, golden: ConversationalGolden, turns: Sequence[Turn], may_stop: bool) -> UserTurn:
        # The simulated user is told nothing else, so nothing else is sent.
        told = {"scenario", "user_description", "expected_outcome"}
        body = {
            "golden": {name: value for name, value in golden_fields(golden).items() if name in told},
            "turns": [{"role": turn.role, "content": turn.content} for turn in turns],
            "may_stop": may_stop,
        }
        return await self._call("POST", "/user-turns", UserTurn, body)

    async def score(
        self, about: dict[str, Any], parts: Iterable[dict[str, Any]], on_progress: Callable[[int], None]
    ) -> Run:
        """Submits a run and waits for it. `about` has the fields of its first request."""
        pending: Iterator[dict[str, Any]] = iter(parts)
        state = await self._call("POST", "/runs", RunState, about | next(pending))
        for part in pending:
            state = await self._call("POST", f"/runs/{state.id}/attempts", RunState, part)
        shown = 0
        while state.run is None:
            if state.status == "failed":
                raise SpanscoreError(f"run {state.id} failed on {self.address}: {state.error}")
            state = await self._call("GET", f"/runs/{state.id}?wait={POLL_SECONDS}", RunState)
            on_progress((done := int(state.progress * state.planned)) - shown)
            shown = done
        return state.run

    async def _call(self, method: str, path: str, shape: type[T], body: object = None) -> T:
        content = await self._request(method, path, None if body is None else json.encode(body))
        try:
            return json.decode(content, type=shape)
        except msgspec.DecodeError as error:
            raise SpanscoreError(f"{self.address} does not answer as this spanscore's server does: {error}") from error

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(_Unavailable),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        wait=tenacity.wait_exponential(0.25, max=5),
        reraise=True,
    )
    async def _request(self, method: str, path: str, body: bytes | None) -> bytes:
        try:
            reply = await self._http.request(method, path, content=body)
        except httpx2.HTTPError as error:
            is_repeatable = method == "GET" or isinstance(error, httpx2.ConnectError)
            kind = _Unavailable if self._has_answered and is_repeatable else SpanscoreError
            raise kind(f"cannot reach {self.address}: {str(error) or type(error).__name__}") from error
        if not reply.is_success:
            raise self._meaning(reply)
        self._has_answered = True
        return reply.content

    def _meaning(self, reply: httpx2.Response) -> SpanscoreError:
        status = reply.status_code
        try:
            said = json.decode(reply.content, type=Problem).message
        except msgspec.DecodeError:
            said = reply.reason_phrase
        if status == 424:
            return JudgeFailed(said)
        if status == 401:
            said = f"give the server's read token in ${TOKEN_VARIABLE} (in Python, also token=)"
        return (_Unavailable if status in (502, 503, 504) else SpanscoreError)(f"{self.address}: HTTP {status}: {said}")


@asynccontextmanager
async def connect(server: str, token: str | None = None) -> AsyncIterator[ServerClient]:
    token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if not (token.isascii() and token.isprintable()):
        raise SpanscoreError("the read token holds characters that no token has")
    try:
        url = httpx2.URL(server)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or (url.port or 0) > 65535:
        raise SpanscoreError("the server's address must look like https://HOST:PORT, with no password or query")
    address = str(url).rstrip("/").removesuffix("/api/v1")
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
    timeout = httpx2.Timeout(REPLY_SECONDS, connect=10)
    async with httpx2.AsyncClient(base_url=f"{address}/api/v1", headers=headers, timeout=timeout) as http:
        yield ServerClient(http, address)
