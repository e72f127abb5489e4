"""A loopback model for a small shop, which speaks each provider's API.

It looks an order up if it has the tool, and then answers: rightly for an order R-n, with a wrong total for W-n.
It refuses any request about an order X-n.
"""

import json
import re
import struct
import threading
import zlib
from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from support import provider as wire

INPUT_TOKENS, OUTPUT_TOKENS = 120, 20
ORDER = re.compile(r"\b[RWX]-\d+")
_HANDOFFS = {
    "transfer_to_orders": {},
    "transfer_to_agent": {"agent_name": "orders"},
    "handoff_to_agent": {"agent_name": "orders", "message": "Yours."},
    "handoff": {"to_agent": "orders", "reason": "Yours."},
}
_ids = count(1)


def answer_for(order):
    return f"Order {order} has shipped with DHL. Its total is {'42.50' if order[0] == 'R' else '97.10'} dollars."


@dataclass
class Turn:
    text: str = ""
    tool: str | None = None
    arguments: dict | None = None

    def __post_init__(self):
        self.id = f"call_{next(_ids)}"
        self.pieces = re.findall(r"\S+\s*", self.text)


def decide(order, body):
    sent = json.dumps(body)
    offered = json.dumps([body.get("tools"), body.get("toolConfig")])
    said = json.dumps([body.get(key) for key in ("messages", "input", "contents")])
    if "You screen" in sent:
        return Turn(json.dumps({"off_topic": "poem" in said, "reasoning": "It asks for 3 things."}))
    if "You route" in sent:
        if "Yours." in said:
            return Turn("Passed on.")
        tool = next(name for name in _HANDOFFS if f'"{name}"' in offered)
        return Turn(tool=tool, arguments=_HANDOFFS[tool])
    has_looked = any(sign in said for sign in ("DHL", "is down", "An error occurred", "has no record"))
    if "Your output fields" in sent:
        return _dspy_turn(order, sent, offered, has_looked)
    if '"lookup_order"' in offered and not has_looked:
        return Turn(tool="lookup_order", arguments={"order_id": order})
    if '"final_result"' in offered:
        return Turn(tool="final_result", arguments={"answer": answer_for(order)})
    return Turn(answer_for(order))


def _dspy_turn(order, sent, offered, has_looked):
    """DSPy lists the fields that it wants, and takes a tool call either natively or as one of them."""
    name, arguments = ("submit", {"answer": answer_for(order)}) if has_looked else ("lookup_order", {"order_id": order})
    known = {"answer": answer_for(order), "tool_calls": json.dumps({"tool_calls": [{"name": name, "args": arguments}]})}
    wanted = re.findall(r"\d\. `(\w+)`", sent.partition("Your output fields")[2].partition("All interactions")[0])
    form = "[[ ## {0} ## ]]\n{1}\n\n" if "[[ ## " in sent else "<{0}>\n{1}\n</{0}>\n"
    text = "".join(form.format(field, known.get(field, "One more step.")) for field in wanted)
    return Turn(text, name, arguments) if '"submit"' in offered else Turn(text)


def _chat(turn, model, stream):
    head = {"id": f"chatcmpl-{turn.id}", "created": 1, "model": model}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": 140}
    function = {"name": turn.tool, "arguments": json.dumps(turn.arguments)}
    calls = {"tool_calls": [{"id": turn.id, "type": "function", "function": function}]} if turn.tool else {}
    reason = "tool_calls" if turn.tool else "stop"
    if not stream:
        return wire.whole(
            {**wire.chat_completion(turn.text or None, finish_reason=reason, **calls), **head, "usage": usage}
        )
    for call in calls.get("tool_calls", ()):
        call["index"] = 0
    deltas = [{"role": "assistant", **calls}, *({"content": piece} for piece in turn.pieces)]
    chunks = [*map(wire.chat_chunk, deltas), wire.chat_chunk({}, finish_reason=reason)]
    chunks.append({**chunks[-1], "choices": [], "usage": usage})
    return wire.streamed([*({**chunk, **head} for chunk in chunks), "[DONE]"])


def _responses(turn, model, stream):
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": 140, **details}
    item = {**wire.output_text(turn.text), "id": f"msg-{turn.id}"}
    if turn.tool:
        item = {"type": "function_call", "id": f"fc-{turn.id}", "call_id": turn.id, "name": turn.tool}
        item |= {"arguments": json.dumps(turn.arguments), "status": "completed"}
    response = wire.response(item, id=f"resp_{turn.id}", model=model, usage=usage)
    if not stream:
        return wire.whole(response)
    content = item.get("content", ())
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0, "logprobs": []}
    events = [
        {"type": "response.created", "response": {**response, "output": [], "usage": None, "status": "in_progress"}},
        {
            "type": "response.output_item.added",
            "output_index": 0,
            "item": item if turn.tool else {**item, "content": []},
        },
        *({"type": "response.content_part.added", **place, "part": {**part, "text": ""}} for part in content),
        *({"type": "response.output_text.delta", **place, "delta": piece} for piece in turn.pieces),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]
    return wire.streamed([{**event, "sequence_number": number} for number, event in enumerate(events)])


def _anthropic_events(turn, model):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in turn.pieces]
    if turn.tool:
        block = {"type": "tool_use", "id": turn.id, "name": turn.tool, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(turn.arguments)}]
    events = wire.anthropic_block_events((block, deltas), stop_reason="tool_use" if turn.tool else "end_turn")
    events[0]["message"] |= {"id": f"msg_{turn.id}", "model": model, "usage": {**usage, "output_tokens": 1}}
    events[-2]["usage"] = usage
    return events


