"""Were the expected tools called, with the expected arguments, and nothing else?

With `expected_tools=[]`, any successful call fails, in every mode. If an expected call is made at least twice more than
expected, the stage is loop. Calls and expectations are paired so that the most are met. Where order counts, time grows
with the square of the number of calls that are parallel to each other.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar, Literal, NamedTuple

from spanscore_collector.case import Case, ExpectedTool, ToolCall
from spanscore_scorer.matching.json_values import canonical, differences
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.metrics.tools.tool_calls import (
    CALLS_NOT_RECORDED,
    in_start_order,
    known_calls,
    named_by,
    shown,
    without,
)
from spanscore_scorer.metrics.tools.tool_matching import (
    ArgumentRule,
    Matching,
    first_fits,
    fit_masks,
    fits,
    in_order,
    match,
)
from spanscore_scorer.metrics.turns import whole_and_turns
from spanscore_scorer.result import STAGES, Result, Stage, not_applicable, scored
from spanscore_scorer.wording import counted, listed

_NO_EXPECTATION = not_applicable("The case has no expected tools.")
_LOOP_REPEATS = 2
"""Once more is a retry."""


class _Fault(NamedTuple):
    stage: Stage
    text: str
    call: ToolCall | None = None


class ToolCorrectness(LocalMetric):
    """Compares the calls that succeeded with the golden's `expected_tools`."""

    version: ClassVar[int] = 2

    name: str = "tool_correctness"
    mode: Literal["strict", "recall", "ordered", "exact"] = "strict"
    """Extra calls fail in strict and exact; order counts in ordered and exact."""
    arguments: ArgumentRule = "exact"
    """Where the golden gives arguments, a call must have just those, at least those ("subset"), or any."""
    ignore: tuple[str, ...] = ()
    """Patterns such as "get_*", for tools left out of both the calls made and the calls expected."""
    forbidden: tuple[str, ...] = ()
    """Patterns for tools that fail the case even if the call failed or is ignored."""

    def measure(self, case: Case) -> Result:
        return whole_and_turns(case, self._check)

    def _check(self, case: Case) -> Result:
        forbidden = self.forbidden + case.expected.forbidden_tools
        if case.expected.tools is None and not forbidden:
            return _NO_EXPECTATION
        if forbidden and (banned := [call for call in known_calls(case) if named_by(call.name, forbidden)]):
            faults = [_Fault("tool_choice", f"called the forbidden tool {shown(call)}", call) for call in banned]
            return self._verdict(case, 0.0, faults, [])
        if case.tools_called is None:
            return CALLS_NOT_RECORDED
        if case.expected.tools is None:
            return scored(1, passed=True, reason="No forbidden tool was called.", span_ids=_spans(case.tools_called))

        expected = without(case.expected.tools, self.ignore)
        attempts = without(case.tools_called, self.ignore)
        calls = [call for call in attempts if not call.error]
        if self.mode in ("ordered", "exact"):
            calls = list(in_start_order(calls))
        rule = self.arguments
        if len(expected) == len(attempts) == len(calls) and all(map(fits, expected, calls, [rule] * len(calls))):
            return scored(1, passed=True, reason=_all_made(len(expected)), span_ids=_spans(calls))
        return self._compare(case, expected, calls, [call for call in attempts if call.error])

    def _compare(
        self, case: Case, expected: Sequence[ExpectedTool], calls: list[ToolCall], failed: list[ToolCall]
    ) -> Result:
        matching = match(expected, calls, self.arguments)
        extras_fail = self.mode in ("strict", "exact") or not expected
        faults = list(self._faults(matching, calls, failed, extras_fail))
        possible = met = matching.met + len(matching.unverified)
        if self.mode in ("ordered", "exact"):
            ordered, early = in_order(expected, calls, self.arguments)
            if ordered < possible:
                met = ordered
                order = listed([tool.name for tool in expected])
                faults.append(_Fault("tool_choice", f"the calls are not in the expected order ({order})", early))
        total = max(len(expected), len(calls) if extras_fail else 0)

        def score_of(count: int) -> float:
            share = count / total if total else 1.0
            return float(share == 1) if self.mode == "exact" else share

        score = score_of(max(0, met - len(matching.unverified)))
        if score < self.threshold <= score_of(met):
            names = listed([call.name for call in matching.unverified])
            return not_applicable(f"The arguments of {names} were cut or not recorded.", evidence_missing=True)
        strays = [
            call for call, mask in zip(failed, fit_masks(expected, failed, self.arguments), strict=True) if not mask
        ]
        return self._verdict(case, score, faults, strays, matching)

    def _faults(
        self, matching: Matching, calls: list[ToolCall], failed: list[ToolCall], extras_fail: bool
    ) -> Iterator[_Fault]:
        if extras_fail:
            yield from _extras(matching.extra, calls)
        for tool, call in matching.wrong_arguments:
            yield self._wrong_arguments(tool, call)
        first_tries = {call.name: call for call in reversed(failed)}
        right_tries = first_fits(matching.missing, failed, self.arguments)
        for index, tool in enumerate(matching.missing):
            if right := right_tries.get(index):
                yield _Fault("tool_execution", f"the expected call of {shown(tool)} failed", right)
            elif tool.name in first_tries:
                yield self._wrong_arguments(tool, first_tries[tool.name])
            else:
                yield _Fault("tool_choice", f"missing call of {shown(tool)}")

    def _wrong_arguments(self, tool: ExpectedTool, call: ToolCall) -> _Fault:
        found = list(differences(tool.arguments, call.arguments, extra_keys=self.arguments == "subset"))
        return _Fault("tool_arguments", f"wrong arguments for {call.name} ({listed(found)})", call)

    def _verdict(
        self, case: Case, score: float, faults: list[_Fault], strays: list[ToolCall], matching: Matching | None = None
    ) -> Result:
        faults.sort(key=lambda fault: STAGES.index(fault.stage))
        details = {
            "faults": [fault.text for fault in faults],
            "unexpected": [call.name for call in matching.extra] if matching else [],
            "failed_attempts": [call.name for call in strays],
        }
        note = f" Unexpected attempts that failed: {listed([shown(call) for call in strays])}." if strays else ""
        if not faults:
            reason = _all_made(matching.met if matching else 0) + note
            return scored(score, passed=True, reason=reason, span_ids=_spans(case.tools_called or ()), details=details)
        text = listed(details["faults"], "; ")
        # A call that was never made has no span: the reply given in its place is to blame.
        reply = case.answer_span_id
        turns = [fault.call.turn for fault in faults if fault.call and fault.call.turn]
        return scored(
            score,
            passed=score >= self.threshold,
            reason=f"{text[0].upper()}{text[1:]}.{note}",
            span_ids=[fault.call.span_id if fault.call else reply for fault in faults],
            stage=faults[0].stage,
            turn=min(turns, default=None),
            details=details,
        )


def _extras(extra: Sequence[ToolCall], calls: Sequence[ToolCall]) -> Iterator[_Fault]:
    """An expected call that is made again and again was the right choice, and the fault is the loop."""
    repeated: set[Hashable] = set()
    if len(extra) >= _LOOP_REPEATS:
        made, surplus = Counter(map(_request, calls)), Counter(map(_request, extra))
        repeated = {request for request, count in surplus.items() if made[request] > count >= _LOOP_REPEATS}
    for call in extra:
        if repeated and _request(call) in repeated:
            yield _Fault("loop", f"repeated call of {shown(call)}", call)
        else:
            yield _Fault("tool_choice", f"unexpected call of {shown(call)}", call)


def _request(call: ToolCall) -> Hashable:
    return call.name, canonical(call.arguments)


def _all_made(count: int) -> str:
    return f"Made the {counted(count, 'expected call')}." if count else "No call was expected, and none took effect."


def _spans(calls: Sequence[ToolCall]) -> list[str | None]:
    return [call.span_id for call in calls]
