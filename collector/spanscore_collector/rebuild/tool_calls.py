"""The tools that were called: from their spans, from the models' messages, or from both joined."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

from msgspec import json

from spanscore import conventions
from spanscore_collector.case import ToolCall, ToolDefinition
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.tools import failure_message, read_result, split_arguments
from spanscore_collector.dialects.values import has_cut_mark, parse, shallow
from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.requests import Asked, Ledger
from spanscore_collector.rebuild.tree import chronological
from spanscore_collector.rebuild.twins import without_twins

_OUTPUT_TOOL = "final_result"  # how Pydantic AI asks for structured output; nothing runs


class Run:
    """What the spans of one execution of a tool say between them."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.name = step.tool_name()
        self.call_id = step.label("call_id")
        given = parse(step.input())
        self.positional, named = split_arguments(shallow(given))
        self.named = None if given is None else named
        self.result, self.failed = read_result(step.output())
        self.failed = self.failed or step.failed()
        self.failure = step.failure() if step.failed() else None
        self.asked: Asked | None = None
        self.aliases = {self.name}

    def agrees_with(self, other: "Run") -> bool:
        if self.call_id and other.call_id:
            return self.call_id == other.call_id
        if not self.named or not other.named:
            return True
        return all(other.named.get(name, value) == value for name, value in self.named.items())

    def absorb(self, other: "Run") -> None:
        other.step.kind = "step"
        self.aliases |= other.aliases
        self.call_id = self.call_id or other.call_id
        if not self.named and other.named is not None:
            self.positional, self.named = other.positional, other.named
        if self.result is None:
            self.result = other.result
        self.failed = self.failed or other.failed
        self.failure = self.failure or other.failure

    def arguments(self, definitions: dict[str, ToolDefinition]) -> Any:
        """By name. Where the span has bare values or is a wrapper's, the request or the tool's definition helps."""
        if (
            self.asked
            and (self.positional or not self.named or self.step.cut_input or self.asked.name != self.name)
            and self.asked.arguments is not None
        ):
            return self.asked.arguments
        if not self.positional:
            return self.named
        definition = definitions.get(self.name)
        names = ((definition and definition.parameters) or {}).get("properties")
        if isinstance(names, dict) and len(names) >= len(self.positional):
            return dict(zip(names, self.positional, strict=False)) | (self.named or {})
        if self.named:
            return {"args": self.positional, **self.named}
        return self.positional[0] if len(self.positional) == 1 else self.positional

    def as_call(self, definitions: dict[str, ToolDefinition], written: set[str | None]) -> ToolCall:
        step, asked = self.step, self.asked
        result, failed = self.result, self.failed
        if asked:
            told, told_failed = asked.outcome()
            failed = failed or (told_failed and (result is None or bool(asked.answer and asked.answer.failed)))
            result = told if result is None else result
        arguments = self.arguments(definitions)
        arguments_cut = asked.cut if asked and arguments is asked.arguments else step.cut_input
        explained = self.failure if self.failure and not self.failure.isupper() else None  # not a code like TOOL_ERROR
        return ToolCall(
            asked.name if asked else self.name,
            arguments,
            shallow(result),
            failed,
            (explained or failure_message(result) or self.failure) if failed else None,
            step.span.span_id,
            self.call_id or (asked.call_id if asked else None),
            step.start,
            step.end,
            asked.batch if asked else None,
            cut=arguments_cut or step.cut_output or (isinstance(result, str) and has_cut_mark(result)),
            arguments_cut=arguments_cut,
            generated=isinstance(result, str) and result.strip() in written,
        )


