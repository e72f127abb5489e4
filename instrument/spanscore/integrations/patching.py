"""Wraps a library's functions whenever it is imported, and takes the wrappers off again."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import wrapt

from spanscore.guard import guarded

Wrapper = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]
"""wrapt's signature: the wrapped function, its instance, and the call's arguments."""


@dataclass
class _Patch:
    module: ModuleType
    name: str
    wrapper: Wrapper
    handle: Any = None
    live: bool = True

    def apply(self) -> None:
        # A wrapper that cannot be taken off, or that someone holds on to, must still fall silent.
        self.handle = wrapt.wrap_object(
            self.module, self.name, wrapt.FunctionWrapper, (self.wrapper, lambda: self.live)
        )

    def remove(self) -> None:
        self.live = False
        with suppress(wrapt.WrapperNotOutermostError):
            wrapt.unwrap_object(self.module, self.name, self.handle, missing_ok=True)


class Patcher:
    """Keeps a set of libraries patched between `install()` and `uninstall()`.

    `integrations` maps a library's module to ours, whose `WRAPPERS[library's module]` maps dotted names to wrappers.
    For a library that takes listeners, `HOOKS[library's module]` adds ours and returns what removes it.
    Where an application may have a module of the same name, `is_library(module)` tells them apart.
    Ours is loaded only once the library's is, so an app pays for the libraries that it uses.
    """

    def __init__(self, integrations: Mapping[str, str]) -> None:
        self._integrations = integrations
        self._installed = False
        self._awaited: set[str] = set()
        self._undo: dict[str, list[Callable[[], object]]] = {}
        """For each module of a library, what takes each of our changes off."""
        self._lock = threading.RLock()

    def install(self) -> None:
        with self._lock:
            self._installed = True
            # wrapt cannot withdraw a hook, so one left from an earlier install serves this one too.
            modules = [name for name in self._integrations if name not in self._awaited]
            self._awaited.update(modules)
        for name in modules:
            wrapt.register_post_import_hook(self._patch, name)

    def uninstall(self) -> None:
        with self._lock:
            self._installed = False
            while self._undo:
                for remove in self._undo.popitem()[1]:
                    remove()

    @guarded
    def _patch(self, module: ModuleType) -> None:
        # Imported outside the lock: another thread may hold an import lock and be waiting for ours.
        ours = import_module(self._integrations[module.__name__])
        if hasattr(ours, "is_library") and not ours.is_library(module):
            return
        wrappers = getattr(ours, "WRAPPERS", {}).get(module.__name__, {})
        hook = getattr(ours, "HOOKS", {}).get(module.__name__)
        with self._lock:
            self._awaited.discard(module.__name__)
            if not self._installed or module.__name__ in self._undo:
                return
            undo = self._undo[module.__name__] = []
            if hook and (remove := hook(module)):
                undo.append(remove)
            for name, wrapper in wrappers.items():
                with suppress(wrapt.PathResolutionError):  # not in this version of the library
                    owner, attribute, _ = wrapt.resolve_path(module, name)
                    if attribute in vars(owner):  # wrapping an inherited method would hide later patches of its base
                        patch = _Patch(module, name, wrapper)
                        patch.apply()
                        undo.append(patch.remove)
