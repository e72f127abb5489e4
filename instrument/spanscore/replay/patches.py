"""Wraps the places where libraries run tools, beneath every tracer's wrapper, so that a replayed call has its span."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any

import wrapt

from spanscore.integrations.patching import Wrapper

Patch = Callable[[ExitStack, ModuleType], None]


def at(wrappers: dict[str, Wrapper]) -> Patch:
    """The module's functions and methods, by dotted name. One that is missing raises AttributeError."""

    def patch(undo: ExitStack, module: ModuleType) -> None:
        for path, wrapper in wrappers.items():
            owner, _, name = path.rpartition(".")
            wrap(undo, getattr(module, owner) if owner else module, name, wrapper)

    return patch


def in_subclasses(base_name: str, wrappers: dict[str, Wrapper]) -> Patch:
    """For methods that subclasses override: those that exist, and those that are defined later."""

    def patch(undo: ExitStack, module: ModuleType) -> None:
        base, seen = getattr(module, base_name), set()

        def patch_class(kind: type) -> None:
            if kind not in seen:
                seen.add(kind)
                for name, wrapper in wrappers.items():
                    if name in vars(kind):
                        wrap(undo, kind, name, wrapper)
                subclasses: list[type] = type.__subclasses__(kind)
                for subclass in subclasses:
                    patch_class(subclass)

        def on_subclass(kind: type, /, **options: Any) -> None:
            (own.__get__(None, kind) if own else super(base, kind).__init_subclass__)(**options)
            patch_class(kind)

        if not any(hasattr(base, name) for name in wrappers):
            raise AttributeError(f"{base_name} has none of {', '.join(wrappers)}")
        own = vars(base).get("__init_subclass__")
        base.__init_subclass__ = classmethod(on_subclass)
        undo.callback(
            partial(setattr, base, "__init_subclass__", own) if own else partial(delattr, base, "__init_subclass__")
        )
        patch_class(base)

    return patch


def wrap(undo: ExitStack, owner: Any, name: str, wrapper: Wrapper) -> None:
    if name not in vars(owner):
        raise AttributeError(f"{owner.__name__} has no {name}")
    above, current = None, vars(owner)[name]
    while isinstance(current, wrapt.FunctionWrapper):
        above, current = current, current.__wrapped__
    ours = wrapt.FunctionWrapper(current, wrapper)
    if above is None:
        setattr(owner, name, ours)
    else:
        above.__wrapped__ = ours
    undo.callback(wrapt.unwrap_object, owner, name, ours, missing_ok=True)
