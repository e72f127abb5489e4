"""Reads the values of an address or a form, and says plainly what is wrong with one."""

import re
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import inspect

from spanscore.errors import SpanscoreError
from spanscore_console.escaping import one_line

T = TypeVar("T")
Params = Mapping[str, str]
"""A request's query, form and path parameters, without the empty ones."""


class BadParam(SpanscoreError):
    """If it is in the address, the page is shown without it."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def read_params(params: Params, shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape, strict=False)
    except msgspec.ValidationError as error:
        described = inspect.type_info(shape)
        assert isinstance(described, inspect.StructType)
        [name] = re.findall(r"`(?:\$\.)?(\w+)`$", str(error))
        if name not in params:
            raise SpanscoreError(f"the address or form lacks “{name}”") from error
        allowed = next(_allowed(field.type) for field in described.fields if field.name == name)
        raise BadParam(name, f"“{name}” takes {allowed}, not “{one_line(params[name], 60)}”") from error


def url(path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, safe=':')}" if given else path


def _allowed(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType():
            return " or ".join(_allowed(one) for one in kind.types if not isinstance(one, inspect.NoneType))
        case inspect.LiteralType():
            return ("one of " if kind.values[1:] else "") + ", ".join(map(str, kind.values))
        case inspect.IntType() | inspect.FloatType():
            limits = {"from": kind.ge, "to": kind.le, "to below": kind.lt}
            return " ".join(["a number", *(f"{word} {limit:,}" for word, limit in limits.items() if limit is not None)])
        case inspect.StrType():
            return f"up to {kind.max_length} characters"
        case _:
            return "true or false"
