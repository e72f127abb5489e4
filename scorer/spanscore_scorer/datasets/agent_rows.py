"""Rows whose input or output is chat messages, as Azure AI Evaluation, Ragas and logged API requests have them."""

from typing import Any

from spanscore_collector.dialects.messages import is_message
from spanscore_collector.dialects.values import as_dict, as_list
from spanscore_scorer.files.fields import as_structure
from spanscore_scorer.files.rows import field_name

_AZURE_NAMES = {"context": "retrieval_context", "ground_truth": "expected_output"}


def with_our_names(row: dict[Any, Any]) -> dict[Any, Any]:
    """In Azure's rows, `context` is what was retrieved. In ours it is what should have been."""
    keys = {field_name(str(key)): key for key, value in row.items() if value is not None}
    if "conversation" in keys and keys.keys().isdisjoint(("input", "query", "messages", "turns")):
        conversation = as_dict(as_structure(row[keys["conversation"]]))
        if messages := as_list(conversation.get("messages")):
            others = {key: value for key, value in row.items() if key != keys["conversation"]}
            renamed = [_renamed(one, {"context": "context"}) if isinstance(one, dict) else one for one in messages]
            return {"retrieval_context": _whole(conversation.get("context")), **others, "messages": renamed}
    is_azures = "query" in keys and "response" in keys and keys.keys().isdisjoint(("input", *_AZURE_NAMES.values()))
    return _renamed(row, keys) if is_azures and keys.keys().isdisjoint(("contexts", "reference")) else row


def _renamed(row: dict[Any, Any], keys: dict[str, Any]) -> dict[Any, Any]:
    row = dict(row)
    for theirs, ours in _AZURE_NAMES.items():
        if theirs in keys and keys[theirs] in row:
            value = row.pop(keys[theirs])
            row[ours] = _whole(value) if theirs == "context" else value
    return row


def _whole(context: Any) -> Any:
    """One text, not to be split at its bars."""
    return [context] if isinstance(context := as_structure(context), str) else context


def as_messages(value: Any) -> list[dict[str, Any]] | None:
    """A list of messages, an object that holds one, or a single message. None for other text or data."""
    data = as_structure(value)
    if isinstance(data, dict):
        choices = [as_dict(choice).get("message") for choice in as_list(data.get("choices"))[:1]]
        data = data.get("messages") or choices or [data]
    items = as_list(data)
    return items if any(map(is_message, items)) and all(isinstance(item, dict) for item in items) else None
