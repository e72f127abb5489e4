"""The judge: its settings, one connection that a whole run shares, and the account of one case and metric."""

import json
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import ValidationError

from spanscore.errors import SpanscoreError
from spanscore.paths import config_path, database_path
from spanscore.redaction.config import redactor_in_force
from spanscore.redaction.redactor import listed_rules
from spanscore_collector.case import digest
from spanscore_scorer.judging.cache import VerdictCache
from spanscore_scorer.judging.endpoint import Endpoint, Target
from spanscore_scorer.judging.faults import BadReply, DryRun, JudgeFailed, JudgeStopped, TooLong
from spanscore_scorer.judging.keys import OPENAI_URL, Key, address_of, find_key
from spanscore_scorer.judging.masking import Veil
from spanscore_scorer.judging.pricing import Tariff
from spanscore_scorer.judging.prompts import Prompt
from spanscore_scorer.judging.replies import Usage, prompt_tokens, reply_object
from spanscore_scorer.judging.spend import Price, Spend, SpendCap

T = TypeVar("T")

REPLY_ATTEMPTS = 3
THINKING_TOKENS = 3500
"""Under a spend cap replies have a limit. It leaves this much room beyond the answer, and doubles at each attempt."""
SHORT_PROMPT_CHARS = 6000
"""Below this, a reply that was cut off is not put down to the prompt having filled the model's context."""
_PADDING = "\n\nRead all of the data before you answer."
_WAS_SPLIT = ""
"""Kept in the cache in place of a reply."""


@dataclass(frozen=True)
class Judge:
    """A model behind an OpenAI-compatible endpoint, and the limits on its use."""

    model: str
    _: KW_ONLY
    base_url: str | None = field(default=None, repr=False)
    """By default $OPENAI_BASE_URL, else OpenAI's."""
    api_key: str | None = field(default=None, repr=False)
    """By default $OPENAI_API_KEY for OpenAI and $OPENAI_BASE_URL, and $SPANSCORE_JUDGE_API_KEY for any other."""
    concurrency: int = 16
    """The most requests at once. A server that cannot keep up is sent fewer."""
    max_cost: float | None = None
    """US dollars that one run may spend."""
    cache: Path | None = None
    """A file in which to keep verdicts."""
    config: Path | None = None
    """A spanscore.toml whose [prices] and [redact] apply."""
    redact: tuple[str, ...] = ()
    """Further masking rules, by name or as patterns."""
    dry_run: bool = False
    """Count calls, tokens and cost, and send nothing."""
    timeout: float = 180.0
    """Seconds for one request, not counting its wait behind others of this run."""
    max_prompt_chars: int = 200_000
    """A longer question is split without being tried whole."""

    def __post_init__(self) -> None:
        if not isinstance(self.model, str) or not self.model.strip():
            raise SpanscoreError("a judge needs the name of a model")
        if not isinstance(self.concurrency, int) or self.concurrency < 1:
            raise SpanscoreError(f"the judge's concurrency must be a whole number from 1, got {self.concurrency}")
        for name, least in (("max_cost", 0), ("timeout", 0.001), ("max_prompt_chars", 4000)):
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise SpanscoreError(f"the judge's {name} must be a finite number from {least}, got {value}")

    @property
    def url(self) -> str:
        return self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL

    @property
    def address(self) -> str:
        """The URL without any credentials in it."""
        return address_of(self.url)

    @property
    def identity(self) -> str:
        """Two servers may give one name to different models, so the endpoint is part of it."""
        return f"{self.model} at {self.address}"

    def key(self) -> Key:
        return find_key(self.address, self.model, self.api_key)

    def tariff(self) -> Tariff:
        return Tariff(self.model, self.address, Path(self.config) if self.config else None)

    def target(self) -> Target:
        return Target(
            model=self.model,
            url=self.url,
            address=self.address,
            key=self.key(),
            concurrency=self.concurrency,
            timeout=self.timeout,
        )

    def spend_cap(self, price: Price, spend: Spend) -> SpendCap | None:
        return None if self.max_cost is None else SpendCap(self.max_cost, price, spend)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["JudgeClient"]:
        path = Path(self.cache) if self.cache else None
        if path and self.dry_run and not path.exists():
            path = None  # a dry run leaves no file behind
        with closing(VerdictCache(path)) as cache:
            client = JudgeClient(self, cache)
            try:
                yield client
            finally:
                if client.endpoint:
                    await client.endpoint.close()


