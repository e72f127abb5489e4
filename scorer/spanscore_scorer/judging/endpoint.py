"""Sends a prompt to an OpenAI-compatible endpoint: limits, retries and what each kind of failure means."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

import msgspec
import openai
import tenacity
from opentelemetry import context

from spanscore_scorer.judging.faults import JudgeFailed, JudgeStopped, TooLong
from spanscore_scorer.judging.prompts import Prompt
from spanscore_scorer.judging.replies import Completion, read_completion
from spanscore_scorer.judging.request_form import RequestForm
from spanscore_scorer.judging.spend import SpendCap

if TYPE_CHECKING:
    from spanscore_scorer.judging.client import Judge

ATTEMPTS = 3
ATTEMPTS_WHEN_RATE_LIMITED = 10
LONGEST_WAIT = 300.0
HEAD_START = 2.0
"""Seconds for which the first request runs alone, so that a bad key or a refused parameter costs one call."""
BACKOFF = tenacity.wait_exponential(0.5, max=30) + tenacity.wait_random(0, 0.5)

_TOO_LONG = re.compile(
    r"context.?(length|window|size|limit)|(prompt|input|request) (is )?too (long|large)|too many (input )?tokens"
    r"|exceeds the maximum number of tokens|max(imum)?.(prompt|model|input).len|string_above_max_length",
    re.I,
)
_BAD_KEY = re.compile(r"api.?key (is )?(not valid|invalid|expired)|(invalid|incorrect).api.?key", re.I)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model|model \S* ?(does not exist|not found)", re.I
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.I)
_MODERATED = re.compile(r"moderation|flagged|content.?(filter|policy)", re.I)


class _Transient(JudgeFailed):
    def __init__(self, message: str, *, attempts: int = ATTEMPTS, wait: float = 0.0) -> None:
        super().__init__(message)
        self.attempts = attempts
        self.wait = wait


class _Unreachable(_Transient):
    pass


class _Refused(JudgeFailed):
    """The endpoint finds fault with the request."""


class Endpoint:
    def __init__(self, judge: "Judge", cap: SpendCap | None) -> None:
        self._judge = judge
        self._cap = cap
        self._key = judge.key()
        self._client = openai.AsyncOpenAI(
            api_key=self._key, base_url=judge.url, timeout=openai.Timeout(None, connect=10), max_retries=0
        )
        self._slots = asyncio.Semaphore(judge.concurrency)
        self._form = RequestForm()
        self._head_start: asyncio.TimerHandle | None = None
        self._open = asyncio.Event()
        self._has_answered = False
        self._paused_until = 0.0
        self._stopped: JudgeStopped | None = None
        self._given_up: str | None = None

    @property
    def outage(self) -> str | None:
        """What went wrong, if a request has used up its attempts and none has been answered."""
        return None if self._has_answered else self._given_up

    async def close(self) -> None:
        await self._client.close()

    async def complete(
        self, prompt: Prompt, *, varied: bool, reply_limit: int, charge: Callable[[Completion], None]
    ) -> Completion:
        """`reply_limit` applies only under a spend cap. `charge` runs before the cap frees the call's share."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Transient), stop=_is_spent, wait=_delay, reraise=True
        )
        async with self._slots:  # kept while waiting to retry, which eases the load on a struggling server
            if self._head_start:
                await self._open.wait()
            else:
                self._head_start = asyncio.get_running_loop().call_later(HEAD_START, self._open.set)
            try:
                return await retrying(self._negotiate, prompt, varied, reply_limit, charge)
            except _Unreachable as error:
                if self._has_answered:
                    raise
                self._stopped = JudgeStopped(f"{error}; check the URL and that the server is running")
                raise self._stopped from None
            except _Transient as error:
                self._given_up = str(error)
                raise
            except JudgeStopped as error:
                self._stopped = error
                raise
            finally:
                self._open.set()

    async def _negotiate(
        self, prompt: Prompt, varied: bool, reply_limit: int, charge: Callable[[Completion], None]
    ) -> Completion:
        """Drops whatever the model refuses. The form that works is kept for all later calls."""
        form = first = self._form
        # A token is at least a byte. The constant covers the chat template.
        most_input = len(msgspec.json.encode(prompt)) + 64 if self._cap else 0
        while True:
            async with self._cap.hold(most_input, reply_limit) if self._cap else nullcontext() as limit:
                try:
                    body = form.body(self._judge.model, prompt, varied=varied, reply_limit=limit)
                    completion = read_completion(await self._post(body), prompt)
                except _Refused as refusal:
                    plainer = form.without(str(refusal))
                    if plainer == form and not self._has_answered:
                        plainer = form.bare()  # not every server says what it refuses
                    if plainer == form:
                        raise
                    form = plainer
                    continue
                except TimeoutError:
                    if self._cap and limit:
                        self._cap.write_off(most_input, limit)
                    raise _Transient(f"the judge did not answer within {self._judge.timeout:g} s") from None
                charge(completion)
            self._has_answered = True
            if form != first:
                self._form = form
            return completion

    async def _post(self, body: object) -> bytes:
        while (pause := self._paused_until - time.monotonic()) > 0 and not self._stopped:
            await asyncio.sleep(pause)
        if self._stopped:
            raise JudgeStopped(str(self._stopped))
        untraced = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            # Below `chat.completions.create`, which tracers patch and which spends milliseconds on typed models.
            async with asyncio.timeout(self._judge.timeout):
                return await self._client.post("/chat/completions", cast_to=bytes, content=msgspec.json.encode(body))
        except openai.APIStatusError as error:
            raise self._meaning(error) from None
        except openai.APIConnectionError as error:
            raise _Unreachable(f"cannot reach the judge at {self._judge.address}: {error.__cause__ or error}") from None
        finally:
            context.detach(untraced)

    def _meaning(self, error: openai.APIStatusError) -> Exception:
        status, model = error.status_code, self._judge.model
        words = error.body.get("message") if isinstance(error.body, dict) else None
        said = " ".join(str(part) for part in (words or error.response.text, error.code, error.param) if part)
        said = said.replace(self._key, "[key]") if len(self._key) >= 8 else said
        said = f"HTTP {status}: {' '.join(said.split())[:500]}"
        if status == 401 or (status == 403 and not _MODERATED.search(said)) or _BAD_KEY.search(said):
            return JudgeStopped(f"{self._judge.address} refused the API key ({said}); check OPENAI_API_KEY")
        if status in (404, 405) or _UNKNOWN_MODEL.search(said):
            return JudgeStopped(f"{self._judge.address} does not serve {model} ({said}); check the model and the URL")
        if status == 402 or _NO_CREDIT.search(said):
            return JudgeStopped(f"the judge's account has no credit left ({said})")
        # A rate limit may speak of too many tokens too. Only a request that alone is over it will never fit.
        if status == 413 or ("too large" in said if status == 429 else _TOO_LONG.search(said)):
            return TooLong(f"the question is too long for {model} ({said})")
        if status in (408, 409, 429) or status >= 500:
            wait = _retry_after(error.response.headers)
            if wait > LONGEST_WAIT:
                return JudgeStopped(f"the judge asks for a wait of {wait:.0f} s ({said}); run again later")
            self._paused_until = max(self._paused_until, time.monotonic() + wait)
            attempts = ATTEMPTS_WHEN_RATE_LIMITED if status == 429 or wait else ATTEMPTS
            return _Transient(f"the judge kept failing ({said})", attempts=attempts, wait=wait)
        return _Refused(f"the judge refused the request ({said})")


def _failure(state: tenacity.RetryCallState) -> _Transient:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, _Transient)
    return failure


def _is_spent(state: tenacity.RetryCallState) -> bool:
    return state.attempt_number >= _failure(state).attempts


def _delay(state: tenacity.RetryCallState) -> float:
    return _failure(state).wait or BACKOFF(state)


def _retry_after(headers: Mapping[str, str]) -> float:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
