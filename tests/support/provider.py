"""A loopback server that answers as a model provider is told to, and the bodies that OpenAI and Anthropic send."""

import gzip
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    chunks: list[bytes]
    content_type: str = "application/json"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    hang_up: bool = False
    """Drops the connection after the last chunk, in the middle of the body."""
    stall: threading.Event | None = None
    """Keeps the body open after the last chunk until it is set."""


def whole(body, *, status=200, zipped=False):
    data = json.dumps(body).encode()
    if zipped:
        return Answer([gzip.compress(data)], status=status, headers={"Content-Encoding": "gzip"})
    return Answer([data], status=status, headers={"Retry-After-Ms": "1"})


def event_bytes(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def streamed(events, **options):
    """All events go out in one write, so the client has received more than the app has read."""
    return Answer([b"".join(map(event_bytes, events))], "text/event-stream", **options)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider = self.server.provider
        body = self.rfile.read(int(self.headers["Content-Length"]))
        provider.requests.append((self.path, dict(self.headers), body))
        answer = provider.answers.pop(0) if len(provider.answers) > 1 else provider.answers[0]
        self.send_response_only(answer.status)
        headers = {"Content-Type": answer.content_type, "Transfer-Encoding": "chunked", "X-Request-Id": "req-1"}
        for name, value in {**headers, **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in answer.chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if answer.stall:
            answer.stall.wait(60)
        if answer.hang_up:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # the client left its stream

    def log_message(self, *args):
        pass


class Provider:
    def __init__(self):
        self.answers = []
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def answer(self, *answers):
        """Gives these answers in turn, and the last one from then on."""
        self.answers = list(answers)
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()


CHAT_USAGE = {
    "prompt_tokens": 30,
    "completion_tokens": 12,
    "total_tokens": 42,
    "prompt_tokens_details": {"cached_tokens": 20},
    "completion_tokens_details": {"reasoning_tokens": 4},
}
_CHAT_HEAD = {"id": "reply-1", "created": 1, "model": "model-2027"}


def chat_completion(content="Hello there", *, finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    choices = [{**choice, "finish_reason": finish_reason}]
    return {**_CHAT_HEAD, "object": "chat.completion", "choices": choices, "usage": CHAT_USAGE}


def chat_chunk(delta, *, index=0, finish_reason=None):
    choices = [{"index": index, "delta": delta, "finish_reason": finish_reason}]
    return {**_CHAT_HEAD, "object": "chat.completion.chunk", "choices": choices}


def chat_events(*pieces):
    return [
        chat_chunk({"role": "assistant", "content": ""}),
        *(chat_chunk({"content": piece}) for piece in pieces),
        chat_chunk({}, finish_reason="stop"),
        {**chat_chunk({}), "choices": [], "usage": CHAT_USAGE},
        "[DONE]",
    ]


def output_text(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg-1", "role": "assistant", "status": "completed", "content": content}


def response(*output, status="completed", **fields):
    usage = {
        "input_tokens": 30,
        "output_tokens": 12,
        "total_tokens": 42,
        "input_tokens_details": {"cached_tokens": 20},
        "output_tokens_details": {"reasoning_tokens": 4},
    }
    head = {"id": "reply-1", "object": "response", "created_at": 1, "model": "model-2027", "status": status}
    return {**head, "output": list(output), "usage": usage, **fields}


def response_events(*pieces):
    item = output_text("".join(pieces))
    place = {"item_id": "msg-1", "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": response(status="in_progress", usage=None)},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": output_text("")["content"][0]},
        *({"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []} for piece in pieces),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response(item)},
    ]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def anthropic_message(*content, stop_reason="end_turn", **usage):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 12, **usage}
    head = {"id": "reply-1", "type": "message", "role": "assistant", "model": "model-2027"}
    return {**head, "content": list(content), "stop_reason": stop_reason, "usage": usage}


def anthropic_block_events(*blocks, stop_reason="end_turn", **usage):
    """Each block is its opening value and its deltas."""
    events = [{"type": "message_start", "message": anthropic_message(stop_reason=None, output_tokens=1, **usage)}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events += [{"type": "content_block_stop", "index": index}, {"type": "ping"}]
    totals = {"input_tokens": None, "output_tokens": 12}
    last = {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": totals}
    return [*events, last, {"type": "message_stop"}]


def anthropic_events(*pieces):
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    return anthropic_block_events(({"type": "text", "text": ""}, deltas))
