"""Gets a completion from an OpenAI-compatible endpoint: so many at once, with retries, in a form that it accepts."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
import tenacity

from spanscore_scorer.judging.faults import JudgeStopped, NoCompletion
from spanscore_scorer.judging.http_errors import ATTEMPTS, Forbidden, HttpError, Refused, Transient, meaning
from spanscore_scorer.judging.keys import Key, is_openai, takes_openai_settings
from spanscore_scorer.judging.pace import Crowded, Pace
from spanscore_scorer.judging.prompts import Prompt
from spanscore_scorer.judging.replies import Completion, FailedWithin, Usage, read_completion
from spanscore_scorer.judging.request_form import Forms, RequestForm
from spanscore_scorer.judging.spend import SpendCap

if TYPE_CHECKING:
    from spanscore_scorer.judging.connection import Connection

BACKOFF = tenacity.wait_exponential(0.5, max=30) + tenacity.wait_random(0, 0.5)
_CHAT_TEMPLATE_TOKENS = 64
FORBIDDEN_IN_A_ROW = 20
"""More than one case's metrics can account for."""
_GATEWAY_TIMEOUTS = (504, 524)


class _Unreachable(Transient):
    pass


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where requests go, and how many may be under way for how long."""

    model: str
    url: str = field(repr=False)
    address: str
    """The URL without any credentials in it."""
    key: Key
    concurrency: int
    timeout: float


class Endpoint:
    def __init__(self, judge: Target, cap: SpendCap | None) -> None:
        self._judge = judge
        self._cap = cap
        self._connection: Connection | None = None
        self._slots = asyncio.Semaphore(judge.concurrency)
        self._pace = Pace(judge.concurrency, judge.timeout)
        self._forms = Forms(is_openai=is_openai(judge.address))
        self._forbidden = 0
        self._has_answered = False
        self._paused_until = 0.0
        self._stopped: JudgeStopped | None = None
        self._given_up: str | None = None

    @property
    def outage(self) -> str | None:
        """What went wrong, if a request has used up its attempts and none has been answered."""
        return None if self._has_answered else self._given_up

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def complete(
        self, prompt: Prompt, *, varied: bool, reply_limit: int, charge: Callable[[Usage], None]
    ) -> Completion:
        """`reply_limit` applies only under a spend cap. `charge` runs before the cap frees the call's share."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(Transient), stop=_is_spent, wait=_delay, reraise=True
        )
        async with self._slots:  # kept while waiting to retry, which eases the load on a struggling server
            try:
                return await retrying(self._negotiate, prompt, varied, reply_limit, charge)
            except (_Unreachable, NoCompletion) as error:
                if self._has_answered:
                    raise
                self._stopped = JudgeStopped(f"{error}; check the URL and that the server is running")
                raise self._stopped from None
            except (Transient, Refused) as error:
                self._given_up = str(error)
                raise
            except Forbidden as error:
                self._given_up, self._forbidden = str(error), self._forbidden + 1
                if self._forbidden < FORBIDDEN_IN_A_ROW:
                    raise
                self._stopped = JudgeStopped(str(error).replace("if it forbids every case, ", ""))
                raise self._stopped from None
            except JudgeStopped as error:
                self._stopped = error
                raise

    async def _negotiate(
        self, prompt: Prompt, varied: bool, reply_limit: int, charge: Callable[[Usage], None]
    ) -> Completion:
        """Drops whatever the model refuses. The form that works is kept for all later calls."""
        form = first = self._forms.first_for(prompt)
        is_proven = self._has_answered
        while True:
            try:
                completion = await self._request(form, prompt, varied, reply_limit, charge)
            except Refused as refusal:
                plainer = form.without(str(refusal))
                if plainer == form and not is_proven:
                    plainer = form.bare()  # not every server says what it refuses
                if plainer == form:
                    raise
                form = plainer
                continue
            self._has_answered, self._forbidden = True, 0
            self._forms.learn(prompt, first, form)
            return completion

    async def _request(
        self, form: RequestForm, prompt: Prompt, varied: bool, reply_limit: int, charge: Callable[[Usage], None]
    ) -> Completion:
        cap, judge = self._cap, self._judge
        # A token is at least a byte.
        most_input = len(msgspec.json.encode(prompt)) + _CHAT_TEMPLATE_TOKENS if cap else 0
        async with self._pace.turn(), cap.hold(most_input, reply_limit) if cap else nullcontext() as limit:
            try:
                body = form.body(judge.model, prompt, varied=varied, reply_limit=limit)
                completion = read_completion(await self._post(body), prompt)
            except FailedWithin as failure:
                if failure.usage:
                    charge(failure.usage)
                raise self._meaning(failure.error, body) from None
            except TimeoutError as error:
                if cap and limit:
                    cap.write_off(most_input, limit)
                attempts = ATTEMPTS + 2 if isinstance(error, Crowded) else ATTEMPTS
                said = str(error) or f"the judge did not answer within {judge.timeout:g} s"
                raise Transient(said, attempts=attempts) from None
            if cap and limit and completion.usage.output_tokens > limit:
                cap.note_overrun(completion.usage.output_tokens)
            charge(completion.usage)
        return completion

    async def _post(self, body: object) -> bytes:
        judge = self._judge
        while (pause := self._paused_until - time.monotonic()) > 0 and not self._stopped:
            await asyncio.sleep(pause)
        if self._stopped:
            raise JudgeStopped(str(self._stopped))
        if self._connection is None:
            from spanscore_scorer.judging.connection import Connection

            openai_settings = takes_openai_settings(judge.address)
            self._connection = Connection(judge.url, judge.key.value, openai_settings=openai_settings)
        async with self._pace.timed():
            try:
                return await self._connection.post(body)
            except ConnectionError as error:
                raise _Unreachable(f"cannot reach the judge at {judge.address}: {error}") from None
            except HttpError as error:
                fault = self._meaning(error, body)
                raise TimeoutError(str(fault)) if error.status in _GATEWAY_TIMEOUTS else fault from None

    def _meaning(self, error: HttpError, body: object) -> Exception:
        judge, request = self._judge, msgspec.json.encode(body).decode().replace("\\n", " ")
        fault = meaning(error, model=judge.model, address=judge.address, key=judge.key, request=request)
        if isinstance(fault, Transient):
            self._paused_until = max(self._paused_until, time.monotonic() + fault.wait)
        return fault


def _failure(state: tenacity.RetryCallState) -> Transient:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Transient)
    return failure


def _is_spent(state: tenacity.RetryCallState) -> bool:
    return state.attempt_number >= _failure(state).attempts


def _delay(state: tenacity.RetryCallState) -> float:
    return _failure(state).wait or BACKOFF(state)
