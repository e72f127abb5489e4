"""The OpenAI and Anthropic clients, which are generated from one template and so are patched alike.

Every resource, helper and raw-response form ends in the base client's `request`. Patching there, and not the resources,
also reaches clients and bound methods that were made before `init()`.

If `init()` made the tracer provider, Anthropic's SDK makes neither a span of its own nor a traceparent header. If the
app has its own provider, or gives the client one, the SDK's span stays, as a child of ours.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from opentelemetry import context, trace

from spanscore import conventions
from spanscore.guard import guarded
from spanscore.integrations import bodies
from spanscore.integrations.apis.anthropic_messages import MESSAGES
from spanscore.integrations.apis.openai_chat import CHAT, TEXT_COMPLETION
from spanscore.integrations.apis.openai_embeddings import EMBEDDINGS
from spanscore.integrations.apis.openai_responses import RESPONSES
from spanscore.integrations.model_call import ModelCall, decode, start_call

_APIS = {
    "/chat/completions": CHAT,
    "/completions": TEXT_COMPLETION,
    "/responses": RESPONSES,
    "/embeddings": EMBEDDINGS,
    "/v1/messages": MESSAGES,
}


@dataclass(slots=True)
class _Exchange:
    """A call while the SDK is making it, with the HTTP request and response of its latest attempt.

    A request that is not traced has one too, so that it cannot pass for a traced one whose hook or middleware made it.
    """

    client: Any
    options: Any
    call: ModelCall | None = None
    request: Any = None
    response: Any = None
    result: Any = None
    _tokens: Any = None

    def __enter__(self) -> Self:
        self._tokens = _exchange.set(self), self.call and context.attach(self.call.span.context)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, GeneratorExit):  # a coroutine that is collected unfinished has lost its context
            _exchange.reset(self._tokens[0])
            if self.call:
                context.detach(self._tokens[1])
        if self.call and self.call.span.is_recording and not self._hand_over(self.call, error):
            self.call.end(error)

    @guarded
    def _hand_over(self, call: ModelCall, error: BaseException | None) -> bool:
        """Records what is known by now. True if the app has yet to read the body, which will then end the span."""
        if self.request is not None:
            call.record_request(decode(self.request.content), size=len(self.request.content))
        if call.is_stream and error is None:
            # Middleware may have put a response of its own in place of the one that the server sent.
            bodies.watch(getattr(self.result, "http_response", None) or self.result.response, call)
            return True
        if self.response is None or call.is_stream:
            return False
        if self.response.is_closed:
            call.record_body(self.response.content)
        elif error is None:
            bodies.watch(self.response, call)
            return True
        return False


_exchange: ContextVar[_Exchange | None] = ContextVar("spanscore-exchange", default=None)


@cache
def _provider(client_class: type) -> str:
    if any(base.__name__ == "BaseAzureClient" for base in client_class.__mro__):
        return "azure.ai.openai"
    is_anthropic = any(base.__module__.startswith("anthropic.") for base in client_class.__mro__)
    return getattr(client_class, "_gen_ai_provider_name", "anthropic" if is_anthropic else "openai")


@guarded
def _start_call(client: Any, options: Any, *, stream: bool) -> ModelCall | None:
    api = _APIS.get(options.url.partition("?")[0])
    if api is None or options.method.lower() != "post":
        return None
    model = options.json_data.get("model") if isinstance(options.json_data, Mapping) else None
    call = start_call(api, _provider(client.__class__), model, client.base_url, stream=stream)
    if call and api is MESSAGES:
        call.span.set(conventions.CONVERSATION_ID, getattr(client, "_open_telemetry", {}).get("conversation_id"))
    return call


def _begin(
    client: Any, cast_to: object = None, options: Any = None, *_: object, stream: bool = False, **__: object
) -> AbstractContextManager[_Exchange]:
    outer = _exchange.get()
    if outer and outer.options is options:  # a subclass's `request`, also patched, has called its base's
        return nullcontext(outer)
    return _Exchange(client, options, _start_call(client, options, stream=stream))


def _request(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _begin(client, *args, **kwargs) as exchange:
        exchange.result = wrapped(*args, **kwargs)
    return exchange.result


async def _request_async(
    wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    with _begin(client, *args, **kwargs) as exchange:
        exchange.result = await wrapped(*args, **kwargs)
    return exchange.result


def _build_request(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request = wrapped(*args, **kwargs)
    if exchange := _exchange.get():
        exchange.request = request
    return request


def _process_response(wrapped: Callable[..., Any], client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if exchange := _exchange.get():
        exchange.response = kwargs.get("response")
    return wrapped(*args, **kwargs)


def _start_sdk_span(wrapped: Callable[..., Any], _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Anthropic's SDK takes any tracer provider as a request for its own span and for a traceparent header.

    While the global provider is a proxy, the app has not set one, and the one that the SDK sees is ours.
    """
    exchange = _exchange.get()
    has_own = exchange and "tracer_provider" in getattr(exchange.client, "_open_telemetry", ())
    if not has_own and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None
    return wrapped(*args, **kwargs)


_CLIENT = {
    "SyncAPIClient.request": _request,
    "AsyncAPIClient.request": _request_async,
    "BaseClient._build_request": _build_request,
    "SyncAPIClient._process_response": _process_response,
    "AsyncAPIClient._process_response": _process_response,
}
WRAPPERS = {
    "openai._base_client": _CLIENT,
    # Some instrumentors put a wrapper of the base's unpatched `request` on these, which would go around ours.
    "openai._client": {"OpenAI.request": _request, "AsyncOpenAI.request": _request_async},
    "anthropic._base_client": {**_CLIENT, "start_api_call_span": _start_sdk_span},
}
