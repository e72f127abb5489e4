"""Consistent probability sampling, as OpenTelemetry specifies it: keep a trace when its randomness R >= threshold T.

The root decides, and the rate is written to the trace state (ot=th:c for 25%). A caller's "sampled" is followed, and so
is "not sampled" from a service whose own sample_rate left the trace out. Any other "not sampled" is decided afresh.
With OTEL_TRACES_SAMPLER set, a parentbased_ sampler follows every caller, and the others none. Sampling by session
hashes the session's id, so all processes agree.
"""

import hashlib
import os
import random
import re
from collections.abc import Sequence
from typing import Literal

from opentelemetry.context import Context, get_current
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
from opentelemetry.trace import Link, SpanContext, SpanKind, TraceFlags, TraceState, get_current_span
from opentelemetry.util.types import Attributes

from spanscore import ambient, conventions

_RANGE = 1 << 56
_THRESHOLD = re.compile(r"(?:^|;)th:([0-9a-f]{1,14})(?=;|$)")
_RANDOMNESS = re.compile(r"(?:^|;)rv:([0-9a-f]{14})(?=;|$)")
DEFERRED = "spanscore"
"""In the trace state of a trace that is recorded, to be kept or dropped once its session is known."""
_DEFER = SamplingResult(Decision.RECORD_AND_SAMPLE, None, TraceState([(DEFERRED, "deferred")]))
_LEFT_OUT = "left-out"
"""Under the same key. It tells the next service that the user's rate left the trace out, and not a load balancer."""
_DROP = SamplingResult(Decision.DROP, None, TraceState([(DEFERRED, _LEFT_OUT)]))

# Not the global generator: an application that seeds that one would repeat its trace ids on every run.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


class UnseededIds(IdGenerator):
    def generate_span_id(self) -> int:
        return _random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return _random.getrandbits(128) or 1

    def is_trace_id_random(self) -> bool:
        return True


class ConsistentSampler(Sampler):
    """Decides at a trace's root; every other span follows its parent."""

    def __init__(
        self, rate: float, *, by_session: bool = False, follows: Literal["all", "deliberate", "none"] = "deliberate"
    ) -> None:
        self._follows = follows
        self.threshold = _RANGE - round(rate * _RANGE)
        self.by_session = by_session and 0 < self.threshold < _RANGE
        self._keep = _keeping(_entry(self.threshold))
        self._keep_recorded = _keeping(_entry(0))
        self._last_inherited = self._keep

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: SpanKind | None = None,
        attributes: Attributes = None,
        links: Sequence[Link] | None = None,
        trace_state: TraceState | None = None,
    ) -> SamplingResult:
        context = get_current() if parent_context is None else parent_context
        result = self.decide(context, get_current_span(context).get_span_context(), trace_id)
        # Earlier releases of the SDK give a span only the attributes that its sampler hands back.
        return SamplingResult(result.decision, attributes, result.trace_state) if attributes else result

    def decide(self, context: Context, parent: SpanContext, trace_id: int) -> SamplingResult:
        if parent.is_valid and (not parent.is_remote or ambient.SAME_DECISION in context or self._is_followed(parent)):
            if not (parent.trace_flags & TraceFlags.SAMPLED or ambient.RECORDING in context):
                return SamplingResult(Decision.DROP, None, parent.trace_state)
            result = self._last_inherited  # nearly always the same, and building one is a tenth of a span's cost
            if result.trace_state is not parent.trace_state:
                result = self._last_inherited = SamplingResult(Decision.RECORD_AND_SAMPLE, None, parent.trace_state)
            return result
        if ambient.RECORDING in context:
            return self._keep_recorded
        if not self.by_session:
            if parent.is_valid:
                return self._overrule(parent)
            return self._keep if trace_id % _RANGE >= self.threshold else _DROP
        if not (session := ambient.attributes_in(context).get(conventions.CONVERSATION_ID)):
            return _DEFER
        randomness = _randomness_of(session)
        return _keeping(_entry(self.threshold, randomness)) if randomness >= self.threshold else _DROP

    def get_description(self) -> str:
        return f"ConsistentSampler{{{1 - self.threshold / _RANGE:g}}}"

    def thin(self, span: SpanContext, session_id: str | None, *, all_kept_so_far: bool) -> TraceState | None:
        """A second stage, after another sampler or a deferral: the span's new trace state, or None to leave it out."""
        entry = span.trace_state.get("ot", "")
        given, earlier = _RANDOMNESS.search(entry), _THRESHOLD.search(entry)
        session = None if given or earlier or not session_id else _randomness_of(session_id)
        randomness = int(given[1], 16) if given else span.trace_id % _RANGE if session is None else session
        if randomness < self.threshold:
            return None
        if not earlier and not all_kept_so_far:
            return span.trace_state  # an unknown probability stays unknown
        threshold = max(self.threshold, int(earlier[1].ljust(14, "0"), 16) if earlier else 0)
        others = [part for part in entry.split(";") if part and not part.startswith("th:")]
        return _with_entry(span.trace_state, ";".join([_entry(threshold, session), *others]))

    def _is_followed(self, caller: SpanContext) -> bool:
        if self._follows == "deliberate":
            return caller.trace_flags.sampled or caller.trace_state.get(DEFERRED) == _LEFT_OUT
        return self._follows == "all"

    def _overrule(self, caller: SpanContext) -> SamplingResult:
        """Decides afresh, keeping all of the caller's trace state but its threshold."""
        entry = _THRESHOLD.sub("", caller.trace_state.get("ot", "")).lstrip(";")
        given = _RANDOMNESS.search(entry)
        if (int(given[1], 16) if given else caller.trace_id % _RANGE) < self.threshold:
            return _DROP
        state = _with_entry(caller.trace_state, f"{_entry(self.threshold)};{entry}".rstrip(";"))
        return SamplingResult(Decision.RECORD_AND_SAMPLE, None, state)


def _with_entry(state: TraceState, entry: str) -> TraceState:
    """With OpenTelemetry's entry first, and without ours, which a decision to keep has outdated."""
    return TraceState([("ot", entry), *(pair for pair in state.items() if pair[0] not in ("ot", DEFERRED))][:32])


def _randomness_of(session: str) -> int:
    return int.from_bytes(hashlib.sha256(session.encode(errors="replace")).digest()[:7])


def _entry(threshold: int, randomness: int | None = None) -> str:
    digits = f"{threshold:014x}".rstrip("0") or "0"
    return f"th:{digits}" if randomness is None else f"th:{digits};rv:{randomness:014x}"


def _keeping(entry: str) -> SamplingResult:
    return SamplingResult(Decision.RECORD_AND_SAMPLE, None, TraceState([("ot", entry)]))
