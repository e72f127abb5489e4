"""Gets a completion from an OpenAI-compatible endpoint: so many at once, with retries, in a form that it accepts."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec
import tenacity

from spanscore_scorer.judging.faults import JudgeStopped, NoCompletion
from spanscore_scorer.judging.http_errors import HttpError, Refused, Transient, meaning
from spanscore_scorer.judging.prompts import Prompt
from spanscore_scorer.judging.replies import Completion, read_completion
from spanscore_scorer.judging.spend import SpendCap

if TYPE_CHECKING:
    from spanscore_scorer.judging.connection import Connection

BACKOFF = tenacity.wait_exponential(0.5, max=30) + tenacity.wait_random(0, 0.5)
_CHAT_TEMPLATE_TOKENS = 64


_ABOUT_FORMAT = re.compile(r"response.?format|schema|json_object|json mode|structured.output|grammar")
_LIMIT_TOO_HIGH = re.compile(r"max_(completion_)?tokens.*(too large|at most|maximum|less than)")
_LIMIT_THAT_ANY_MODEL_TAKES = 4096


@dataclass(frozen=True)
class RequestForm:
    temperature: bool = True
    reply_format: Literal["json_schema", "json_object", None] = "json_schema"
    limit_name: str = "max_completion_tokens"
    system_role: bool = True
    highest_limit: int | None = None

    def body(self, model: str, prompt: Prompt, *, varied: bool, reply_limit: int | None) -> dict[str, Any]:
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]
        if not self.system_role:
            messages = [{"role": "user", "content": f"{prompt.system}\n\n{prompt.user}"}]
        body: dict[str, Any] = {"model": model, "messages": messages}
        if self.temperature and not varied:
            body["temperature"] = 0
        if self.reply_format:
            body["response_format"] = {"type": self.reply_format}
        if self.reply_format == "json_schema":
            body["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": prompt.schema}
        if reply_limit:
            body[self.limit_name] = min(reply_limit, self.highest_limit or reply_limit)
        return body

    def without(self, complaint: str) -> Self:
        """This form less the part that the endpoint complains of; the same form if it names none."""
        complaint = complaint.lower()
        if self.temperature and "temperature" in complaint:
            return replace(self, temperature=False)
        if self.reply_format and _ABOUT_FORMAT.search(complaint):
            return replace(self, reply_format="json_object" if self.reply_format == "json_schema" else None)
        if _LIMIT_TOO_HIGH.search(complaint):
            return replace(self, highest_limit=_LIMIT_THAT_ANY_MODEL_TAKES)
        if "max_completion_tokens" in complaint:
            return replace(self, limit_name="max_tokens")
        if re.search(r"\b(system|developer)\b", complaint) and re.search(r"role|instruction", complaint):
            return replace(self, system_role=False)
        return self

    def bare(self) -> Self:
        return replace(self, temperature=False, reply_format=None)


class _Unreachable(Transient):
    pass


@dataclass(frozen=True, kw_only=True)
class Target:
    """Where requests go, and how many may be under way for how long."""

    model: str
    url: str = field(repr=False)
    address: str
    """The URL without any credentials in it."""
    key: str = field(repr=False)
    concurrency: int
    timeout: float


class Endpoint:
    def __init__(self, judge: Target, cap: SpendCap | None) -> None:
        self._judge = judge
        self._cap = cap
        self._connection: Connection | None = None
        self._slots = asyncio.Semaphore(judge.concurrency)
        self._form = RequestForm()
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
        self, prompt: Prompt, *, varied: bool, reply_limit: int, charge: Callable[[Completion], None]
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
            except Transient as error:
                self._given_up = str(error)
                raise
            except JudgeStopped as error:
                self._stopped = error
                raise

    async def _negotiate(
        self, prompt: Prompt, varied: bool, reply_limit: int, charge: Callable[[Completion], None]
    ) -> Completion:
        """Drops whatever the model refuses. The form that works is kept for all later calls."""
        form = first = self._form
        is_proven = self._has_answered
        # A token is at least a byte.
        most_input = len(msgspec.json.encode(prompt)) + _CHAT_TEMPLATE_TOKENS if self._cap else 0
        while True:
            async with self._cap.hold(most_input, reply_limit) if self._cap else nullcontext() as limit:
                try:
                    body = form.body(self._judge.model, prompt, varied=varied, reply_limit=limit)
                    completion = read_completion(await self._post(body), prompt)
                except Refused as refusal:
                    plainer = form.without(str(refusal))
                    if plainer == form and not is_proven:
                        plainer = form.bare()  # not every server says what it refuses
                    if plainer == form:
                        raise
                    form = plainer
                    continue
                except TimeoutError:
                    if self._cap and limit:
                        self._cap.write_off(most_input, limit)
                    raise Transient(f"the judge did not answer within {self._judge.timeout:g} s") from None
                charge(completion)
            self._has_answered = True
            if form != first:
                self._form = form
            return completion

    async def _post(self, body: object) -> bytes:
        judge = self._judge
        while (pause := self._paused_until - time.monotonic()) > 0 and not self._stopped:
            await asyncio.sleep(pause)
        if self._stopped:
            raise JudgeStopped(str(self._stopped))
        if self._connection is None:
            from spanscore_scorer.judging.connection import Connection

            self._connection = Connection(judge.url, judge.key)
        try:
            return await self._connection.post(body, seconds=judge.timeout)
        except ConnectionError as error:
            raise _Unreachable(f"cannot reach the judge at {judge.address}: {error}") from None
        except HttpError as error:
            fault = meaning(error, model=judge.model, address=judge.address, key=judge.key)
        if isinstance(fault, Transient):
            self._paused_until = max(self._paused_until, time.monotonic() + fault.wait)
        raise fault


def _failure(state: tenacity.RetryCallState) -> Transient:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Transient)
    return failure


def _is_spent(state: tenacity.RetryCallState) -> bool:
    return state.attempt_number >= _failure(state).attempts


def _delay(state: tenacity.RetryCallState) -> float:
    return _failure(state).wait or BACKOFF(state)
