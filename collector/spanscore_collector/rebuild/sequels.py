"""What shows that a trace goes on from another: in a tool loop with no span around it, each call is a trace."""

from typing import Any

from msgspec import Struct

from spanscore_collector.case import Case
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_dict, read, shallow


class Awaited(Struct, omit_defaults=True, gc=False):
    """A tool that a loop's last reply asked for."""

    name: str
    arguments: Any
    call_id: str | None
    has_run: bool = False


class Sequel(Struct, gc=False):
    """The request for a tool that a lone tool's span carries out, or whose result a lone model call is given."""

    call_id: str | None
    name: str | None = None
    arguments: Any = None
    is_run: bool = False

    def follows(self, asked: Awaited) -> bool:
        if self.is_run and asked.has_run:
            return False
        if self.call_id and asked.call_id:
            return self.call_id == asked.call_id and self.name in (None, asked.name)
        if self.name != asked.name:
            return False
        if not self.is_run:
            return bool(self.arguments == asked.arguments)
        given = as_dict(self.arguments)  # which has the function's defaults too
        return all(name in given and given[name] == value for name, value in as_dict(asked.arguments).items())


class Leg(Struct, gc=False):
    """A trace that is, or starts with, a lone model call or tool."""

    trace_id: str
    span_id: str
    service: str | None
    session_id: str | None
    question: str | None
    """None where it cannot tell."""
    start_ns: int
    end_ns: int
    awaited: list[Awaited]
    sequel: Sequel | None = None
    has_failed: bool = False


def find_leg(case: Case, steps: list[Step], service: str | None, end_ns: int, *, is_model_call: bool) -> Leg | None:
    """None unless the trace may go on from another, or be gone on from. `steps` start with the root."""
    if not (case.tools_called or case.tool_results or case.cut or case.handoffs):
        return None
    root = steps[0]
    sequel = _find_sequel(case, root, is_model_call=is_model_call)
    awaited = _find_awaited(case, steps) if is_model_call else []
    if not (sequel or awaited):
        return None
    question = case.input if is_model_call and "history" not in case.cut else None
    place = case.id, root.span.span_id, service, case.session_id
    return Leg(*place, question, root.start, end_ns, awaited, sequel, case.error is not None)


def _find_sequel(case: Case, root: Step, *, is_model_call: bool) -> Sequel | None:
    tools = case.tools_called or ()
    if not is_model_call:
        run = next((call for call in tools if call.span_id == root.span.span_id), None)
        return Sequel(run.call_id, run.name, run.arguments, is_run=True) if run else None
    if told := [call for call in tools if call.replayed]:
        return Sequel(told[-1].call_id, told[-1].name, told[-1].arguments)
    # The provider holds the request, or it was for a hand-off.
    return next((Sequel(message.call_id) for message in root.prompt()[-1:] if message.call_id), None)


def _find_awaited(case: Case, steps: list[Step]) -> list[Awaited]:
    replies = (step for step in reversed(steps) if step.kind == "llm" and not step.delegated and not step.failed())
    if (last := next(replies, None)) is None:
        return []
    awaited = [
        Awaited(request.name, shallow(read(request.arguments or {})[0]), request.call_id)
        for message in last.exchange()[1]
        for request in message.requests
    ]
    for call in case.tools_called or ():
        if (call.start_ns or 0) > last.start:
            run = Sequel(call.call_id, call.name, call.arguments, is_run=True)
            if asked := next(filter(run.follows, awaited), None):
                asked.has_run = True
    return awaited