def _anthropic(turn, model, stream):
    events = _anthropic_events(turn, model)
    if stream:
        return wire.streamed(events)
    block = {**events[1]["content_block"], **({"input": turn.arguments} if turn.tool else {"text": turn.text})}
    return wire.whole({**events[0]["message"], **events[-2]["delta"], "content": [block], "usage": events[-2]["usage"]})


def _gemini(turn, model, stream):
    def response(part, **end):
        candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **end}
        usage = {"promptTokenCount": INPUT_TOKENS}
        if end:
            usage |= {"candidatesTokenCount": OUTPUT_TOKENS - 5, "thoughtsTokenCount": 5, "totalTokenCount": 140}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": turn.id}

    texts = turn.pieces if stream else [turn.text]
    parts = (
        [{"functionCall": {"name": turn.tool, "args": turn.arguments}}] if turn.tool else [{"text": t} for t in texts]
    )
    events = [*map(response, parts[:-1]), response(parts[-1], finishReason="STOP")]
    return wire.streamed(events) if stream else wire.whole(events[0])


def _aws_frames(events):
    frames = []
    for kind, payload in events:
        named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in named.items()
        )
        data = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
        frames.append(frame + struct.pack(">I", zlib.crc32(frame)))
    return wire.Answer([b"".join(frames)], "application/vnd.amazon.eventstream")


def _converse(turn, model, stream):
    stop = {"stopReason": "tool_use" if turn.tool else "end_turn"}
    usage = {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": 140}
    metadata, call = {"usage": usage, "metrics": {"latencyMs": 1}}, {"toolUseId": turn.id, "name": turn.tool}
    if not stream:
        block = {"toolUse": {**call, "input": turn.arguments}} if turn.tool else {"text": turn.text}
        return wire.whole({"output": {"message": {"role": "assistant", "content": [block]}}, **stop, **metadata})
    first = {"contentBlockIndex": 0}
    deltas = [{"toolUse": {"input": json.dumps(turn.arguments)}}] if turn.tool else [{"text": p} for p in turn.pieces]
    return _aws_frames(
        [
            ("messageStart", {"role": "assistant"}),
            *([("contentBlockStart", {**first, "start": {"toolUse": call}})] if turn.tool else []),
            *(("contentBlockDelta", {**first, "delta": delta}) for delta in deltas),
            ("contentBlockStop", first),
            ("messageStop", stop),
            ("metadata", metadata),
        ]
    )


def _invoke(turn, model, stream):
    if not stream:
        return _anthropic(turn, model, stream)
    events = (json.dumps(event).encode() for event in _anthropic_events(turn, model))
    return _aws_frames(("chunk", {"bytes": b64encode(event).decode()}) for event in events)


def _ollama(turn, model, stream):
    def line(text, **more):
        return {
            "model": model,
            "message": {"role": "assistant", "content": text, **more},
            "response": text,
            "done": False,
        }

    calls = {"tool_calls": [{"function": {"name": turn.tool, "arguments": turn.arguments}}]} if turn.tool else {}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
    if not stream:
        return wire.whole(line(turn.text, **calls) | end)
    lines = [line("", **calls), *map(line, turn.pieces), line("") | end]
    return wire.Answer(["".join(json.dumps(event) + "\n" for event in lines).encode()], "application/x-ndjson")


def _cohere(turn, model, stream):
    counts = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"role": "assistant", "content": [{"type": "text", "text": turn.text}]}
    usage = {"tokens": counts, "billed_units": counts}
    return wire.whole({"id": turn.id, "finish_reason": "COMPLETE", "message": message, "usage": usage})


_APIS = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/v1/messages": _anthropic,
    "enerateContent": _gemini,
    "/converse": _converse,
    "/invoke": _invoke,
    "/api/chat": _ollama,
    "/api/generate": _ollama,
    "/v2/chat": _cohere,
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        answer = self._answer(json.loads(sent), ORDER.findall(sent))
        data = b"".join(answer.chunks)
        self.send_response_only(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _answer(self, body, orders):
        if self.path.endswith("/embeddings"):
            texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
            data = [{"object": "embedding", "index": at, "embedding": [1.0, 0.0]} for at in range(len(texts))]
            return wire.whole({"data": data, "model": body["model"], "usage": {"prompt_tokens": 5, "total_tokens": 5}})
        api = next((api for sign, api in _APIS.items() if sign in self.path), None)
        if api is None or not orders or orders[-1].startswith("X"):
            return wire.whole({"error": {"message": "No such model."}, "message": "No such model."}, status=400)
        self.server.calls[orders[-1]] += 1
        self.server.sent[orders[-1]] = self.server.sent.get(orders[-1], "") + json.dumps(body)
        in_path = re.search(r"/models?/([^/:]+)", self.path)
        stream = body.get("stream") or "stream" in self.path
        return api(decide(orders[-1], body), body.get("model") or in_path[1], stream)

    def log_message(self, *args):
        pass


class ShopModel:
    def __init__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.handle_error = lambda *_: None  # a client that is cancelled leaves early
        self.calls = self._server.calls = Counter()
        """How many it has answered about each order."""
        self.sent = self._server.sent = {}
        """The latest request about each order."""
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
