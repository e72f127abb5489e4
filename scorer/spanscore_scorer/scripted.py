"""A stand-in for a model: an OpenAI-compatible server on loopback whose replies come from a function."""

import json
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Request = dict[str, Any]
Message = dict[str, Any]

CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Failure:
    """An HTTP error, in the shape of OpenAI's."""

    status: int
    message: str = "scripted failure"
    code: str | None = None
    param: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


Reply = str | Message | Failure


def tool_call(name: str, /, **arguments: Any) -> Message:
    """A reply that asks for one tool."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}]}


class ScriptedModel:
    """Serves chat completions while its `with` block runs; give `base_url` to an OpenAI client or a judge.

    `reply` gets the request's JSON and returns the text, an assistant message (which may carry a `finish_reason`)
    or a `Failure`. Requests are served on threads, so it may sleep.
    """

    def __init__(self, reply: Callable[[Request], Reply]) -> None:
        self.reply = reply
        self.requests: list[Request] = []

    def __enter__(self) -> Self:
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    model: ScriptedModel


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.model.requests.append(request)
        reply = self.server.model.reply(request)
        if isinstance(reply, Failure):
            error = {"message": reply.message, "type": "scripted", "code": reply.code, "param": reply.param}
            self._send(reply.status, json.dumps({"error": error}), reply.headers)
        elif request.get("stream"):
            self._send(200, _event_stream(_completion(request, reply)), {"Content-Type": "text/event-stream"})
        else:
            self._send(200, json.dumps(_completion(request, reply)), {})

    def _send(self, status: int, text: str, headers: Mapping[str, str]) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        try:
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:  # the client gave up waiting
            self.close_connection = True

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _completion(request: Request, reply: str | Message) -> dict[str, Any]:
    message = {"role": "assistant", "content": None, **({"content": reply} if isinstance(reply, str) else reply)}
    finish_reason = message.pop("finish_reason", "tool_calls" if message.get("tool_calls") else "stop")
    prompt, completion = (len(json.dumps(part)) // CHARS_PER_TOKEN for part in (request.get("messages"), message))
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion},
    }


def _event_stream(completion: dict[str, Any]) -> str:
    """The completion a word a chunk, then its tool calls, then its usage."""
    [choice] = completion["choices"]
    first, *rest = (choice["message"]["content"] or "").split(" ")
    deltas = [{"role": "assistant", "content": first}, *({"content": " " + word} for word in rest)]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        deltas.append({"tool_calls": [{"index": index, **call}]})
    head = {**completion, "object": "chat.completion.chunk", "usage": None}
    chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    chunks.append({**head, "choices": [last], "usage": completion["usage"]})
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