class JudgeClient:
    """Everything asked through one client shares its concurrency limit, spend cap and cache."""

    def __init__(self, judge: Judge, cache: VerdictCache) -> None:
        self.judge = judge
        self.identity = judge.identity
        self.cache = cache
        self.spend = Spend()
        """The whole run's; in a dry run, the estimate."""
        self.tariff = judge.tariff()
        if judge.max_cost is not None and not self.tariff.is_known:
            raise JudgeStopped(
                f"a spend cap needs a price, and none is known for {judge.model} at {judge.address}: "
                f'give input and output dollars per million tokens under [prices."{judge.model}"] in spanscore.toml'
            )
        # The cache lies beside the database, and so beside its settings.
        beside_store = config_path(Path(judge.cache) if judge.cache else database_path())
        configs = [beside_store, *([Path(judge.config)] if judge.config else [])]
        self.redactor = redactor_in_force(*configs, rules=listed_rules(judge.redact))
        cap = judge.spend_cap(self.tariff.most, self.spend)
        self.endpoint = None if judge.dry_run else Endpoint(judge.target(), cap)

    def consult(self) -> "Consultation":
        return Consultation(self)


class Consultation(Spend):
    """Asks questions, and adds up what they took."""

    def __init__(self, client: JudgeClient) -> None:
        super().__init__()
        self._client = client
        self.veil = Veil(client.redactor)

    async def ask(
        self, prompt: Prompt, read: Callable[[Any], T], *, varied: bool = False, can_split: bool = False
    ) -> T:
        """Returns `read` of the reply's JSON. If that raises `BadReply` or fails validation, the model is asked again.

        A `varied` answer is sampled at the model's own temperature and is never cached. With `can_split`, the caller
        promises to answer `TooLong` by asking smaller questions.

        This is the one way out to a judge, so the prompt is masked here. `read` sees the real values again.
        """
        if prompt.chars > self._client.judge.max_prompt_chars:
            raise TooLong(f"the question has {prompt.chars:,} characters, more than the judge's max_prompt_chars")
        return await self._ask(self.veil.over(prompt), lambda reply: read(self.veil.lifted(reply)), varied, can_split)

    async def _ask(self, prompt: Prompt, read: Callable[[Any], T], varied: bool, can_split: bool) -> T:
        client = self._client
        if varied:
            return (await self._insist(prompt, read, varied=True, can_split=can_split))[1]
        key = digest(json.dumps([client.identity, prompt]).encode())
        kept = client.cache.get(key)
        if kept:
            self.cached += 1
            client.spend.cached += 1
            return read(json.loads(kept))
        if kept == _WAS_SPLIT and can_split:
            raise TooLong("the question was too long when it was last asked")
        try:
            reply, answer = await self._insist(prompt, read, varied=False, can_split=can_split)
        except TooLong:
            if can_split:
                client.cache.put(key, _WAS_SPLIT)  # so that a rerun goes straight to the cached parts
            raise
        client.cache.put(key, json.dumps(reply))
        return answer

    async def _insist(
        self, prompt: Prompt, read: Callable[[Any], T], *, varied: bool, can_split: bool
    ) -> tuple[Any, T]:
        endpoint = self._client.endpoint
        if endpoint is None:
            self._charge(Usage(prompt_tokens(prompt), prompt.reply_tokens))
            raise DryRun
        asked, faults = prompt, []
        for attempt in range(REPLY_ATTEMPTS):
            limit = (THINKING_TOKENS + 2 * prompt.reply_tokens) << attempt
            complete = partial(endpoint.complete, varied=varied, reply_limit=limit, charge=self._charge)
            completion = await complete(asked)
            was_cut = completion.prompt_was_cut
            if completion.prompt_may_be_cut and not was_cut:  # it was, if a longer prompt is counted as no longer
                longer = await complete(asked._replace(system=asked.system + _PADDING))
                was_cut = longer.usage.input_tokens <= completion.usage.input_tokens
            if was_cut:
                raise TooLong(f"the endpoint read only {completion.usage.input_tokens:,} tokens of a longer question")
            try:
                reply = reply_object(completion, prompt)
                return reply, read(reply)
            except (BadReply, ValidationError) as fault:
                if completion.cut_off and can_split and prompt.chars > SHORT_PROMPT_CHARS:
                    raise TooLong(str(fault)) from None
                faults.append(str(fault))
                # At temperature 0 the same prompt would only bring the same reply.
                asked = prompt._replace(system=f"{prompt.system}\n\n{_correction(fault, attempt)}")
        raise JudgeFailed(f"no usable reply in {REPLY_ATTEMPTS} attempts: {'; then '.join(dict.fromkeys(faults))}")

    def _charge(self, usage: Usage) -> None:
        cost = self._client.tariff.cost(usage)
        for account in (self, self._client.spend):
            account.add(usage.input_tokens, usage.output_tokens, cost)


def _correction(fault: Exception, attempt: int) -> str:
    # What follows a colon quotes the reply, which may echo the trace and so stays out of the instructions.
    cause = str(fault).partition(":")[0] if isinstance(fault, BadReply) else "it did not have the required form"
    return f"Attempt {attempt + 1} could not be used ({cause}). Answer briefly, completely and in the form given."
