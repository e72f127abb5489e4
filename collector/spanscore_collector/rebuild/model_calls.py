"""The calls made to models, each once however many spans recorded it."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from functools import lru_cache
from itertools import pairwise

from spanscore import conventions
from spanscore_collector.case import ModelCall
from spanscore_collector.dialects.generic import Generic
from spanscore_collector.dialects.messages import last_text
from spanscore_collector.dialects.parts import Request
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.usage import Usage
from spanscore_collector.dialects.values import as_name
from spanscore_collector.prices import Prices, provider_at
from spanscore_collector.reasoning import split_reasoning
from spanscore_collector.rebuild.duplicate_spans import without_duplicates
from spanscore_collector.rebuild.tree import chronological

_FRAMEWORKS = ("langchain", "langgraph", "strands-agents", "gcp.vertex.agent", "microsoft.agent_framework", "spring_ai")
_CLIENT_LIBRARIES = (None, "openai", "anthropic")  # which other providers' servers accept too
_MAX_COMPARED = 64


class Call:
    """What the spans of one model call say between them."""

    __slots__ = (
        "answer", "duplicates", "end", "model", "prompt", "provider", "reasoning", "reply", "requests", "said", "step",
        "usage",
    )  # fmt: skip

    def __init__(self, step: Step) -> None:
        self.step = step
        self.duplicates: tuple[Step, ...] = ()
        self.end = step.end
        self.model = step.label("model")
        if self.model == "none":  # Micrometer's word for a value that it lacks
            self.model = as_name(step.attributes.get(conventions.REQUEST_MODEL))
        self.provider = _provider(step.label("provider"))
        self.usage = step.usage()
        self.prompt, self.reply = step.exchange()
        self.requests: list[Request] = []
        self.said: str | None = None
        """What the model said last, with any reasoning that is in that text."""
        for message in self.reply:
            self.requests += message.requests
            if message.text and message.role == "assistant":
                self.said = message.text
        answer, reasoning = split_reasoning(self.said) if self.said else (None, None)
        self.answer: str | None = (answer or None) if self.requests else answer
        self.reasoning: str | None = reasoning

    @property
    def metered(self) -> bool:
        return bool(self.usage.input or self.usage.output)

    def agrees_with(self, other: "Call") -> bool:
        """Whether nothing that the two recorded tells them apart."""
        mine, theirs = self.step.response_id(), other.step.response_id()
        if mine and theirs and mine[:3] == theirs[:3]:  # else one is a framework's own id
            return mine == theirs and self._asks_the_same(other)
        if self.metered and other.metered and not _same_usage(self.usage, other.usage):
            return False
        models = sorted((model.rpartition("/")[2] for model in (self.model, other.model) if model), key=len)
        if len(models) == 2 and not models[1].startswith(models[0]):
            return False
        gists = _gist(self), _gist(other)
        same_reply = gists[0] == gists[1] or not all(gists) or self.step.cut_output or other.step.cut_output
        return same_reply and self._asks_the_same(other)

    def _asks_the_same(self, other: "Call") -> bool:
        mine, theirs = last_text(self.prompt, "user"), last_text(other.prompt, "user")
        # Instrumentors join a message's parts, and cut long ones, each in its own way.
        return not mine or not theirs or mine[:20] in theirs or theirs[:20] in mine

    def absorb(self, other: "Call") -> None:
        """Keeps the span that has the messages, and takes from the other what that one lacks."""
        best, rest = (
            (other, self) if other.reply and not self.reply and (other.prompt or not self.prompt) else (self, other)
        )
        if other.step.completes_a_sibling():
            self.end = max(self.end, other.end)
        rest.step.kind = "step"
        self.duplicates += (*other.duplicates, rest.step)[: _MAX_COMPARED - len(self.duplicates)]
        self.step = best.step
        dated = rest.model and rest.model.startswith(best.model or "")
        self.model = rest.model if dated else best.model
        self.provider = best.provider or rest.provider
        self.usage = max(best.usage, rest.usage, key=_detail)
        self.prompt = best.prompt or rest.prompt
        heard = best if best.reply else rest
        self.reply, self.requests, self.answer = heard.reply, heard.requests, heard.answer
        self.said, self.reasoning = heard.said, heard.reasoning

    def priced(self, prices: Prices, *, is_excused: bool) -> ModelCall:
        """An excused call has not failed, whatever its span says, and so its tokens are owed."""
        step, usage, provider = self.step, self.usage, self.provider
        first_chunk_ms, address, for_an_hour = None, None, None
        for span in (step, *self.duplicates):
            first_chunk_ms = first_chunk_ms or span.first_chunk_ms()
            address = address or span.label("address")
            if usage.cache_write:
                for_an_hour = for_an_hour or span.written_for_an_hour()
        if address and provider in _CLIENT_LIBRARIES:
            provider = provider_at(address) or provider
        cost = prices.cost(
            self.model, provider, usage.input, usage.output, usage.cache_read, usage.cache_write, step.start,
            cache_write_1h_tokens=for_an_hour, address=address,
        )  # fmt: skip
        return ModelCall(
            step.span.span_id, self.model, provider, usage.input, usage.output, usage.cache_read, usage.cache_write,
            cost, step.start, self.end, first_chunk_ms, step.failed() and not is_excused, step.agent, step.guarded,
        )  # fmt: skip


@lru_cache(maxsize=256)
def _provider(name: str | None) -> str | None:
    """Some producers give their own name, or add the API's to the provider's."""
    if name is None or name in _FRAMEWORKS:
        return None
    return name.lower().removesuffix(".chat").removesuffix(".responses").removesuffix(".messages")


def _detail(usage: Usage) -> tuple[int, int, int]:
    return usage.input or 0, usage.output or 0, usage.cached


def _same_usage(a: Usage, b: Usage) -> bool:
    """Equal, or equal but for cached tokens that only one of them counts. No input at all means that none was told."""
    if a.output != b.output and a.output is not None and b.output is not None:
        return False
    return not a.input or not b.input or abs(a.input - b.input) in (0, a.cached, b.cached)


def _gist(call: Call) -> Hashable:
    return tuple(request.name for request in call.requests) or (call.answer or "").strip()


class _Inside:
    """The calls directly inside a model span: their total usage, and enough of them to compare it with."""

    __slots__ = ("calls", "input", "output")

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.input = self.output = 0

    def add(self, calls: list[Call], usage: Usage) -> None:
        if len(self.calls) < _MAX_COMPARED:
            self.calls += calls
        self.input += usage.input or 0
        self.output += usage.output or 0


def find_calls(steps: list[Step]) -> list[Call]:
    """The calls in order of start. `steps` are the model spans, parents first."""
    calls: list[Call] = []
    inside: dict[Step, _Inside] = defaultdict(_Inside)
    for step in reversed(steps):
        call = Call(step)
        inner = inside.get(step)
        if inner is None or _is_own_call(call, inner):
            calls.append(call)
            found, usage = [call], call.usage
        else:
            _dissolve(call, inner)
            found, usage = inner.calls, Usage(inner.input or call.usage.input, inner.output or call.usage.output)
        if (holder := step.holder) and holder.kind == "llm":
            inside[holder].add(found, usage)
    return _joined(calls) if len(calls) > 1 else calls


def _is_own_call(outer: Call, inner: _Inside) -> bool:
    """A model span around others is a call only if it reports usage that they do not account for."""
    if not outer.metered or conventions.KIND in outer.step.attributes:
        return False
    if isinstance(outer.step, Generic) and (inner.input or inner.output):  # an application's own note of the totals
        return False
    if not inner.input and not inner.output:
        return not outer.step.failed() and all(call.step.failed() for call in inner.calls)
    if _same_usage(outer.usage, Usage(inner.input, inner.output)):
        return False
    if len(inner.calls) == 1:
        return not _is_same_call(outer, inner.calls[0])
    return not any(_same_usage(call.usage, outer.usage) and call.metered for call in inner.calls)


def _is_same_call(outer: Call, inner: Call) -> bool:
    """Two producers may count one call's tokens differently, as one estimates them or leaves out reasoning."""
    response_id = outer.step.response_id()
    return (
        (inner.metered and _same_usage(outer.usage, inner.usage))
        or (bool(outer.usage.input) and outer.usage.input == inner.usage.input)
        or (response_id is not None and response_id == inner.step.response_id())
        or (bool(outer.reply) and outer.reply == inner.reply and outer.prompt == inner.prompt)
    )


