"""The user's question and the final answer, from the outermost span that has each.

The question is text, the last user message or an argument such as `question`, on a span around the first model call;
else that call's last user message. A template around it is removed if the question is labelled in it, was searched for,
or was given alone to the last call. A turn that holds only media has none.

The answer is text, the last assistant message or a field such as `answer`, on a span around the last model call; else
that call's reply, unless the root or its agent failed. Streamed pieces are joined. A result with no such field is given
as JSON, and so is structured output, unless it has an `answer`, `reply` or `response`.

The last call is not one that only follows up on the answer: one inside a guardrail or an OpenInference EVALUATOR span,
or one that quotes the answer and asks, in English, for a verdict, a class, a title or follow-up questions. Nor is it
one in a background task (see serving.py). A reply that a guardrail stopped is no answer, and without a span around it,
what the application put in its place is not seen.
"""

import re
from functools import partial

from msgspec import Struct

from spanscore import conventions
from spanscore_collector.dialects.messages import last_question
from spanscore_collector.dialects.reprs import is_object_repr
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.tools import split_arguments
from spanscore_collector.dialects.values import as_dict, has_cut_mark, is_prose
from spanscore_collector.rebuild.model_calls import Call
from spanscore_collector.rebuild.plain_text import (
    answer_in,
    as_json_text,
    holds,
    is_conversation,
    question_in,
    question_in_template,
)
from spanscore_collector.rebuild.tree import lineage

_MAX_WRAPPERS = 32
_GLANCE_CHARS = 24
# How smolagents and CrewAI hand a task to a model.
_TASK = re.compile(
    r"New task:\n(.+)|\s*Current Task: (.+?)\s*\n\n(?:This is the expect(?:ed)? criteria|Begin!|Provide your complete)",
    re.S,
)
_SEVERAL_WORDS = re.compile(r" [^ ]* |[\u0e00-\u0e7f\u3040-\u9fff]{6}")  # Thai, Japanese and Chinese have no spaces


class Text(Struct, gc=False):
    text: str | None = None
    span_id: str | None = None
    cut: bool = False
    from_template: bool = False


def _wrappers(step: Step, call: Call | None) -> list[Step]:
    """The spans around a piece of work that may hold the application's own input and output, outermost first."""
    if call and step.parent is None and not call.duplicates and conventions.KIND not in step.attributes:
        return []
    model_spans = (call.step, *call.duplicates) if call else ()
    if len(model_spans) > 1:
        step = max(model_spans, key=_content_above)
    wrappers = []
    for outer in lineage(step):
        has_content = "input" in outer.layout.at or "output" in outer.layout.at or outer.span.events
        # A model's span holds its messages, unless it is a function that the user decorated.
        is_wrapper = outer not in model_spans or conventions.KIND in outer.attributes
        if has_content and is_wrapper and outer.kind != "guardrail":
            wrappers.append(outer)
    return wrappers[::-1][:_MAX_WRAPPERS]


def _content_above(step: Step) -> int:
    return sum("input" in outer.layout.at for outer in lineage(step))


def find_question(first: Step, calls: list[Call], queries: list[str], mapped: list[Step]) -> Text:
    """`first` is the first piece of work, `calls` the application's own model calls, `queries` its searches."""
    wrappers = _wrappers(first, calls[0] if calls else None)
    declared = [step for step in mapped if conventions.INPUT in step.attributes][:1] if mapped else []
    if not declared and calls and _is_mapped_call(calls[0], conventions.INPUT):
        is_own = question_in(calls[0].step.input()) != last_question(calls[0].prompt)
        declared = [calls[0].step] if is_own else []
    for outer in declared + wrappers:
        given = outer.input()
        is_users_own = conventions.KIND in outer.attributes or outer in declared
        question = question_in(given, is_likely=bool if is_users_own else partial(_reached_a_model, calls))
        if question and (is_prose(question) or not _is_unused_word(question, given, calls)):
            if outer.parent is None or outer.kind == "agent" or outer in declared:
                return Text(question, cut=_is_cut(question, given, outer, outer.cut_input))
            return _bare(question, outer, queries)
    for outer in wrappers[:1]:
        if outer.attributes.get(conventions.KIND) and (text := as_json_text(split_arguments(outer.input())[1])):
            return Text(text, cut=outer.cut_input)
    for call in calls:
        if question := last_question(call.prompt):
            if call is not calls[-1] and (asked := _asked_later(question, call, calls[-1])):
                return Text(asked, cut=calls[-1].step.cut_input)
            return _bare(question, call.step, queries)
    return Text()


