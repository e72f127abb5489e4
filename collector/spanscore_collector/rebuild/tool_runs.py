"""The executions of tools that spans record, each once however many spans recorded it."""

from typing import Any

from msgspec import json

from spanscore import conventions
from spanscore_collector.case import ToolCall, ToolDefinition
from spanscore_collector.dialects.own import Own
from spanscore_collector.dialects.reprs import is_object_repr
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.tools import failure_message, read_result, split_arguments
from spanscore_collector.dialects.values import as_dict, has_cut_mark, parse, shallow
from spanscore_collector.reasoning import without_reasoning
from spanscore_collector.rebuild.duplicate_spans import without_duplicates
from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.requests import Asked
from spanscore_collector.rebuild.tree import chronological


class Run:
    """What the spans of one execution of a tool say between them."""

    __slots__ = (
        "aliases", "asked", "call_id", "failed", "failure", "name", "named", "paused", "positional", "result", "step",
    )  # fmt: skip

    def __init__(self, step: Step) -> None:
        self.step = step
        self.name = step.tool_name()
        self.call_id = step.call_id()
        given = parse(step.input())
        self.positional, named = split_arguments(shallow(given))
        self.named = None if given is None else named
        asked = step.paused()
        self.paused = asked is not None
        self.result: Any
        self.result, self.failed = ({"paused": asked}, False) if self.paused else read_result(step.output())
        self.failure: str | None = None
        if step.failed():
            self.failed, self.failure = True, step.failure()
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
        self.paused = self.paused or other.paused
        self.failed = (self.failed or other.failed) and not self.paused
        # Our integrations record the exception itself, where a framework may give its own tracers a fixed text.
        is_surer = isinstance(other.step, Own) and not isinstance(self.step, Own)
        self.failure = (other.failure if is_surer else None) or self.failure or other.failure

    def arguments(self, definitions: dict[str, ToolDefinition]) -> Any:
        """By name. Where the span has bare values or is a wrapper's, the request or the tool's definition helps."""
        if self.asked and self.asked.arguments is not None and not self._has_own_names(self.asked):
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

    def _has_own_names(self, asked: Asked) -> bool:
        if self.positional or not self.named or self.step.cut_input or asked.name != self.name:
            return False
        if any(isinstance(value, str) and is_object_repr(value) for value in self.named.values()):
            return False  # the framework's context, or what it made of the model's JSON
        return bare_values(asked.arguments) != [self.named]  # else it is one bare value, which is itself JSON

    def as_call(self, definitions: dict[str, ToolDefinition], written: dict[str, Call]) -> ToolCall:
        """`written` has each reply of a sub-agent, with the first call that gave it."""
        step, asked = self.step, self.asked
        result, failed = self.result, self.failed
        if asked:
            failed = failed or (asked.failed and (result is None or bool(asked.answer and asked.answer.failed)))
            result = asked.result if result is None else result
        arguments = self.arguments(definitions)
        arguments_cut = asked.cut if asked and arguments is asked.arguments else step.cut_input
        explained = self.failure if self.failure and not self.failure.isupper() else None  # not a code like TOOL_ERROR
        writer = written.get(without_reasoning(result).strip()) if written and isinstance(result, str) else None
        # One that came after the tool has only repeated its result.
        is_written = writer is not None and (writer.step.start < step.end or writer.end <= step.end)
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
            generated=is_written or bool(asked and asked.generated),
            paused=self.paused,
            agent=step.agent,
        )


def find_runs(steps: list[Step], calls: list[Call]) -> list[Run]:
    """In order of start. `steps` are the tool spans, parents first."""
    inner_work: dict[Step | None, int] = {}
    for step in steps + [call.step for call in calls]:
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
    if len(runs) < 2:
        return runs
    runs.sort(key=lambda run: chronological(run.step))
    return without_duplicates(runs, lambda run: [(run.name, fingerprint(run.named)), run.name])


def _is_same_run(outer: Run, inner: Run, *, alone: bool) -> bool:
    if inner.name in outer.aliases or (inner.call_id and inner.call_id == outer.call_id):
        return outer.agrees_with(inner)
    # A decorated function that only passes the call on to an instrumented client, whatever the two are named.
    return alone and conventions.KIND in outer.step.attributes and conventions.KIND not in inner.step.attributes


def fingerprint(arguments: Any) -> bytes:
    return json.encode(arguments, order="sorted")


def bare_values(arguments: Any) -> list[Any]:
    """Named arguments as they appear in a span that records no names and no types."""
    return [parse(value, scalars=True) for value in as_dict(arguments).values()]
