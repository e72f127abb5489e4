"""Reads a request's JSON within the limits, and says which field is at fault."""

import json
import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from spanscore_collector.receivers import Refusal
from spanscore_console.api.limits import MAX_DEPTH, MAX_VALUES

M = TypeVar("M", bound=BaseModel)

UNION_TAGS = ("one turn", "a conversation")
"""Pydantic puts these in an error's location, and they are no part of the request."""

_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"values may be nested {MAX_DEPTH} deep at most"


class BadField(Refusal):
    def __init__(self, field: str, problem: str, *, status: int = 400) -> None:
        super().__init__(status, f"{field}: {problem}")
        self.field = field


def load_object(body: bytes) -> dict[str, Any]:
    if _most_values(body) > MAX_VALUES and _most_values(_without_strings(body)) > MAX_VALUES:
        raise Refusal(413, f"a request may hold {MAX_VALUES:,} JSON values at most; send a run in parts")
    try:
        data = json.loads(body.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except RecursionError as error:
        raise Refusal(400, _TOO_DEEP) from error
    except ValueError as error:
        raise Refusal(400, f"the body is not valid JSON: {error}") from error
    if not isinstance(data, dict):
        raise Refusal(400, "the body should be a JSON object")
    _check_depth(data)
    if _ESCAPED_SURROGATE.search(body):  # half an emoji cannot be stored
        data = dict(json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace")))
    return data


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it has no {name}")


def _most_values(text: bytes) -> int:
    """Counted in the text, because parsing ten million empty lists takes seconds."""
    return sum(map(text.count, (b",", b"[", b"{")))


def _without_strings(body: bytes) -> bytes:
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MAX_VALUES)
    return b"".join(pieces[::2])


def _check_depth(data: object) -> None:
    level = [data]
    for _ in range(MAX_DEPTH):
        groups = [item.values() if type(item) is dict else item for item in level if isinstance(item, dict | list)]
        level = [item for group in groups for item in group]
    if any(isinstance(item, dict | list) for item in level):
        raise Refusal(400, _TOO_DEEP)


def validated(model: type[M], data: dict[str, Any]) -> M:
    try:
        return model.model_validate(data)
    except RecursionError as error:  # JSON inside a string
        raise Refusal(400, _TOO_DEEP) from error
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = [part for part in first["loc"] if part not in UNION_TAGS][:6]
        wording = {"model_type": "should be an object", "extra_forbidden": "there is no such field"}
        problem = wording.get(first["type"], first["msg"].removeprefix("Value error, "))
        if named := re.fullmatch(r"field (\S+): (.*)", problem, re.S):  # from a check of the whole record
            place, problem = [*place, named[1]], named[2]
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in place)
        raise (BadField(field[1:], problem) if field else Refusal(400, problem)) from error
