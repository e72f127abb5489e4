"""The LiteLLM calls that are not read on the wire: those in a format of the provider's own, and mocked ones.

LiteLLM reports a call only after it has returned, from another thread or task, which is why the wire comes first.
"""

from collections.abc import Callable
from datetime import datetime
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from litellm.integrations.custom_logger import CustomLogger
from opentelemetry.context import Context, get_current

from spanscore import ambient
from spanscore.guard import guarded
from spanscore.integrations.apis.openai_chat import CHAT
from spanscore.integrations.apis.routes import routes_for
from spanscore.integrations.model_call import start_call, was_seen

_CALL_TYPES = ("completion", "acompletion", "anthropic_messages")
_MAX_WAITING = 1000
_contexts: dict[str, Context] = {}
"""The caller's, by LiteLLM's id of the call."""


def _ns(moment: datetime) -> int:
    return int(moment.timestamp() * 1e9)


def _is_surely_read(details: dict[str, Any]) -> bool:
    """Listening for a call's end costs LiteLLM a thread's work, so most applications are spared it."""
    url = (details.get("additional_args") or {}).get("api_base")
    if not url or details["call_type"] == "anthropic_messages":  # which may be sent by compiled code
        return False
    is_routed = isinstance(url, str) and routes_for(urlsplit(url).path)
    return bool(is_routed) or details.get("custom_llm_provider") in ("openai", "azure")


@guarded
def _record(details: dict[str, Any], start_time: datetime, end_time: datetime) -> None:
    context = _contexts.pop(details.get("litellm_call_id") or "", None)
    logged = details.get("standard_logging_object")
    if context is None or not logged or logged.get("cache_hit"):
        return
    model, host = details["model"], urlsplit(logged.get("api_base") or "").hostname
    if was_seen(model, host, _ns(start_time), _ns(end_time)):
        return
    provider = details.get("custom_llm_provider") or "litellm"
    with ambient.entered(context):
        call = start_call(CHAT, provider, model, None, stream=False, start_time=_ns(start_time))
    if call:
        call.record_request({**(details.get("optional_params") or {}), "model": model, "messages": details["messages"]})
        call.record_reply(logged["response"] if isinstance(logged["response"], dict) else {})
        call.end(details.get("exception"), end_time=_ns(end_time))


class Spanscore(CustomLogger):  # type: ignore[misc]
    def __init__(self, litellm: ModuleType) -> None:
        super().__init__()
        self._litellm = litellm

    def log_pre_api_call(self, model: str, messages: object, kwargs: dict[str, Any]) -> None:
        if kwargs.get("call_type") not in _CALL_TYPES or _is_surely_read(kwargs):
            return
        if len(_contexts) > _MAX_WAITING:  # streams that were never read to their end
            _contexts.pop(next(iter(_contexts)), None)
        _contexts[kwargs["litellm_call_id"]] = get_current()
        # Applications assign their own lists of these, at any time.
        manager = self._litellm.logging_callback_manager
        if self not in self._litellm.success_callback:
            manager.add_litellm_success_callback(self)
            manager.add_litellm_async_success_callback(self)
        if self not in self._litellm.failure_callback:
            manager.add_litellm_failure_callback(self)
            manager.add_litellm_async_failure_callback(self)

    def log_success_event(self, kwargs: Any, response_obj: object, start_time: datetime, end_time: datetime) -> None:
        _record(kwargs, start_time, end_time)

    async def async_log_success_event(
        self, kwargs: Any, response_obj: object, start_time: datetime, end_time: datetime
    ) -> None:
        _record(kwargs, start_time, end_time)

    log_failure_event = log_success_event
    async_log_failure_event = async_log_success_event


def _listen(litellm: ModuleType) -> Callable[[], None]:
    ours = Spanscore(litellm)
    litellm.logging_callback_manager.add_litellm_input_callback(ours)

    def remove() -> None:
        for name in ("input", "success", "failure", "_async_success", "_async_failure"):
            if ours in (callbacks := getattr(litellm, f"{name}_callback")):
                callbacks.remove(ours)

    return remove


HOOKS = {"litellm": _listen}
