"""What shows that a trace goes on from another: with no span around a request, each of its calls is a trace.

The two must have the same service and session. A lone tool, or a model call that brings a tool's result, joins within
an hour the trace with the same question whose last reply asked for that tool: by the call's id, or else its name and
arguments. Any other model call joins, within ten minutes, a lone retrieval whose documents it quotes.

A call stays apart if its content is in log records, or if part of it is stored before the call that it follows or
before its own root. So do a second retrieval, and one inside an untraced tool. The last call then still has the
question, the evidence and the answer, but only its own cost.
"""

import re
from typing import Any

from msgspec import Struct

from spanscore_collector.case import Case
from spanscore_collector.dialects.fields import Kind
from spanscore_collector.dialects.parts import Request
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_dict, read, shallow

SEARCH = "(search)"
"""The name under which a lone retrieval awaits the model that is given what it found."""

_UNESCAPED = re.compile(r"[^\n\r\t\"'\\]{20,80}")  # which reads the same in a template, in JSON and in a repr
_EXCERPTS = 8


class Awaited(Struct, omit_defaults=True, gc=False):
    """A tool that a loop's last reply asked for, or a `SEARCH` whose arguments are excerpts of its documents."""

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
    """A trace that is, or starts with, a lone model call, tool or retrieval."""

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
    shown: tuple[str, ...] = ()
    """The texts that a model call was given in this turn, if it follows no tool."""


def find_leg(case: Case, steps: list[Step], outermost: Kind, service: str | None, end_ns: int) -> Leg | None:
    """None unless the trace may go on from another, or be gone on from. `steps` start with the root."""
    if outermost not in ("llm", "tool", "retriever"):
        return None
    root = steps[0]
    leg = Leg(case.id, root.span.span_id, service, case.session_id, case.input, root.start, end_ns, [])
    leg.has_failed = case.error is not None
    if outermost == "tool":
        run = next((call for call in case.tools_called or () if call.span_id == leg.span_id), None)
        leg.question = None
        leg.sequel = Sequel(run.call_id, run.name, run.arguments, is_run=True) if run else None
    elif case.tools_called or case.handoffs:
        leg.awaited = _find_awaited(case, steps)
    elif outermost == "retriever" and not case.model_calls:
        found = (_UNESCAPED.search(text) for text in (case.retrieval_context or ())[:_EXCERPTS])
        if excerpts := [match[0].strip() for match in found if match]:
            leg.awaited = [Awaited(SEARCH, excerpts, None)]
    if outermost == "llm":
        _read_request(leg, case, root)
    return leg if leg.sequel or leg.awaited or leg.shown else None


def _read_request(leg: Leg, case: Case, root: Step) -> None:
    """A user's message right after the tools' results, such as "Now answer", goes on with the turn."""
    messages = root.prompt() if case.tools_called or case.tool_results or case.history or case.handoffs else []
    replied = len(messages) - 1
    while replied >= 0 and messages[replied].role != "assistant":
        replied -= 1
    results = [message for message in messages[replied + 1 :] if message.role == "tool"]
    if not results:
        leg.shown = (case.input or "", *[passage.text for passage in case.prompts + case.instructions])
        return
    leg.sequel = Sequel(results[-1].call_id)  # enough where the provider holds the request
    for request in messages[replied].requests if replied >= 0 else ():
        if results[-1].call_id in (None, request.call_id) or request.call_id is None:
            leg.sequel = Sequel(request.call_id, request.name, _arguments(request))
    turn = [at for at, message in enumerate(messages) if message.role == "user"]
    asked = [at for at in turn if at == 0 or messages[at - 1].role != "tool"]
    if "history" in case.cut:
        leg.question = None
    elif asked and asked[-1] != turn[-1]:
        leg.question = messages[asked[-1]].text


def _arguments(request: Request) -> Any:
    return shallow(read(request.arguments or {})[0])


def _find_awaited(case: Case, steps: list[Step]) -> list[Awaited]:
    replies = (step for step in reversed(steps) if step.kind == "llm" and not step.delegated and not step.failed())
    if (last := next(replies, None)) is None:
        return []
    awaited = [
        Awaited(request.name, _arguments(request), request.call_id)
        for message in last.exchange()[1]
        for request in message.requests
    ]
    for call in case.tools_called or ():
        if (call.start_ns or 0) > last.start:
            run = Sequel(call.call_id, call.name, call.arguments, is_run=True)
            if asked := next(filter(run.follows, awaited), None):
                asked.has_run = True
    return awaited
