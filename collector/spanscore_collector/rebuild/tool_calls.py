"""The tools that were called: from their spans, from the models' messages, or from both joined.

Tools that the provider ran, such as file search, count. A request that only carries structured output does not, nor do
the tools by which OpenAI Agents, Google ADK, Strands and LlamaIndex hand over; an application's own `transfer_to_human`
does. A result that is the reply of a model in the same trace is `generated`, and no evidence.

A call failed if its span did, or if its result says so: text that starts like "Error", "KeyError:" or a common
exception's message, a line such as "Cannot extend the stay", or an object with a non-empty `error`, a `status` of
"error", or a false `success` or `ok`. An exception by which a framework waits for a person, such as GraphInterrupt or
ApprovalRequired, makes it `paused` instead.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from operator import itemgetter

from msgspec import structs

from spanscore_collector.case import Passage, ToolCall, ToolDefinition
from spanscore_collector.dialects.messages import turn_so_far
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.tools import read_result
from spanscore_collector.dialects.values import as_dict, as_text, has_cut_mark, parse
from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.requests import REPLAYED, Asked, Ledger
from spanscore_collector.rebuild.tool_runs import Run, bare_values, find_runs, fingerprint

_OUTPUT_TOOL = "final_result"  # Pydantic AI's
_SUBMIT_TOOL = "submit"  # DSPy's, whose arguments are the output fields


def find_tool_calls(
    steps: list[Step], calls: list[Call], definitions: dict[str, ToolDefinition], answer: str | None
) -> tuple[list[ToolCall], tuple[Passage, ...]]:
    """The calls, in the order in which they were asked for or else began, and the results that belong to none.

    `steps` are the tool spans, parents first.
    """
    ledger = _find_requests(calls)
    runs = find_runs(steps, calls)
    unseen = _match(runs, [asked for asked in ledger.asked if asked.batch != REPLAYED], calls) if ledger.asked else []

    def place(asked: Asked) -> tuple[int, int]:
        return calls[asked.batch].step.start, asked.position

    written = {text: call for call in calls[::-1] if call.step.delegated and (text := (call.answer or "").strip())}
    placed = [
        (place(run.asked) if run.asked else (run.step.start, -1), run.as_call(definitions, written)) for run in runs
    ]
    structured = parse(answer) if unseen else None
    for asked in unseen:
        # Frameworks ask for structured output as a call to a tool, and run nothing.
        is_output = asked.name == _OUTPUT_TOOL or (isinstance(structured, dict) and asked.arguments == structured)
        is_output |= asked.name == _SUBMIT_TOOL and answer in as_dict(asked.arguments).values()
        # Where tools have spans, a request with neither a span nor a result was not carried out.
        if asked.answer or not (runs or is_output):
            told_cut = asked.batch + 1 < len(calls) and calls[asked.batch + 1].step.cut_input
            asking = calls[asked.batch].step
            made = asked.as_call(asking.span.span_id, result_cut=told_cut)
            placed.append((place(asked), structs.replace(made, agent=asking.agent)))
    placed.sort(key=itemgetter(0))
    made_here = [made for _, made in placed]
    tools = _replayed(ledger.asked, runs, calls) + made_here
    return tools, _other_results(ledger.strays, tools, calls, written) if ledger.strays else ()


def _replayed(requests: list[Asked], runs: list[Run], calls: list[Call]) -> list[ToolCall]:
    """The calls that a turn made before this trace began, but for those that ran, or ran again, within it."""
    if not requests or requests[0].batch != REPLAYED:
        return []
    first = calls[0].step
    early = [run for run in runs if run.asked is None and run.step.start <= first.start]
    ids, names = {run.call_id for run in early} - {None}, Counter(run.name for run in early)
    found = []
    for asked in reversed([asked for asked in requests if asked.batch == REPLAYED and asked.answer]):
        if asked.call_id in ids or names[asked.name] > 0:
            names[asked.name] -= 1
        else:
            found.append(
                structs.replace(asked.as_call(first.span.span_id, result_cut=first.cut_input), agent=first.agent)
            )
    return found[::-1]


def _other_results(
    strays: list[tuple[Message, int]], tools: list[ToolCall], calls: list[Call], written: dict[str, Call]
) -> tuple[Passage, ...]:
    ids = {tool.call_id for tool in tools} - {None}
    known = {as_text(tool.result) for tool in tools} | written.keys() | {call.answer for call in calls}
    found = []
    for message, batch in strays:
        result, failed = (None, False) if message.call_id in ids else read_result(message.result)
        if result and not (failed or message.failed) and (text := as_text(result)) not in known:
            known.add(text)
            step = calls[batch].step
            found.append(Passage("tool", text, step.span.span_id, step.cut_input or has_cut_mark(text)))
    return tuple(found)


def _find_requests(calls: list[Call]) -> Ledger:
    ledger = Ledger()
    for batch, call in enumerate(calls):
        if batch:
            ledger.answer(call.prompt, batch)
        elif earlier := turn_so_far(call.prompt):
            ledger.replay(earlier)
        if requests := call.requests:
            ledger.ask(requests, batch, cut=call.step.cut_output, delegated=call.step.delegated)
            ledger.answer(call.reply)  # a tool that the provider ran itself
        elif reply := call.answer:
            ledger.hear(reply)
    return ledger


def _match(runs: list[Run], requests: list[Asked], calls: list[Call]) -> list[Asked]:
    """Gives each run the request that it carried out, by the surest sign first. Returns the requests left over."""
    for index, (of_run, of_request) in enumerate(_SIGNS):
        runs = [run for run in runs if run.asked is None]
        if not runs or not requests:
            break
        queues: dict[Hashable, deque[Asked]] = {}
        for asked in requests:
            queues.setdefault(of_request(asked), deque()).append(asked)
        for run in runs:
            queue = queues.get(sign) if (sign := of_run(run)) else None
            # Only an id proves more than the clock: nothing else runs before it is asked for.
            if queue and (index == 0 or calls[queue[0].batch].step.start <= run.step.start):
                run.asked = queue.popleft()
        taken = {run.asked.position for run in runs if run.asked}
        requests = [asked for asked in requests if asked.position not in taken]
    return requests


def _bare_call(run: Run) -> Hashable:
    values = [parse(value, scalars=True) for value in run.positional] + bare_values(run.named)
    return run.name, fingerprint(values)


def _bare_request(asked: Asked) -> Hashable:
    return asked.name, fingerprint(bare_values(asked.arguments))


def _dispatched(run: Run) -> Hashable:
    """The tool that a dispatcher such as `run_tool(name, arguments)` was told to run, or that a wrapper did run."""
    named = run.named or {}
    name = named.get("name") or named.get("tool_name") or named.get("tool")
    return name if isinstance(name, str) else min(run.aliases - {run.name}, default=None)


# What a run has in common with its request, surest first.
_SIGNS: list[tuple[Callable[[Run], Hashable], Callable[[Asked], Hashable]]] = [
    (lambda run: run.call_id, lambda asked: asked.call_id),
    (lambda run: (run.name, fingerprint(run.named)), lambda asked: (asked.name, fingerprint(asked.arguments))),
    (_bare_call, _bare_request),
    (lambda run: (run.name, fingerprint([run.named])), _bare_request),  # one bare value that is itself JSON
    (lambda run: run.name, lambda asked: asked.name),
    (lambda run: fingerprint(run.named) if run.named else None, lambda asked: fingerprint(asked.arguments)),
    (_dispatched, lambda asked: asked.name),
]
