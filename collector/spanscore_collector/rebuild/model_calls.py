"""The calls made to models, each once however many spans recorded it."""

from collections.abc import Hashable, Iterator

from spanscore import conventions
from spanscore_collector.case import ModelCall
from spanscore_collector.dialects.messages import Message, Request, last_text
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.usage import Usage
from spanscore_collector.prices import Prices
from spanscore_collector.rebuild.tree import chronological
from spanscore_collector.rebuild.twins import without_twins

_FRAMEWORKS = ("langchain", "langgraph", "strands-agents", "gcp.vertex.agent", "microsoft.agent_framework")
_MAX_OPEN_STREAMS = 64


class Call:
    """What the spans of one model call say between them."""

    __slots__ = ("end", "model", "prompt", "provider", "reply", "step", "twins", "usage")

    def __init__(self, step: Step) -> None:
        self.step = step
        self.twins: tuple[Step, ...] = ()
        self.end = step.end
        self.model = step.label("model")
        self.provider = step.label("provider")
        self.usage = step.usage()
        self.prompt = step.prompt()
        self.reply = step.reply()

    @property
    def answer(self) -> str | None:
        """What the model said last, unless a tool's result follows it."""
        return (self.reply[-1].text or last_text(self.reply, "assistant")) if self.reply else None

    @property
    def requests(self) -> list[Request]:
        return [request for message in self.reply for request in message.requests]

    @property
    def metered(self) -> bool:
        return bool(self.usage.input or self.usage.output)

    def agrees_with(self, other: "Call") -> bool:
        ids = self.step.response_id(), other.step.response_id()
        if self.metered and other.metered and not _same_usage(self.usage, other.usage):
            return False
        if ids[0] and ids[0] == ids[1]:
            return True
        if ids[0] and ids[1] and ids[0][:4] == ids[1][:4]:  # else one is a framework's own id
            return False
        models = sorted((model.rpartition("/")[2] for model in (self.model, other.model) if model), key=len)
        if len(models) == 2 and not models[1].startswith(models[0]):
            return False
        pairs = (
            (_gist(self.reply), _gist(other.reply)),
            (last_text(self.prompt, "user"), last_text(other.prompt, "user")),
        )
        return self.step.cut_input or other.step.cut_input or all(a == b or not a or not b for a, b in pairs)

    def absorb(self, other: "Call") -> None:
        """Keeps the span that has the messages, and takes from the other what that one lacks."""
        best, rest = (other, self) if other.reply and not self.reply and not self.prompt else (self, other)
        self.twins = (*self.twins, *other.twins, rest.step)
        rest.step.kind = "step"
        self.step = best.step
        self.end = max(self.end, other.end) if not self.reply else self.end
        self.model = (
            max(best.model or "", rest.model or "", key=len)
            if _is_dated(rest.model, best.model)
            else best.model or rest.model
        )
        self.provider = best.provider if best.provider not in (None, *_FRAMEWORKS) else rest.provider
        self.usage = max(best.usage, rest.usage, key=_detail)
        self.prompt = best.prompt or rest.prompt
        self.reply = best.reply or rest.reply

    def priced(self, prices: Prices) -> ModelCall:
        step, usage = self.step, self.usage
        provider = None if self.provider is None or self.provider in _FRAMEWORKS else self.provider.lower()
        cost = prices.cost(
            self.model, provider, usage.input, usage.output, usage.cache_read, usage.cache_write, step.start
        )
        first_chunk_ms = step.first_chunk_ms()
        for twin in self.twins:
            first_chunk_ms = first_chunk_ms or twin.first_chunk_ms()
        return ModelCall(
            step.span.span_id, self.model, provider, usage.input, usage.output, usage.cache_read, usage.cache_write,
            cost, step.start, self.end, first_chunk_ms, step.failed(),
        )  # fmt: skip


def _is_dated(model: str | None, base: str | None) -> bool:
    return bool(model and base and model.startswith(base))


def _detail(usage: Usage) -> tuple[int, int, int]:
    return usage.input or 0, usage.output or 0, (usage.cache_read or 0) + (usage.cache_write or 0)


