"""Limits on time, tokens and money. Within its limit a case scores 1, and beyond it the limit over the amount."""

from collections.abc import Callable
from itertools import accumulate

from pydantic import Field

from spanscore_collector.case import Case, ModelCall
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.metrics.turns import each_turn
from spanscore_scorer.result import Result, Stage, not_applicable, scored

_TIMED_STAGES: tuple[Stage, ...] = ("retrieval", "tool_execution", "generation")


class LatencyBudget(LocalMetric):
    """Applies to each turn of a conversation. A failure blames the longest retrieval, tool call or model call."""

    name: str = "latency_budget"
    max_ms: float = Field(gt=0)

    def measure(self, case: Case) -> Result:
        return each_turn(case, self._check)

    def _check(self, case: Case) -> Result:
        if case.duration_ms is None or (not case.finished and case.duration_ms <= self.max_ms):
            return not_applicable("The duration of the whole trace was not recorded.", evidence_missing=True)
        score = _share_within(case.duration_ms, self.max_ms)
        reason = f"Took {case.duration_ms:,.0f} ms; the budget is {self.max_ms:,.0f} ms."
        stage, slowest = _slowest_part(case) if score < self.threshold else (None, None)
        spans = [slowest, case.root_span_id]
        return scored(score, passed=score >= self.threshold, reason=reason, span_ids=spans, stage=stage)


class TokenBudget(LocalMetric):
    """Input and output tokens together, over the whole case or conversation."""

    name: str = "token_budget"
    max_tokens: int = Field(gt=0)

    def measure(self, case: Case) -> Result:
        complete = all(None not in (call.input_tokens, call.output_tokens) or call.error for call in case.model_calls)
        gap = None if complete else "A model call has no token counts."
        return _spending(case, _tokens, self.max_tokens, self.threshold, "{:,.0f} tokens", gap)


class CostBudget(LocalMetric):
    """The cost of the application's model calls, over the whole case or conversation."""

    name: str = "cost_budget"
    max_usd: float = Field(gt=0)

    def measure(self, case: Case) -> Result:
        gap = "A model call has no token counts, or its model no price." if case.cost is None else None
        return _spending(case, lambda call: call.cost or 0.0, self.max_usd, self.threshold, "${:.4g}", gap)


def _tokens(call: ModelCall) -> float:
    return (call.input_tokens or 0) + (call.output_tokens or 0)


def _share_within(amount: float, limit: float) -> float:
    # Sums of prices carry rounding errors, which must not break a budget that was met exactly.
    return 1.0 if amount <= limit * (1 + 1e-12) else limit / amount


def _spending(
    case: Case, amount_of: Callable[[ModelCall], float], limit: float, threshold: float, unit: str, gap: str | None
) -> Result:
    """An incomplete total can break a budget, but cannot meet one."""
    total = sum(map(amount_of, case.model_calls))
    score = _share_within(total, limit)
    if not case.model_calls:
        gap = "No model call was recorded."
    elif not case.finished:
        gap = gap or "The trace is incomplete."
    if gap and score >= threshold:
        return not_applicable(gap, evidence_missing=True)
    running = accumulate(sum(map(amount_of, turn.model_calls)) for turn in case.turns)
    return scored(
        score,
        passed=score >= threshold,
        reason=f"Used {'at least ' if gap else ''}{unit.format(total)}; the budget is {unit.format(limit)}.",
        span_ids=[call.span_id for call in sorted(case.model_calls, key=amount_of, reverse=True)],
        stage="generation",
        turn=next((turn for turn, so_far in enumerate(running, 1) if _share_within(so_far, limit) < 1), None),
    )


def _slowest_part(case: Case) -> tuple[Stage | None, str | None]:
    timed: list[tuple[int, Stage, str | None]] = []
    for parts, stage in zip((case.retrievals, case.tools_called, case.model_calls), _TIMED_STAGES, strict=True):
        for part in parts or ():
            if part.start_ns is not None and part.end_ns is not None:
                timed.append((part.end_ns - part.start_ns, stage, part.span_id))
    return max(timed, key=lambda part: part[0])[1:] if timed else (None, None)
