"""Finds the question among a function's arguments, and the answer in its result."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

from spanscore_collector.dialects.messages import is_message, last_question, printed_messages, read_messages
from spanscore_collector.dialects.parts import Message
from spanscore_collector.dialects.reprs import is_object_repr
from spanscore_collector.dialects.step import is_response
from spanscore_collector.dialects.tools import split_arguments
from spanscore_collector.dialects.values import as_text, is_hidden, is_prose, parse
from spanscore_collector.rebuild.streams import events_in, is_stream, text_of

_QUESTION_KEYS = (
    "question", "user_input", "user_message", "user_msg", "user_query", "user_prompt", "query", "query_str", "message",
    "input", "task", "q", "messages", "prompt", "text", "msg", "utterance", "content", "inputs", "request", "body",
)  # fmt: skip
_PLAIN_ANSWER_KEYS = ("final_answer", "answer", "final_output", "reply", "response")
_ANSWER_KEYS = (
    *_PLAIN_ANSWER_KEYS,
    "output_text", "output", "generation", "result", "completion", "text", "content", "message", "messages", "outputs",
    "return_values",
)  # fmt: skip
_NOT_A_QUESTION = re.compile(
    r"(^|_)(id|key|token|model|system|instructions?|context|history|user|name|lang|language|locale|url|path|role)$"
)
_MAX_NESTING = 4

# A template's last label, as in "Context: ...\n\nQuestion: How long?\nAnswer:".
_LABELLED = re.compile(
    r"^[#* ]*(?:user(?:'s)? |customer )?(?:question|query|q)\**:\**\s*(\S.*)|<(?:question|query)>([^<]++)</",
    re.I | re.M,
)
# A question with its answer is an example, or part of a document.
_ANSWERED = re.compile(r"\s*\n[#* ]*(?:answer|a|response)\**:\**[ \t]*\w[^\n]*\n\s*\S", re.I)
_PARAMETER = re.compile(r"(?: {2,}|\* )(?:question|query|q)\b")
_PARAMETERS = re.compile(r"^\W*(?:args|arguments|parameters|params)\W*$", re.I | re.M)
_PARAGRAPH_CHARS = 2000
_SPEAKS_OF_CONTEXT = re.compile(r"context|document|source|passage|excerpt", re.I)


def question_in(data: Any, depth: int = _MAX_NESTING, is_likely: Callable[[str], bool] = bool) -> str | None:
    """The user's words in a call's arguments: text, a list of messages, or a request that holds either.

    `is_likely` decides about an argument whose name does not say that it is the question.
    """
    if isinstance(data, str):
        if is_object_repr(data):
            return _unnamed_question(printed_messages(data), depth - 1) if depth > 0 else None
        return None if not data or is_hidden(data) else data
    if depth <= 0 or not isinstance(data, dict | list):
        return None
    if isinstance(data, list) and data and all(isinstance(item, str) and is_object_repr(item) for item in data):
        data = [printed_messages(item) for item in data]
    if isinstance(data, list) or is_message(data):
        spoken = [item for item in data if not isinstance(item, str)] if isinstance(data, list) else data
        return last_question(read_messages(spoken, "user")) if spoken else question_in(data[-1] if data else None)
    positional, named = split_arguments(data)
    for value in (_field(named, key) for key in _QUESTION_KEYS if key in named):
        if question := question_in(value, depth - 1, is_likely):
            return question
    # No name tells, so take the first argument that asks, else that reads like a sentence, else that is text.
    others = [*positional, *(value for key, value in named.items() if not _NOT_A_QUESTION.search(key))]
    found = [text for value in others if (text := _unnamed_question(value, depth - 1)) and is_likely(text)]
    if not found:  # a history that ends with the user's message holds the question too
        ends = (value[-1] for value in named.values() if isinstance(value, list) and value and is_message(value[-1]))
        return last_question(read_messages(list(ends), "user"))
    return max(found, key=lambda text: (text.rstrip().endswith(("?", "\uff1f")), is_prose(text)))


def _field(record: dict[str, Any], key: str) -> Any:
    """A serverless handler's request and response keep their JSON as text."""
    return parse(record[key]) if key == "body" else record[key]


def _unnamed_question(value: Any, depth: int) -> str | None:
    if isinstance(value, dict) and not is_message(value):
        value = {key: value[key] for key in _QUESTION_KEYS if key in value}
    elif isinstance(value, list) and not any(map(is_message, value)):
        return None
    return question_in(value, depth)


def question_in_template(text: str) -> str | None:
    """The question that a prompt sets apart from the context that it quotes."""
    if "\n" not in text or not _SPEAKS_OF_CONTEXT.search(text):
        return None
    last = deque(_LABELLED.finditer(text), maxlen=1)
    if not last or _is_documentation(last[0]) or _ANSWERED.match(text, last[0].end()):
        return None
    return (last[0][1] or last[0][2]).strip()


