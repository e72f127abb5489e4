import asyncio
import threading
from functools import partial
from queue import Queue

import pytest
from fastapi import FastAPI, WebSocket
from fastapi.testclient import TestClient

import spanscore


@spanscore.agent
def answer(question):
    return question.upper()


@pytest.mark.parametrize("in_another_task", [False, True])
def test_each_message_that_leads_to_work_is_a_trace(tracing, in_another_task):
    api = FastAPI()

    @api.websocket("/chat")
    async def chat(socket: WebSocket):
        async def reply(text):
            await socket.send_text("pong" if text == "ping" else answer(text))

        await socket.accept()
        with spanscore.session("visit"):
            async with asyncio.TaskGroup() as tasks:
                async for text in socket.iter_text():
                    tasks.create_task(reply(text)) if in_another_task else await reply(text)

    with TestClient(api).websocket_connect("/chat") as socket:
        for text, expected in [("one", "ONE"), ("ping", "pong"), ("two", "TWO")]:
            socket.send_text(text)
            assert socket.receive_text() == expected

    messages, turns = tracing.spans("WS /chat message"), tracing.spans("invoke_agent answer")
    assert [turn.parent_id for turn in turns] == [message.span_id for message in messages]
    assert [(span.parent_id, span.attributes["gen_ai.conversation.id"]) for span in messages] == [(None, "visit")] * 2


def body(path):
    if path == "fail":
        answer("first")
        raise LookupError("no such order")
    if path == "health":
        return iter(["ok"])
    answer("first")
    return (answer(word) for word in ("second", "third"))


def flask_get(path, headers):
    import flask

    app = flask.Flask(__name__)
    app.get("/<path>")(lambda path: flask.Response(body(path)))
    return app.test_client().get(f"/{path}", headers=headers).text


def starlette_get(path, headers):
    from starlette.applications import Starlette
    from starlette.responses import StreamingResponse
    from starlette.routing import Route

    app = Starlette(routes=[Route("/{path}", lambda request: StreamingResponse(body(path)))])
    return TestClient(app, raise_server_exceptions=False).get(f"/{path}", headers=headers).text


def django_get(path, headers, is_async=False):
    import django
    from django import http, test, urls
    from django.conf import settings

    class Routes:
        urlpatterns = (urls.path("<path>", lambda request, path: http.StreamingHttpResponse(body(path))),)

    if not settings.configured:
        settings.configure(ALLOWED_HOSTS=["*"], ROOT_URLCONF=Routes, SECRET_KEY="test", LOGGING_CONFIG=None)
        django.setup()
    reply = (test.AsyncClient if is_async else test.Client)(raise_request_exception=False).get(
        f"/{path}", headers=headers
    )
    return (asyncio.run(reply) if is_async else reply).getvalue().decode()


@pytest.mark.parametrize("get", [flask_get, starlette_get, django_get, partial(django_get, is_async=True)])
def test_each_request_that_leads_to_work_is_one_trace(tracing, get):
    assert get("health", {}) == "ok"
    assert tracing.spans() == []
    assert get("chat", {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}) == "SECONDTHIRD"
    request, *work = tracing.spans()
    assert (request.trace_id, request.parent_id, request.error) == ("a" * 32, "b" * 16, None)
    assert [span.parent_id for span in work] == [request.span_id] * 3
    get("fail", {})
    failed, _ = tracing.spans()[4:]
    assert (failed.parent_id, bool(failed.error)) == (None, True)


def test_a_worker_that_a_request_started_does_not_stay_in_it(tracing):
    import flask

    app, jobs = flask.Flask(__name__), Queue()
    worker = threading.Thread(target=lambda: answer(jobs.get()), daemon=True)
    app.get("/")(lambda: worker.start() or "started")
    app.test_client().get("/")
    jobs.put("later")
    worker.join(30)
    assert tracing.one().parent_id is None
