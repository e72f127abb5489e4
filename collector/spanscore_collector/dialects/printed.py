"""Lists and dicts as pandas writes them into a cell: Python's repr, or NumPy's, which has no commas."""

import ast
import re
import warnings
from typing import Any

STARTS = ("[", "{", "array([")

_TOKEN = re.compile(
    r"""(?P<value>[bu]?'(?:[^'\\\n]|\\.)*+'|[bu]?"(?:[^"\\\n]|\\.)*+"|[-+]?[\w.]++(?:(?<=\de)[-+]\d+)?)(?P<call>\()?"""
    r"""|(?P<opening>[\[({])|(?P<closing>[\])}])|\S"""
)
_WRAPPER = re.compile(r"(np\.)?array|np\.(str_|bool_?|u?int\d+|float\d+)")
_NAMED = {"nan": None, "NaN": None, "True_": True, "False_": False}


class Shortened(ValueError):
    def __init__(self) -> None:
        super().__init__(
            'NumPy wrote "..." in place of some items; save the file as JSON lines or convert it to a list'
        )


def read_printed(text: str) -> Any:
    """Raises ValueError or SyntaxError for other text. Nothing is evaluated."""
    with warnings.catch_warnings(action="ignore"):  # about backslashes in the text
        return _value(ast.parse(_with_commas(text.strip()), mode="eval").body)


def _with_commas(text: str) -> str:
    """Python would read two texts with only a space between them as one."""
    pieces: list[str] = []
    depth, end, follows_value = 0, 0, False
    for token in _TOKEN.finditer(text):
        gap = text[end : token.start()]
        if token[0] in "'\"":
            raise ValueError("a quote is not closed")
        if depth > 0 and gap and follows_value and (token["value"] or token["opening"]):
            gap = ", "
        pieces += [gap, token[0]]
        depth += bool(token["opening"] or token["call"]) - bool(token["closing"])
        end, follows_value = token.end(), bool(token["closing"] or (token["value"] and not token["call"]))
    return "".join(pieces)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            # NumPy keeps three items on each side.
            if len(items) == 7 and isinstance(items[3], ast.Constant) and items[3].value is ...:
                raise Shortened
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {_value(key): _value(item) for key, item in zip(keys, values, strict=True)}
        case ast.Call(func=function, args=[only]) if _WRAPPER.fullmatch(ast.unparse(function)):
            return _value(only)
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np"), attr=name) if name in _NAMED:
            return _NAMED[name]
        case ast.Set(elts=items):
            return [_value(item) for item in items]
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    raise ValueError("not a literal")
