"""Lays a case out as blocks for the judge. Each speaker has a block of their own, so none can speak for another."""

from collections.abc import Iterator

from spanscore_collector.case import Case, Retrieval, ToolCall
from spanscore_scorer.grounding.text.sentences import split_sentences
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.matching.json_values import as_text
from spanscore_scorer.result import Stage

_EARLIER_TAGS = {"user": "earlier_user", "assistant": "earlier_reply", "tool": "earlier_tool_result"}


def numbered_turns(case: Case) -> list[tuple[int | None, Case]]:
    """A case that is no conversation is one turn with no number."""
    return list(enumerate(case.turns, 1)) or [(None, case)]


def answer_span(turn: Case) -> str | None:
    return turn.answer_span_id


def transcript(case: Case, *, actions: bool = True) -> list[Block]:
    """What was said, in order; with `actions`, also each retrieval and tool call."""
    turns = numbered_turns(case)
    blocks = [block for block in _history(case) if actions or block.tag != "earlier_tool_result"]
    for number, turn in turns:
        span = answer_span(turn)
        if turn.input:
            blocks.append(Block("user", turn.input, _cut("input" in turn.cut), number, span))
        if actions:
            blocks += _actions(turn, number)
        if turn.output is not None:
            blocks.append(Block("reply", turn.output, _cut("output" in turn.cut), number, span))
        if turn.error:
            blocks.append(Block("crash", turn.error, "", number, turn.root_span_id))
    return blocks


def _history(case: Case) -> list[Block]:
    """What had been said before the case began."""
    first = case.turns[0] if case.turns else case
    return [
        Block(_EARLIER_TAGS.get(given.role, "instructions"), given.text, _cut(given.cut), span_id=answer_span(first))
        for given in first.history
    ]


def user_messages(case: Case) -> list[Block]:
    return [block for block in transcript(case, actions=False) if block.tag in ("user", "earlier_user")]


def instructions(case: Case, tag: str = "instructions") -> list[Block]:
    return [Block(tag, given.text, _cut(given.cut)) for given in case.instructions if given.text.strip()]


def sentences(whole: Block, tag: str) -> list[Block]:
    return [whole._replace(tag=tag, text=sentence.text, attributes="") for sentence in split_sentences(whole.text)]


def reference(case: Case) -> list[Block]:
    return [Block("reference", case.expected.output)] if case.expected.output else []


def reference_statements(case: Case, *, blame: Block) -> list[Block]:
    """The sentences of the expected output. One that falls short is the fault of `blame`."""
    return sentences(blame._replace(text=case.expected.output or ""), "statement")


def outcome(record: list[Block]) -> Block | None:
    """The last thing that the application did, which takes the blame when the judge points at nothing else."""
    return next((block for block in reversed(record) if block.tag in ("reply", "crash", "tool_call")), None)


def transcript_gap(case: Case) -> str | None:
    """Why the transcript is not all that was said, if it is not."""
    for number, turn in numbered_turns(case):
        where = f" of turn {number}" if number else ""
        if cut := [part for part in ("input", "output") if part in turn.cut]:
            return f"the {cut[0]}{where} was cut when it was recorded"
        if lacks_its_answer(turn, case):
            return f"the answer{where} was not recorded"
    return None


def lacks_its_answer(turn: Case, case: Case) -> bool:
    """A transcript read from a file may well end with the user's message. A trace always has some outcome."""
    return turn.output is None and not turn.error and bool(turn.trace_id or not case.turns)


def request_gap(case: Case) -> str | None:
    """Why the transcript is not all that the user asked, if it is not. One from a file may open with a greeting."""
    for number, turn in numbered_turns(case):
        if "input" in turn.cut or (turn.input is None and (turn.trace_id or not number)):
            return f"the input{f' of turn {number}' if number else ''} was cut or not recorded"
    return None


def actions_in_order(turn: Case) -> list[Retrieval | ToolCall]:
    actions: list[Retrieval | ToolCall] = [*(turn.retrievals or ()), *(turn.tools_called or ())]
    if all(action.start_ns for action in actions):
        actions.sort(key=lambda action: action.start_ns or 0)
    return actions


def _actions(turn: Case, number: int | None) -> Iterator[Block]:
    for action in actions_in_order(turn):
        marks = f"{'failed' if action.error else ''} {_cut(action.cut)}".strip()
        if isinstance(action, Retrieval):
            texts = [chunk.text or "(text not recorded)" for chunk in action.chunks or ()]
            found = "(not recorded)" if action.chunks is None else "\n\n".join(texts) or "nothing"
            yield Block(
                "retrieval", f"query: {action.query or ''}\nfound: {found}", marks, number, action.span_id, "retrieval"
            )
        else:
            stage: Stage = "tool_execution" if action.error else "tool_choice"
            yield Block("tool_call", _call_text(action), marks, number, action.span_id, stage)


def _call_text(call: ToolCall) -> str:
    ending = f"error: {shown(call.error_message or call.result)}" if call.error else f"result: {shown(call.result)}"
    return f"{call.name} {shown(call.arguments)}\n{ending}"


def shown(value: object) -> str:
    if value is None:
        return "(not recorded)"
    return value if isinstance(value, str) else as_text(value)


def _cut(cut: bool) -> str:
    return "cut_short" if cut else ""
