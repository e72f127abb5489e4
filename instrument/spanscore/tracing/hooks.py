"""Wraps a function of the standard library or of OpenTelemetry until `shutdown()`."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any


def wrap(undo: ExitStack, owner: object, name: str, around: Callable[..., Any]) -> None:
    """Calls become `around(original, *args, **kwargs)`."""
    original = getattr(owner, name)
    is_on = True

    @wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs) if is_on else original(*args, **kwargs)

    def remove() -> None:
        nonlocal is_on
        is_on = False  # enough by itself where another library has since wrapped ours
        if getattr(owner, name) is wrapper:
            setattr(owner, name, original)

    setattr(owner, name, wrapper)
    undo.callback(remove)
