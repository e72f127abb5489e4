"""Do the arguments of each call fit the schema that the model was given for that tool?"""

from typing import ClassVar

from spanscore_collector.case import Case, ToolCall
from spanscore_scorer.matching.json_schemas import MaskedValue, UnusableSchema, violations
from spanscore_scorer.matching.json_values import structured
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.metrics.tools.tool_calls import CALLS_NOT_RECORDED, arguments_known
from spanscore_scorer.result import Result, not_applicable, scored
from spanscore_scorer.wording import counted, listed


class ToolArguments(LocalMetric):
    """The share of calls, failed ones included, whose arguments are valid. Needs no golden."""

    version: ClassVar[int] = 2

    name: str = "tool_arguments"

    def measure(self, case: Case) -> Result:
        if case.tools_called is None:
            return CALLS_NOT_RECORDED
        if not case.tools_called:
            return not_applicable("No tool was called.")
        shared = {tool.name: tool.parameters for tool in case.tool_definitions}
        by_turn = [shared | {tool.name: tool.parameters for tool in turn.tool_definitions} for turn in case.turns]
        valid: list[ToolCall] = []
        invalid: list[tuple[ToolCall, str]] = []
        gaps: list[str] = []
        for call in case.tools_called:
            schemas = by_turn[call.turn - 1] if by_turn and call.turn else shared
            if (schema := schemas.get(call.name)) is None:
                # A call that no model reply asked for is the application's own, and has no schema to meet.
                if schemas and call.name not in schemas and call.batch is not None:
                    invalid.append((call, "the model was offered no such tool"))
            elif not arguments_known(call):
                gaps.append(f"The arguments of {call.name} were cut or not recorded.")
            else:
                try:
                    if found := violations(schema, structured(call.arguments)):
                        invalid.append((call, listed(found)))
                    else:
                        valid.append(call)
                except UnusableSchema as error:
                    gaps.append(f"The schema of {call.name} cannot be used: {error}.")
                except MaskedValue as error:
                    gaps.append(f"In the arguments of {call.name}, {error}.")
        return self._verdict(valid, invalid, gaps)

    def _verdict(self, valid: list[ToolCall], invalid: list[tuple[ToolCall, str]], gaps: list[str]) -> Result:
        total = len(valid) + len(invalid) + len(gaps)
        if not total:
            return not_applicable("No schema was recorded for the tools that were called.", evidence_missing=True)
        score = len(valid) / total
        if score < self.threshold <= (len(valid) + len(gaps)) / total:
            return not_applicable(gaps[0], evidence_missing=True)
        if not invalid:
            reason = f"The arguments of {counted(len(valid), 'call')} fit the schema."
            return scored(score, passed=True, reason=reason, span_ids=[call.span_id for call in valid])
        return scored(
            score,
            passed=score >= self.threshold,
            reason=listed([f"{call.name}: {problem}" for call, problem in invalid], "; "),
            span_ids=[call.span_id for call, _ in invalid],
            stage="tool_arguments",
            turn=invalid[0][0].turn,
        )
