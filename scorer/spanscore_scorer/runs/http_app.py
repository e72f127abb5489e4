"""An application behind an HTTP address, in any language.

The answer may also be under answer, response, reply, content, text or message. Cookies are not kept between calls. The
run waits for the service's outermost span, and then for a second with no new span.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2
from msgspec import json
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanscore.errors import SpanscoreError
from spanscore_collector.rebuild.plain_text import answer_in, as_json_text
from spanscore_scorer.goldens import Turn
from spanscore_scorer.runs.apps import Answer
from spanscore_scorer.simulation.callback import Reply

ANSWER_KEYS = ("output", "answer", "response", "reply", "content", "text", "message")
MAX_REPLY_BYTES = 16 * 2**20


class HttpApp:
    """Gets a POST of {"input"}, in a conversation also {"turns", "thread_id"}, with a `traceparent` header.

    It answers with text, with a stream of events or JSON lines, or with JSON that has the answer under "output".
    """

    is_remote = takes_turns = True

    def __init__(self, url: str, *, headers: Mapping[str, str] | None = None) -> None:
        try:
            self._url, self._headers = httpx2.URL(url), httpx2.Headers(headers)
        except (httpx2.InvalidURL, ValueError) as error:
            raise SpanscoreError(f"the application's address or headers are not valid: {error}") from error
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise SpanscoreError("the application's address must look like http://HOST:PORT/PATH")
        self.label = str(self._url.copy_with(userinfo=b"", query=None))  # it is stored, so without credentials

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        limits = httpx2.Limits(max_connections=None)  # the run bounds both concurrency and time
        # A session cookie would carry one golden's conversation into the next.
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        self._client = httpx2.AsyncClient(headers=self._headers, cookies=no_cookies, timeout=None, limits=limits)
        async with self._client:
            yield

    def single_turn(self) -> Answer:
        return lambda question, turns: self._post({"input": question, **({"turns": _as_json(turns)} if turns else {})})

    def conversation(self) -> Reply:
        async def reply(message: str, turns: Sequence[Turn], thread_id: str) -> Turn:
            answer = await self._post({"input": message, "turns": _as_json(turns), "thread_id": thread_id})
            return Turn(role="assistant", content=answer_in(answer, None) or as_json_text(answer) or "")

        return reply

    async def _post(self, body: dict[str, Any]) -> Any:
        headers: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(headers)
        content = bytearray()
        async with self._client.stream("POST", self._url, json=body, headers=headers) as response:
            async for piece in response.aiter_bytes():
                content += piece
                if len(content) > MAX_REPLY_BYTES:
                    raise ValueError(f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MB")
        text = content.decode(response.encoding or "utf-8", errors="replace")
        if not response.is_success:
            raise ConnectionError(f"HTTP {response.status_code}: {text[:200]}")
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        return _answer_field(json.decode(text)) if media_type.endswith(("/json", "+json")) else text


def _as_json(turns: Sequence[Turn]) -> list[dict[str, str]]:
    return [{"role": turn.role, "content": turn.content} for turn in turns]


def _answer_field(reply: Any) -> Any:
    keys = [key for key in ANSWER_KEYS if key in reply] if isinstance(reply, dict) else []
    return reply[keys[0]] if keys else reply