def _is_documentation(label: re.Match[str]) -> bool:
    """Whether the label is a parameter's name, in the description of a tool."""
    start = label.string.rfind("\n\n", max(0, label.start() - _PARAGRAPH_CHARS), label.start())
    paragraph = label.string[max(start, label.start() - _PARAGRAPH_CHARS, 0) : label.start()]
    return bool(label[1]) and bool(_PARAMETER.match(label[0]) or _PARAMETERS.search(paragraph))


def answer_in(data: Any, reply: str | None, depth: int = _MAX_NESTING) -> str | None:
    """The text for the user in a result. `reply` is the model's last, which settles doubts."""
    if isinstance(data, str):
        if events := events_in(data, reply):
            return text_of(events, reply)
        if reply and data != reply and data in ("None", f"assistant: {reply}"):  # str() of nothing, or of a message
            return None
        if is_object_repr(data) and data != reply:
            return answer_in(printed_messages(data), reply, depth - 1) if depth > 0 else None
        return None if is_hidden(data) else data
    if depth <= 0 or not data or not isinstance(data, dict | list):
        return None
    if isinstance(data, list) and isinstance(data[-1], str) and is_object_repr(data[-1]):
        return answer_in(data[-1], reply, depth - 1)
    if is_message(data) or (isinstance(data, list) and is_message(data[-1])) or _is_model_response(data):
        return _answer_in_messages(read_messages(data, "assistant"), reply)
    return _answer_in_list(data, reply) if isinstance(data, list) else _answer_in_record(data, reply, depth - 1)


def _answer_in_messages(messages: list[Message], reply: str | None) -> str | None:
    if len(messages) > 1 and all(message.role == "assistant" for message in messages):
        chunks = [message.text for message in messages]
        if is_stream(chunks, reply):
            return text_of(chunks, reply)
    return messages[-1].text or None if messages and messages[-1].role == "assistant" else None


def _answer_in_record(record: dict[str, Any], reply: str | None, depth: int) -> str | None:
    # Where the model wrote the whole record, its other fields are claims too: a `message` is not all that it said.
    if len(record) > 1 and record.keys().isdisjoint(_PLAIN_ANSWER_KEYS) and reply and parse(reply) == record:
        return reply
    for value in (record[key] for key in _ANSWER_KEYS if key in record):
        if answer := answer_in(value, reply, depth):
            return answer
    if "json_dict" in record and isinstance(record.get("raw"), str):  # CrewAI's result of a task or a crew
        return record["raw"] or None
    if isinstance(structured := record.get("structured_response"), dict):  # a LangChain agent's
        return as_text(structured)
    if "statusCode" in record and "body" in record:
        return answer_in(_field(record, "body"), reply, depth)
    values = list(record.values())
    if reply and reply in values:
        return reply
    return answer_in(values[0], reply, depth) if len(values) == 1 and isinstance(values[0], dict) else None


def _is_model_response(data: Any) -> bool:
    if not is_response(data):
        return False
    is_gemini = "candidates" in data and ("usage_metadata" in data or "usageMetadata" in data)
    return is_gemini or "choices" in data or "generations" in data or data.get("object") == "response"


def _answer_in_list(items: list[Any], reply: str | None) -> str | None:
    """A list is a stream's pieces, or a tuple such as (answer, sources)."""
    if reply and reply in items:
        return reply
    if all(isinstance(item, str) for item in items):
        joined = "".join(items)
        pieces = joined == reply or any(item != item.strip() for item in items)
        return answer_in(joined, reply) if pieces or len(items) == 1 else None
    if is_stream(items, reply):
        return text_of(items, reply)
    return items[0] if isinstance(items[0], str) else None


def is_conversation(data: Any) -> bool:
    """Whether the data is messages or a framework's state, which would be no use shown as JSON."""
    if isinstance(data, list):
        return any(
            is_message(item) or (isinstance(item, dict) and ("choices" in item or "update" in item))
            for item in data[:1] + data[-1:]
        )
    return isinstance(data, dict) and ("messages" in data or is_message(data) or _is_model_response(data))


def holds(data: Any, text: str, depth: int = 2 * _MAX_NESTING) -> bool:
    """Whether the text is one of the data's values, however deep."""
    if isinstance(data, dict | list):
        values = data.values() if isinstance(data, dict) else data
        return depth > 0 and any(holds(value, text, depth - 1) for value in values)
    return isinstance(data, str) and data.strip() == text.strip()


def as_json_text(data: Any) -> str | None:
    """Structured data that holds no text to single out."""
    if data is None or isinstance(data, str) or data in ({}, []) or is_conversation(data):
        return None
    values = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return None if any(isinstance(value, str) and is_object_repr(value) for value in values) else as_text(data)
