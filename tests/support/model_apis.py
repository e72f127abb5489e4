"""The three chat APIs behind one face, so that a test of the shared machinery runs against each real client."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from operator import attrgetter

import pytest

from support import provider as wire

_JSON = (".messages", "_instructions", ".definitions", ".documents", ".call.arguments", ".call.result")
QUESTION = [{"role": "user", "content": "Hi"}]


@dataclass(frozen=True)
class ModelApi:
    name: str
    library: str
    path: str
    arguments: Callable
    body: Callable
    events: Callable
    text_of: Callable
    error_event: dict

    def client(self, provider, *, is_async=False, **options):
        if self.library == "openai":
            from openai import AsyncOpenAI as Async
            from openai import OpenAI as Sync
        else:
            from anthropic import Anthropic as Sync
            from anthropic import AsyncAnthropic as Async
        options = {"api_key": "key", "base_url": provider.url, "max_retries": 0, **options}
        if "http_client" not in options:
            library = import_module(self.library)
            # Plain HTTP needs no certificates, and loading them takes longer than a test.
            Http = library.DefaultAsyncHttpxClient if is_async else library.DefaultHttpxClient
            options["http_client"] = Http(verify=False, trust_env=False)
        return (Async if is_async else Sync)(**options)

    def resource(self, provider, **options):
        return attrgetter(self.path)(self.client(provider, **options))

    def request(self, messages=QUESTION, **options):
        return {"model": "model", **self.arguments(messages), **options}

    def events_until(self, word, *pieces):
        """The events of a reply, up to the one that carries this word."""
        events = self.events(*pieces)
        return events[: next(at for at, event in enumerate(events) if word in str(event)) + 1]


CHAT = ModelApi(
    "chat",
    "openai",
    "chat.completions",
    lambda messages: {"messages": messages},
    wire.chat_completion,
    wire.chat_events,
    lambda chunk: chunk.choices and chunk.choices[0].delta.content,
    {"error": {"type": "overloaded", "message": "Try later"}},
)
RESPONSES = ModelApi(
    "responses",
    "openai",
    "responses",
    lambda messages: {"input": messages},
    lambda text: wire.response(wire.output_text(text)),
    wire.response_events,
    lambda event: getattr(event, "delta", None),
    {"type": "error", "error": {"type": "overloaded", "message": "Try later"}},
)
ANTHROPIC = ModelApi(
    "anthropic",
    "anthropic",
    "messages",
    lambda messages: {"messages": messages, "max_tokens": 100},
    lambda text: wire.anthropic_message({"type": "text", "text": text}),
    wire.anthropic_events,
    lambda event: getattr(getattr(event, "delta", None), "text", None),
    {"type": "error", "error": {"type": "overloaded", "message": "Try later"}},
)
ALL = [CHAT, RESPONSES, ANTHROPIC]


@pytest.fixture(scope="module")
def provider():
    with wire.Provider() as server:
        yield server


def attributes_of(span):
    """With the attributes that hold JSON decoded."""
    return {name: span.json(name) if name.endswith(_JSON) else value for name, value in span.attributes.items()}


def reply_text(span):
    [message] = span.json("gen_ai.output.messages")
    return "".join(part["content"] for part in message["parts"])
