"""What describes a trace as a whole: its session, user, version, metadata and chance of being sampled."""

import re
from typing import Any

from spanscore_collector.dialects.context import is_response_id, meaning_of
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_dict, as_name, is_hidden, parse, read, shallow

_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})\s*(?:[;,]|$)")


def read_context(steps: list[Step]) -> tuple[dict[str, str], dict[str, Any]]:
    """The session, user and version, and the metadata. The outermost span to give a value decides."""
    ids: dict[str, str] = {}
    metadata: dict[str, Any] = {}
    feedback: dict[str, tuple[int, Any]] = {}
    outermost: dict[str, Step] = {}
    for step in steps:
        outermost.setdefault(step.dialect, step)
        if not step.layout.context:
            continue
        for meaning, key, value in _entries(step):
            if meaning == "feedback":
                if key not in feedback or feedback[key][0] <= step.start:  # a user may change their mind
                    feedback[key] = step.start, value
            elif meaning == "own_metadata":
                metadata.setdefault(key, value)
            elif meaning == "metadata":
                # Frameworks fill inner spans' metadata with their own settings.
                if outermost[step.dialect] is step:
                    metadata.setdefault(key, value)
            elif meaning not in ids and not is_hidden(value) and not is_response_id(value) and (name := as_name(value)):
                ids[meaning] = name
    if feedback:
        metadata["feedback"] = {name: value for name, (_, value) in feedback.items()}
    return ids, shallow(metadata) if metadata else metadata


def _entries(step: Step) -> list[tuple[str, str, Any]]:
    entries = []
    for name, meaning, key in step.layout.context:
        value = step.attributes[name]
        if meaning == "metadata_json":
            entries += [(found, key, item) for key, item in as_dict(parse(value)).items() if (found := meaning_of(key))]
        elif value != "default" or not name.startswith("spring.ai."):  # what every chat without an id is given
            quoted = isinstance(value, str) and value.startswith('"') and not name.startswith("spanscore.")
            if meaning in ("own_metadata", "metadata"):
                value = _nested(value)
            entries.append((meaning, key, parse(value, scalars=True) if quoted else value))
    return entries


def _nested(value: Any) -> Any:
    """An attribute cannot hold an object, so one is sent as JSON text."""
    data, is_cut = read(value)
    return value if is_cut else data


def sample_probability(steps: list[Step]) -> float | None:
    """From the threshold in the `ot` entry of a tracestate. Without one the probability is unknown, not 1.

    Services may sample at different rates, and the trace is whole only when it passes the highest threshold.
    """
    highest = ""
    for step in steps:
        if step.span.trace_state and (match := _THRESHOLD.search(step.span.trace_state)):
            highest = max(highest, match[1].ljust(14, "0"))
    return (2**56 - int(highest, 16)) / 2**56 if highest else None
