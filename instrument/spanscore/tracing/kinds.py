"""The kinds of span, and the attributes in which each keeps its input and output.

- agent, "invoke_agent NAME": spanscore.input and .output; the question and a text answer also in gen_ai.input.messages
  and gen_ai.output.messages.
- llm, "chat NAME": a prompt or plain `messages`, and a text reply, in those messages; else spanscore.input and .output.
- tool, "execute_tool NAME": gen_ai.tool.call.arguments and .result.
- retriever, "retrieval NAME": gen_ai.retrieval.query.text, top_k and documents; other arguments in spanscore.input. The
  documents may be in a search reply, under a name such as `documents`, `hits`, `matches` or `objects`.
- guardrail and step: spanscore.input and .output.

The question or query is the text argument called question, query, prompt, message, input or the like, else the first
text argument that is neither an id nor a secret. Arguments are copied by name at the call, without self, cls or
defaults.

The texts that a generator yields are joined, except a tool's, which stay a list. If each repeats all those before it,
only the last is kept. A generator that is left early is marked spanscore.incomplete. Any other iterator is not read, so
the model's reply is taken as the answer.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opentelemetry.trace import SpanKind

from spanscore import conventions as names
from spanscore.capture.documents import read_documents
from spanscore.capture.forms import form_of_documents, form_of_result
from spanscore.capture.history import with_latest_messages
from spanscore.capture.values import MAX_CHARS, MAX_ITEMS, is_small_and_plain
from spanscore.redaction.sensitive import is_secret_name
from spanscore.tracing.spans import Span

QUESTION_NAMES = ("question", "query", "prompt", "message", "input", "user_input", "user_message", "text", "q")
_TOP_K_NAMES = ("k", "top_k", "n_results", "limit")


class Layout(NamedTuple):
    operation: str | None
    name_attribute: str | None
    write_input: Callable[[Span, Mapping[str, Any]], None]
    write_output: Callable[[Span, Any], None]
    output_attributes: tuple[str, ...]
    span_kind: SpanKind = SpanKind.INTERNAL


def describe(kind: names.Kind, name: str, model: str | None = None) -> tuple[str, dict[str, Any]]:
    """The span's name, and the attributes that are the same on every call."""
    layout = LAYOUTS[kind]
    attributes: dict[str, Any] = {names.KIND: kind}
    if layout.operation:
        attributes[names.OPERATION] = layout.operation
    if layout.name_attribute:
        attributes[layout.name_attribute] = name
    if model:
        attributes[names.REQUEST_MODEL] = model
    return (f"{layout.operation} {model or name}" if layout.operation else name), attributes


def question_in(arguments: Mapping[str, Any]) -> str | None:
    """The text argument with a telling name, else the first that is neither an id nor a secret."""
    for name in QUESTION_NAMES:
        if isinstance(text := arguments.get(name), str):
            return text
    for name, value in arguments.items():
        if (
            isinstance(value, str)
            and name not in ("id", "model")
            and not (name.endswith("_id") or is_secret_name(name))
        ):
            return value
    return None


def _message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _text_messages(messages: object) -> list[dict[str, Any]] | None:
    """A chat history in the conventions' form, if it holds nothing but roles and texts."""
    if type(messages) is not list or len(messages) > MAX_ITEMS:
        return None
    converted = []
    for message in messages:
        if not (type(message) is dict and len(message) == 2 and "role" in message):
            return None
        if type(text := message.get("content")) is not str:
            return None
        converted.append(_message(message["role"], text))
    return converted


def _shortened(span: Span, arguments: Mapping[str, Any], *attributes: str) -> Mapping[str, Any]:
    """With the latest part of each history that is too long, in which case the attributes are marked as cut."""
    latest = with_latest_messages(arguments) if span.captures_content else arguments
    for name in attributes if latest is not arguments else ():
        span.mark_cut(name)
    return latest


def _step_input(span: Span, arguments: Mapping[str, Any]) -> None:
    span.set_json(names.INPUT, _shortened(span, arguments, names.INPUT))


def _step_output(span: Span, result: Any) -> None:
    span.set_json(names.OUTPUT, result)