def find_tool_calls(steps: list[Step], calls: list[Call], definitions: dict[str, ToolDefinition]) -> list[ToolCall]:
    """In the order in which they were asked for or, failing that, began. `steps` are the tool spans, parents first."""
    ledger = Ledger()
    cut_results = set()
    for batch, call in enumerate(calls):
        ledger.answer(call.prompt)
        if requests := call.requests:
            ledger.ask(requests, batch, cut=call.step.cut_output)
            ledger.answer(call.reply)  # a tool that the provider ran itself
        if call.step.cut_input:
            cut_results.add(batch - 1)
    runs = _find_runs(steps, calls)
    unseen = _match(runs, ledger.asked, calls)

    place = {id(asked): (calls[asked.batch].step.start, index) for index, asked in enumerate(ledger.asked)}
    written = {(call.answer or "").strip() or None for call in calls if call.step.delegated}
    placed = [
        (place[id(run.asked)] if run.asked else (run.step.start, -1), run.as_call(definitions, written)) for run in runs
    ]
    for asked in unseen:
        # Where tools have spans, a request with neither a span nor a result was not carried out.
        if asked.answer or not (runs or asked.name == _OUTPUT_TOOL):
            made = asked.as_call(calls[asked.batch].step.span.span_id, result_cut=asked.batch in cut_results)
            placed.append((place[id(asked)], made))
    placed.sort(key=lambda entry: entry[0])
    return [made for _, made in placed]


def _find_runs(steps: list[Step], calls: list[Call]) -> list[Run]:
    inner_work: dict[Step | None, int] = {}
    for step in (*steps, *(call.step for call in calls)):
        inner_work[step.holder] = inner_work.get(step.holder, 0) + 1
    runs: list[Run] = []
    run_of: dict[Step | None, Run] = {}
    for step in steps:
        run = run_of[step] = Run(step)
        outer = run_of.get(step.holder)
        if outer and _is_same_run(outer, run, alone=inner_work[step.holder] == 1):
            outer.absorb(run)
            run_of[step] = outer
        else:
            runs.append(run)
    runs.sort(key=lambda run: chronological(run.step))
    return without_twins(runs, lambda run: [(run.name, _fingerprint(run.named)), run.name])


def _is_same_run(outer: Run, inner: Run, *, alone: bool) -> bool:
    if inner.name in outer.aliases or (inner.call_id and inner.call_id == outer.call_id):
        return outer.agrees_with(inner)
    # A decorated function that only passes the call on to an instrumented client, whatever the two are named.
    return alone and conventions.KIND in outer.step.attributes and conventions.KIND not in inner.step.attributes


def _fingerprint(arguments: Any) -> bytes:
    return json.encode(arguments, order="sorted")


def _match(runs: list[Run], requests: list[Asked], calls: list[Call]) -> list[Asked]:
    """Gives each run the request that it carried out, by the surest sign first. Returns the requests left over."""
    signs: list[tuple[Callable[[Run], Hashable], Callable[[Asked], Hashable]]] = [
        (lambda run: run.call_id, lambda asked: asked.call_id),
        (lambda run: (run.name, _fingerprint(run.named)), lambda asked: (asked.name, _fingerprint(asked.arguments))),
        (lambda run: run.name, lambda asked: asked.name),
        (lambda run: _fingerprint(run.named) if run.named else None, lambda asked: _fingerprint(asked.arguments)),
        (_dispatched, lambda asked: asked.name),
    ]
    for index, (of_run, of_request) in enumerate(signs):
        runs = [run for run in runs if run.asked is None]
        if not runs or not requests:
            break
        queues: dict[Hashable, deque[Asked]] = {}
        for asked in requests:
            queues.setdefault(of_request(asked), deque()).append(asked)
        for run in runs:
            queue = queues.get(sign) if (sign := of_run(run)) else None
            if queue and (index == 0 or calls[queue[0].batch].step.start <= run.step.start):
                run.asked = queue.popleft()
        taken = {id(run.asked) for run in runs}
        requests = [asked for asked in requests if id(asked) not in taken]
    return requests


def _dispatched(run: Run) -> Hashable:
    """The tool that a dispatcher such as `run_tool(name, arguments)` was told to run, or that a wrapper did run."""
    named = run.named or {}
    name = named.get("name") or named.get("tool_name") or named.get("tool")
    return name if isinstance(name, str) else min(run.aliases - {run.name}, default=None)