def _is_mapped_call(call: Call, name: str) -> bool:
    """Where a model's span has no messages of its own, what is mapped on it is only its prompt or reply."""
    return name in call.step.attributes and conventions.KIND not in call.step.attributes


def _reached_a_model(calls: list[Call], text: str) -> bool:
    """A framework's span holds its settings too, such as an agent's goal. Only a question becomes a user's message."""
    asked = [message.text for call in calls[:_MAX_WRAPPERS] for message in call.prompt if message.role == "user"]
    return not asked or calls[0].step.cut_input or any(text.strip()[:_GLANCE_CHARS] in message for message in asked)


def _is_unused_word(word: str, given: object, calls: list[Call]) -> bool:
    """Such as a tenant in the path, taken for the question because the real one is in a request object."""
    opaque = any(isinstance(value, str) and is_object_repr(value) for value in as_dict(given).values())
    asked = [text for call in calls if (text := last_question(call.prompt))] if opaque else []
    return bool(asked) and not any(word in text for text in asked)


def _asked_later(prompt: str, first: Call, last: Call) -> str | None:
    """The question that a first call only classified or rewrote, as the last call was given it."""
    asked = _task_in(last_question(last.prompt) or "")
    is_quoted = asked and len(asked) < len(prompt) and is_prose(asked) and asked in prompt
    return asked if is_quoted and str(asked) not in (first.answer or "") else None


def _task_in(text: str) -> str:
    task = _TASK.match(text)
    return task[1] or task[2] if task else text


def _is_cut(text: str, within: object, step: Step, flagged: bool) -> bool:
    """Our tracer marks each text that it cuts, so another argument or field being cut does not touch this one."""
    whole = conventions.KIND in step.attributes and isinstance(within, dict) and text in within.values()
    return has_cut_mark(text) or (flagged and not whole)


def _bare(text: str, step: Step, queries: list[str]) -> Text:
    """The question without the template that the application may have put around it."""
    if "\n" in text:
        text = _task_in(text)
        asked = question_in_template(text)
        for query in queries:
            # A query that ends a line of the prompt is the question; a word or two from the question is not.
            if _SEVERAL_WORDS.search(query) and len(query) * 2 < len(text) and f"{query}\n" in f"{text}\n":
                asked = asked or query
            if asked and query.startswith(asked) and query in text:
                return Text(query, from_template=True)
        if asked:
            return Text(asked, from_template=True)
    return Text(text, cut=step.cut_input or has_cut_mark(text))


def find_answer(last: Step, call: Call | None, root: Step | None, mapped: list[Step]) -> Text:
    """`last` is the piece of work that ended last, and `call` the application's last model call."""
    reply = call.answer if call else None
    failed = root is not None and root.failed()
    declared = [step for step in mapped if conventions.OUTPUT in step.attributes] if mapped else []
    declared = declared and [max(declared, key=lambda step: step.end)]
    if not declared and call and _is_mapped_call(call, conventions.OUTPUT):
        declared = [call.step] if answer_in(call.step.output(), reply) not in (reply, call.said) else []
    for outer in declared + _wrappers(last, call):
        output = outer.output()
        answer = answer_in(output, reply)
        if answer is None and call and call.said != reply:  # the application passed the reasoning on
            answer = answer_in(output, call.said)
        is_broken = outer.cut_output and conventions.KIND not in outer.attributes
        if is_broken and reply and (answer is None or is_conversation(output)):
            continue  # the answer was in the part that is lost
        if answer is None and (outer is root or outer.kind == "agent" or outer in declared):
            is_wrapped = reply and is_prose(reply) and outer not in declared and holds(output, reply)
            answer = reply if is_wrapped else as_json_text(output)
        if answer is not None:
            if outer.cut_output and call and not call.step.cut_output and _continues(reply, answer):
                break
            return Text(answer, outer.span.span_id, _is_cut(answer, output, outer, outer.cut_output))
        if failed:
            return Text()
    # What a model said before the application failed never reached the user.
    if call is None or reply is None or (failed and root is not call.step):
        return Text()
    return Text(reply, call.step.span.span_id, call.step.cut_output or has_cut_mark(call.said or ""))


def _continues(whole: str | None, cut: str) -> bool:
    """Whether a model's reply is the text of which only the start, and perhaps a mark, was kept."""
    return whole is not None and len(whole) > len(cut) and whole.startswith(cut[: max(len(cut) - 80, 20)])