def _agent_input(span: Span, arguments: Mapping[str, Any]) -> None:
    arguments = _shortened(span, arguments, names.INPUT, names.INPUT_MESSAGES)
    span.set_json(names.INPUT, arguments)
    if messages := _text_messages(arguments.get("messages")):
        span.set_json(names.INPUT_MESSAGES, messages)
    elif "messages" not in arguments and (question := question_in(arguments)) is not None:
        span.set_json(names.INPUT_MESSAGES, [_message("user", question)])


def _agent_output(span: Span, result: Any) -> None:
    span.set_json(names.OUTPUT, result)
    if isinstance(result, str):
        span.set_json(names.OUTPUT_MESSAGES, [_message("assistant", result)])


def _llm_input(span: Span, arguments: Mapping[str, Any]) -> None:
    arguments = _shortened(span, arguments, names.INPUT_MESSAGES)
    others = len(arguments)
    if isinstance(model := arguments.get("model"), str):
        span.set(names.REQUEST_MODEL, model)
        others -= 1
    messages = _text_messages(arguments.get("messages"))
    if messages is None and others == 1 and (prompt := question_in(arguments)) is not None:
        messages = [_message("user", prompt)]
    if messages is not None:
        span.set_json(names.INPUT_MESSAGES, messages)
        others -= 1
    if others:
        span.set_json(names.INPUT, arguments)


def _llm_output(span: Span, result: Any) -> None:
    if isinstance(result, str):
        span.set_json(names.OUTPUT_MESSAGES, [_message("assistant", result)])
    else:
        span.set_json(names.OUTPUT, result)


def _tool_input(span: Span, arguments: Mapping[str, Any]) -> None:
    span.set_json(names.TOOL_ARGUMENTS, arguments)


def _tool_output(span: Span, result: Any) -> None:
    if span.captures_content:
        is_plain = is_small_and_plain(result, MAX_CHARS)
        span.set_json(names.TOOL_RESULT, result, is_plain=is_plain)
        if not is_plain or type(result) is tuple:
            span.set_form(form_of_result(result))


def _retriever_input(span: Span, arguments: Mapping[str, Any]) -> None:
    others = len(arguments)
    if (query := question_in(arguments)) is not None:
        span.set_text(names.RETRIEVAL_QUERY, query)
        others -= 1
    for name in _TOP_K_NAMES:
        if type(top_k := arguments.get(name)) is int:
            span.set(names.RETRIEVAL_TOP_K, top_k)
            others -= 1
            break
    if others:
        span.set_json(names.INPUT, arguments)


def write_documents(span: Span, result: Any, given: Any = None) -> None:
    """`given` is what the application got, if `result` was read out of that."""
    if not span.captures_content:
        return
    documents = read_documents(result)
    if documents is None:
        span.set_json(names.OUTPUT, result)
        span.mark_cut(names.RETRIEVAL_DOCUMENTS)
    else:
        span.set_json(names.RETRIEVAL_DOCUMENTS, documents)
        span.set_form(form_of_documents(result if given is None else given, documents))


_ANSWER = (names.OUTPUT, names.OUTPUT_MESSAGES)
LAYOUTS: dict[names.Kind, Layout] = {
    "agent": Layout(names.INVOKE_AGENT, names.AGENT_NAME, _agent_input, _agent_output, _ANSWER),
    "llm": Layout(names.CHAT, None, _llm_input, _llm_output, _ANSWER, SpanKind.CLIENT),
    "tool": Layout(names.EXECUTE_TOOL, names.TOOL_NAME, _tool_input, _tool_output, (names.TOOL_RESULT,)),
    "retriever": Layout(
        names.RETRIEVAL, names.DATA_SOURCE, _retriever_input, write_documents, (names.RETRIEVAL_DOCUMENTS,)
    ),
    "handoff": Layout(names.HANDOFF, names.HANDOFF_TARGET, _step_input, _step_output, (names.OUTPUT,)),
    "guardrail": Layout(names.GUARDRAIL, names.GUARDRAIL_NAME, _step_input, _step_output, (names.OUTPUT,)),
    "step": Layout(None, None, _step_input, _step_output, (names.OUTPUT,)),
}
