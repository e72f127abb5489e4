import asyncio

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