def _same_usage(a: Usage, b: Usage) -> bool:
    """Equal, or equal but for cached tokens that only one of them counts."""
    if a.output != b.output and a.output is not None and b.output is not None:
        return False
    return a.input is None or b.input is None or abs(a.input - b.input) in (0, _detail(a)[2], _detail(b)[2])


def _gist(reply: list[Message]) -> Hashable:
    names = tuple(request.name for message in reply for request in message.requests)
    return names or (last_text(reply, "assistant") or "").strip()


def find_calls(steps: list[Step]) -> list[Call]:
    """The calls in order of start. `steps` are the model spans, parents first; those that repeat a call become steps."""
    calls: list[Call] = []
    inside: dict[Step | None, list[Call]] = {}
    for step in reversed(steps):
        call = Call(step)
        below = inside.pop(step, None)
        found = _without_wrapper(call, below) if below else [call]
        holder = step.holder
        if holder is not None and holder.kind == "llm":
            _extend(inside, holder, found)
        else:
            calls += found
    if len(calls) > 1:
        calls = _joined(calls)
    return calls


def _extend(inside: dict[Step | None, list[Call]], holder: Step, found: list[Call]) -> None:
    """Adds the shorter list to the longer, which keeps a deep chain of model spans linear."""
    known = inside.get(holder)
    if known is None or len(known) < len(found):
        inside[holder], known, found = found, found, known or []
    known += found


def _joined(calls: list[Call]) -> list[Call]:
    calls.sort(key=lambda call: chronological(call.step))
    first = calls[0].step.span
    if any(call.step.span.name != first.name or call.step.span.scope.name != first.scope.name for call in calls):
        calls = _join_streams(calls)
        if any(a.end >= b.step.start for a, b in zip(calls, calls[1:], strict=False)):
            calls = without_twins(calls, _signs)
            calls = without_twins(calls, _response_ids, lambda step: step.span.name)
    return calls


def _signs(call: Call) -> Iterator[Hashable]:
    yield from _response_ids(call)
    if call.metered:
        yield call.usage.input, call.usage.output
    if gist := _gist(call.reply):
        yield "reply", gist, last_text(call.prompt, "user")
    if call.step.failed():
        yield "failed"


def _response_ids(call: Call) -> Iterator[Hashable]:
    if response_id := call.step.response_id():
        yield response_id


def _without_wrapper(outer: Call, inner: list[Call]) -> list[Call]:
    """Decides whether a model span around other model spans is a call of its own, and returns all the calls."""
    if outer.metered and conventions.KIND not in outer.step.attributes:
        if len(inner) > _MAX_OPEN_STREAMS * 16 and inner[-1].step.holder is not outer.step:
            return _with(inner, outer)
        same = [call for call in inner if call.metered and _same_usage(call.usage, outer.usage)]
        total = sum(call.usage.input or 0 for call in inner), sum(call.usage.output or 0 for call in inner)
        if not same and total != (0, 0) and total != _detail(outer.usage)[:2]:
            return _with(inner, outer)
    if len(inner) > 1:
        inner = _joined(inner) if len(inner) <= _MAX_OPEN_STREAMS else inner
        answered = [call for call in inner if not call.step.failed()]
    else:
        answered = inner
    if len(answered) == 1:
        answered[0].absorb(outer)
    else:
        outer.step.kind = "step"
    return inner


def _with(calls: list[Call], call: Call) -> list[Call]:
    calls.append(call)
    return calls


def _join_streams(calls: list[Call]) -> list[Call]:
    """Joins a span that holds only a stream's request with the later one that holds its reply."""
    kept: list[Call] = []
    begun: list[Call] = []
    for call in calls:
        if call.step.completes_a_sibling():
            starts = (start for start in begun[-_MAX_OPEN_STREAMS:] if start.prompt == call.prompt or not call.prompt)
            if start := next(starts, None):
                begun.remove(start)
                start.absorb(call)
                continue
        elif not call.reply and not call.metered and not call.step.failed():
            begun.append(call)
        kept.append(call)
    return kept