def _dissolve(outer: Call, inner: _Inside) -> None:
    """Hands what a wrapping span knows to the call that it wraps."""
    answered = [call for call in inner.calls if not call.step.failed()] or inner.calls
    if len(answered) == 1 or (outer.metered and not inner.input and not inner.output):
        answered[0].absorb(outer)
    else:
        outer.step.kind = "step"


def _joined(calls: list[Call]) -> list[Call]:
    calls.sort(key=lambda call: chronological(call.step))
    if len({(call.step.span.name, call.step.span.scope.name) for call in calls}) > 1:
        calls = _join_early_spans(_join_streams(calls))
        if any(earlier.step.end >= later.step.start for earlier, later in pairwise(calls)):
            calls = without_duplicates(calls, _signs)
            calls = without_duplicates(calls, _response_ids, lambda step: step.span.name)
    return calls


def _signs(call: Call) -> Iterator[Hashable]:
    """What a duplicate may share, surest first. One that recorded nothing shares only its time."""
    yield from _response_ids(call)
    yield call.usage.input, call.usage.output
    yield "content", _gist(call), last_text(call.prompt, "user")
    yield "time"


def _response_ids(call: Call) -> Iterator[Hashable]:
    if response_id := call.step.response_id():
        yield "id", response_id


def _join_early_spans(calls: list[Call]) -> list[Call]:
    """Joins a span that ended before its stream began with the client's own span of that stream."""
    early: deque[Call] = deque(maxlen=_MAX_COMPARED)
    joined = set()
    for call in calls:
        if call.step.ends_before_its_call() and not call.duplicates:
            early.append(call)
        elif early and (same := next(filter(call.agrees_with, early), None)):
            early.remove(same)
            joined.add(same)
            call.absorb(same)
    return [call for call in calls if call not in joined] if joined else calls


def _join_streams(calls: list[Call]) -> list[Call]:
    """Joins a span that holds only a stream's request with the later one that holds its reply."""
    kept: list[Call] = []
    begun: deque[Call] = deque(maxlen=_MAX_COMPARED)
    for call in calls:
        if call.step.completes_a_sibling():
            starts = (start for start in begun if start.prompt == call.prompt or not call.prompt)
            if start := next(starts, None):
                begun.remove(start)
                start.absorb(call)
                continue
        # A request's span has usage only from a client's own span inside it.
        elif not call.reply and (call.duplicates or not call.metered) and not call.step.failed():
            begun.append(call)
        kept.append(call)
    return kept
