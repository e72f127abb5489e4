"""Switches replay on. It stays on, answering only a replayed run's work, since some of that can outlast the run."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import wrapt

from spanscore.errors import SpanscoreError
from spanscore.replay import answers, decorated
from spanscore.replay.callers import is_frameworks_call
from spanscore.tracing import hooks, interception, propagation

_LIBRARY_MODULES = {
    "crewai": "crewai.tools.base_tool crewai.tools.structured_tool crewai.knowledge.knowledge",
    "dspy": "dspy.adapters.types.tool dspy.retrievers.retrieve dspy.retrievers.embeddings dspy.dsp.colbertv2",
    "google": "google.adk.tools.base_tool google.genai._extra_utils",
    "langchain": "langchain_core.tools.base langchain_core.retrievers",
    "llama_index": "llama_index.core.tools.types llama_index.core.base.base_retriever",
    "mcp": "mcp.client.session mcp.client.client",
    "openai_agents": "agents.run",
    "pydantic_ai": "pydantic_ai.agent",
    "strands": "strands.types.tools",
    "vector_stores": "chromadb.api.models.Collection chromadb.api.models.AsyncCollection "
    "qdrant_client.qdrant_client qdrant_client.async_qdrant_client",
}
"""For each module in `libraries`, the modules whose import loads it."""
_OURS = {theirs: ours for ours, modules in _LIBRARY_MODULES.items() for theirs in modules.split()}

_lock = threading.RLock()
_undo = ExitStack()
_patched: set[str] = set()
_awaited: set[str] = set()


class Stopped(BaseException):
    """Ends an attempt before it runs a tool that replay cannot answer. No `except Exception` may keep it going."""


class _Replaying(interception.Interceptor):
    def allowed(self) -> Sequence[str] | None:
        return answers.allowed_here()

    def stand_in(self, target: interception.Decorated) -> Callable[..., Any]:
        return target.function if self.allowed() is None else partial(decorated.call, target)

    def forbid(self, name: str, why: str) -> None:
        answers.forbid(name, why)

    def check_reply(self, messages: Iterable[Mapping[str, Any]]) -> None:
        """The application's own loop may be about to call a plain function. A framework has tools of its own."""
        if (player := answers.own_player()) is None:
            return
        for part in (part for message in messages for part in message["parts"] if part.get("type") == "tool_call"):
            name = str(part.get("name"))
            is_traced = name in interception.decorated_names or name in player.names
            if not (is_traced or interception.is_named(name, player.allowed) or is_frameworks_call()):
                player.diverge(f"the model asked for {name}, which has no record and no @spanscore.tool")
                raise Stopped(player.divergence)


@contextmanager
def replaying(allowed: Sequence[str], *, claims_threads: bool = False) -> Iterator[None]:
    """For the length of a run. In it, no tool runs for real in this process except for another run, or if `allowed`."""
    with _lock:
        _install()
        answers.runs.append(allowed)
        os.environ[interception.VARIABLE] = json.dumps(list(allowed))
    try:
        yield
    finally:
        with _lock:
            if claims_threads:
                answers.replayed_threads.update(set(threading.enumerate()) - {threading.current_thread()})
            answers.runs.remove(allowed)
            if not answers.runs:
                os.environ.pop(interception.VARIABLE, None)


def has_library() -> bool:
    return any(name in sys.modules for name in _OURS)


def uninstall() -> None:
    """Removes the patches, for a process in which nothing is left of any replayed run."""
    with _lock:
        interception.active = None
        _undo.close()
        _patched.clear()
        answers.replayed_threads.clear()


def _install() -> None:
    if not isinstance(interception.active, _Replaying):
        interception.active = _Replaying()
        propagation.install(_undo)  # the tracer's own goes when the run ends
        hooks.wrap(_undo, threading.Thread, "start", _start_thread)
    for name in _OURS:
        if module := sys.modules.get(name):
            _patch(module)
        elif name not in _awaited:
            _awaited.add(name)
            wrapt.register_post_import_hook(_patch, name)


def _start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
    if answers.own_player() or threading.current_thread() in answers.replayed_threads:
        answers.replayed_threads.add(thread)
    start(thread)


def _patch(module: ModuleType) -> None:
    """Unlike the tracer's patches, one that does not fit is an error: the library's tools would run for real."""
    name = module.__name__
    if name in _patched or not isinstance(interception.active, _Replaying):
        return
    try:
        import_module(f"spanscore.replay.libraries.{_OURS[name]}").PATCHES[name](_undo, module)
    except (AttributeError, ImportError) as error:
        raise SpanscoreError(f"replay cannot intercept the tools of this release of {name}: {error}") from error
    _patched.add(name)
