"""Who called the model: a framework, whose tools replay answers, or a loop of the application's own."""

import sys
import traceback
from itertools import takewhile
from types import FrameType

_AGENT_FRAMEWORKS = ("agents.run", "crewai", "dspy", "google.adk", "pydantic_ai", "strands")
_LOOP_RUNNERS = ("agents.", "langchain", "llama_index", *_AGENT_FRAMEWORKS)


def is_frameworks_call() -> bool:
    """An agent framework may leave the call to a thread or task of a library's, in which neither has a frame."""
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    if any(_is_installed(frame) and _module(frame).startswith(_LOOP_RUNNERS) for frame in frames):
        return True
    of_this_task = takewhile(lambda frame: _module(frame) != "asyncio.events", frames)
    return any(name in sys.modules for name in _AGENT_FRAMEWORKS) and not any(map(_is_applications, of_this_task))


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _is_installed(frame: FrameType) -> bool:
    return "site-packages" in frame.f_code.co_filename or "dist-packages" in frame.f_code.co_filename


def _is_applications(frame: FrameType) -> bool:
    package = _module(frame).partition(".")[0]
    return not (_is_installed(frame) or package in sys.stdlib_module_names or package.startswith("spanscore"))
