"""Objects that a producer recorded by `repr()` or `str()`. They are read as data, and never evaluated."""

import ast
import re
import warnings
from typing import Any

MAX_REPR_CHARS = 100_000

_CLASS = r"_?[A-Z]\w{0,40}[a-z]\w{0,40}"
_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_OPAQUE = re.compile(
    r"<[\w.]+( (object|at 0x)[^>]*| \[\d+[^\]]*\])?>$|<(\w+ ){1,2}[^\n]{0,200} at 0x\w+>+$|<(class '|bound method )"
    r"|\[object \w+\]$|RunResult(Streaming)?:\n- "
    rf"|(?:[a-z]\w*\.)+[A-Z][\w$]*@[0-9a-f]{{4,8}}$|{_CLASS} ?\[\w+=.*\]$"  # Java's objects and records
    rf"|<{_CLASS}\(.*\)>$"
)
_CALL = re.compile(
    rf"(?:[\[(]|\{{'\w+': \[?)?(?:{_CLASS}|namespace)\((?:(?:\n +)?\w+=|\)$)"
    rf"|b(?:{_STRING})$|\((?:{_STRING}), (?:[\[{{'\"\d]|None|{_CLASS}\().*\)$"  # bytes, and (answer, sources)
)
# How pydantic prints a model: its fields, with spaces between them and no name.
_FIELDS = re.compile(
    rf"(?:[a-z_]\w*=(?:None|True|False|[-\d.]+) )*+[a-z_]\w*="
    rf"(?:(?:{_STRING})(?: [a-z_]\w*=|$)|[A-Z]\w*\(|<\w+\.|\[[\]'A-Z{{]|\{{['}}])"
)
_ANY = re.compile("|".join(form.pattern for form in (_OPAQUE, _CALL, _FIELDS)))
_PIECE = re.compile(rf"{_STRING}|<[\w.]+: ({_STRING}|\d+)>|<[^<>'\"\n]*>|[\[({{]|[\])}}]| (?=[a-z_]\w*=)")


def is_object_repr(text: str) -> bool:
    return _ANY.match(text) is not None


def read_repr(text: str) -> Any:
    """Each object as a dict of its fields, with its class under "type". None if they cannot be told."""
    if len(text) > MAX_REPR_CHARS or _OPAQUE.match(text):
        return None
    source = _as_python(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes in the text
            return _value(ast.parse(source if _CALL.match(text) else f"_({source})", mode="eval").body)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return None


def _as_python(text: str) -> str:
    """With commas between the outermost fields, a value for each enum, and None for other things in angle brackets."""
    depth = 0

    def rewrite(piece: re.Match[str]) -> str:
        nonlocal depth
        first = piece[0][0]
        depth += (first in "[({") - (first in "])}")
        if first == "<":
            return piece[1] or "None"
        return ", " if first == " " and not depth else piece[0]

    return _PIECE.sub(rewrite, text)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return value.encode(errors="replace").decode() if isinstance(value, str) else value
        case ast.Constant(value=bytes() as raw):
            return raw.decode(errors="replace")
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(item) for key, item in zip(keys, values, strict=True)}
        case ast.Call(args=[only], keywords=[]):  # such as UUID('...')
            return _value(only)
        case ast.Call(func=ast.Name(id=name), args=[], keywords=fields):
            return ({} if name == "_" else {"type": name}) | {str(field.arg): _value(field.value) for field in fields}
    return None
