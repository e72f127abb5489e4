import functools
import json
import subprocess
import sys

import pytest
import wrapt

import spanscore
from spanscore import inbox, integrations
from spanscore.paths import inbox_path
from spanscore.recording import record
from support.model_apis import CHAT, reply_text
from support.provider import streamed, whole
from support.tracing import read_spans

APP = """
import os, sys, spanscore
spanscore.init(db="app.duckdb")
print(*{"openai", "anthropic", "httpx2", "chromadb", "qdrant_client", "langchain_core", "mcp"} & {*sys.modules})
spanscore.shutdown()
spanscore.init(db="app.duckdb")

from openai import OpenAI
stream = OpenAI(api_key="key", base_url=sys.argv[1]).chat.completions.create(model="model", messages=[], stream=True)
next(stream), next(stream)
if hasattr(os, "fork"):
    if os.fork() == 0:
        spanscore.shutdown()
        os._exit(0)
    os.wait()
"""


@pytest.fixture
def ask(provider):
    provider.answer(whole(CHAT.body("Hello")))
    return functools.partial(CHAT.resource(provider).create, **CHAT.request())


def test_a_library_imported_after_init_is_traced_and_its_open_stream_survives_exit_once(provider, tmp_path):
    provider.answer(streamed(CHAT.events("Hel", "lo")))
    app = subprocess.run([sys.executable, "-c", APP, provider.url], capture_output=True, text=True, timeout=120)

    assert (app.returncode, app.stdout.strip(), app.stderr) == (0, "", "")
    [span] = read_spans(*(path.read_bytes() for path in inbox.waiting(inbox_path(tmp_path / "app.duckdb"))))
    assert reply_text(span) == "Hel"


def test_a_method_bound_before_init_is_traced(ask, tracing):
    ask()
    assert reply_text(tracing.one()) == "Hello"


def test_installing_twice_traces_once(ask, tracing):
    integrations.install()
    integrations.install()
    ask()
    assert len(tracing.spans()) == 1


def test_uninstalling_puts_the_original_functions_back(ask, tracing):
    from httpx2 import Response
    from openai._base_client import SyncAPIClient

    def functions():
        return [vars(SyncAPIClient)["request"], vars(Response)["close"]]

    originals = [function.__wrapped__ for function in functions()]
    integrations.uninstall()
    integrations.uninstall()
    ask()
    assert all(now is original for now, original in zip(functions(), originals, strict=True))
    assert tracing.spans() == []

    integrations.install()
    ask()
    assert len(tracing.spans()) == 1


@pytest.mark.parametrize("style", ["wrapt", "functools", "bare"])
def test_another_instrumentors_wrapper_outlives_ours(ask, tracing, style):
    from openai._base_client import SyncAPIClient

    seen, ours = [], vars(SyncAPIClient)["request"]
    original = ours.__wrapped__

    def theirs(self, *args, **kwargs):
        seen.append(style)
        return ours.__get__(self)(*args, **kwargs)

    def around(wrapped, instance, args, kwargs):
        seen.append(style)
        return wrapped(*args, **kwargs)

    if style == "wrapt":
        SyncAPIClient.request = wrapt.FunctionWrapper(ours, around)
    else:
        SyncAPIClient.request = functools.wraps(ours)(theirs) if style == "functools" else theirs
    try:
        counts = []
        for step in (integrations.install, integrations.uninstall, integrations.install):
            step()
            ask()
            counts.append((len(seen), len(tracing.spans())))
        assert counts == [(1, 1), (2, 1), (3, 2)]
    finally:
        integrations.uninstall()
        SyncAPIClient.request = original


@pytest.mark.parametrize("reaches_base", [False, True])
def test_a_wrapper_that_was_on_the_client_class_first_runs_beside_ours(ask, tracing, reaches_base):
    from openai import OpenAI

    integrations.uninstall()
    seen, unpatched = [], OpenAI.request

    def theirs(self, *args, **kwargs):
        seen.append("call")
        return super(OpenAI, self).request(*args, **kwargs) if reaches_base else unpatched(self, *args, **kwargs)

    OpenAI.request = theirs
    try:
        integrations.install()
        ask()
        integrations.uninstall()
        assert (seen, reply_text(tracing.one()), OpenAI.request) == (["call"], "Hello", theirs)
    finally:
        integrations.uninstall()
        del OpenAI.request


def test_a_request_made_by_a_hook_does_not_pass_for_the_call(provider, tracing):
    import httpx2

    def moderate(response):
        CHAT.client(provider).moderations.create(input="Other")

    provider.answer(whole(CHAT.body("Hello")))
    http_client = httpx2.Client(event_hooks={"response": [moderate]}, trust_env=False)
    CHAT.resource(provider, http_client=http_client).create(**CHAT.request())
    assert "Hi" in tracing.one().attributes["gen_ai.input.messages"]


def test_a_client_over_the_older_httpx_is_traced(provider, tracing):
    import httpx

    provider.answer(streamed(CHAT.events("Hel", "lo")))
    list(CHAT.resource(provider, http_client=httpx.Client(trust_env=False)).create(**CHAT.request(stream=True)))
    assert reply_text(tracing.one()) == "Hello"


def test_without_content_a_call_has_its_counts_and_no_text(ask, tracing):
    tracing.init(capture_content=False)
    ask(stop="Secret", tools=[{"type": "function", "function": {"name": "Secret"}}])

    attributes = tracing.one().attributes
    assert (attributes["gen_ai.usage.output_tokens"], attributes["spanscore.content"]) == (12, False)
    assert not any(word in json.dumps(attributes) for word in ("Hi", "Hello", "Secret"))


def test_a_sampled_out_call_works_and_leaves_nothing(ask, tracing):
    tracing.init(sample_rate=0)
    assert ask().id == spanscore.agent(lambda: ask())().id == "reply-1"
    assert tracing.spans() == []


def test_a_recording_has_the_stream_that_was_left_inside_it(provider):
    provider.answer(streamed(CHAT.events("Hel", "lo")))
    with record() as recording:
        stream = CHAT.resource(provider).create(**CHAT.request(stream=True))
        next(chunk for chunk in stream if CHAT.text_of(chunk))
    assert [reply_text(span) for span in read_spans(recording.request())] == ["Hel"]
