"""Ollama's own API: chat, generate and embed."""

from collections import defaultdict

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply, parts


def _read_parts(message: Json) -> list[Json]:
    content = [parts.text(text)] if (text := message.get("content")) else []
    if message.get("role") == "tool":
        return [parts.tool_response(message.get("tool_call_id"), content)]
    if thought := message.get("thinking"):
        content.insert(0, parts.reasoning(thought))
    content += [parts.blob("image") for _ in message.get("images") or ()]
    for call in message.get("tool_calls") or ():
        function = call["function"]
        content.append(parts.tool_call(call.get("id"), function.get("name"), function.get("arguments") or {}))
    return content


def _read_chat_prompt(body: Json) -> Prompt:
    return Prompt(
        messages=[{"role": message.get("role"), "parts": _read_parts(message)} for message in body["messages"]],
        tools=[parts.tool_definition("function", tool.get("function") or {}) for tool in body.get("tools") or ()],
    )


def _read_text_prompt(body: Json) -> Prompt:
    content = _read_parts({"content": body["prompt"], "images": body.get("images")})
    return Prompt([{"role": "user", "parts": content}], _read_parts({"content": body.get("system")}))


def _message_in(body: Json) -> Json:
    return body.get("message") or {"content": body.get("response"), "thinking": body.get("thinking")}


def _read_reply(body: Json) -> Reply:
    content, reason = _read_parts(_message_in(body)), body.get("done_reason")
    asks = reason == "stop" and any(part["type"] == "tool_call" for part in content)
    return Reply(
        [parts.output_message(content, "tool_call" if asks else reason)] if content or reason else [],
        {
            conventions.FINISH_REASONS: [reason] if reason else None,
            conventions.INPUT_TOKENS: body.get("prompt_eval_count"),
            conventions.OUTPUT_TOKENS: body.get("eval_count"),
        },
    )


class _Assembler:
    """Each event has the next piece of text or whole tool calls, and the last one has the counts."""

    def __init__(self) -> None:
        self._last: Json = {}
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: list[Json] = []

    @property
    def complete(self) -> bool:
        return bool(self._last.get("done"))

    def add(self, event: Json) -> None:
        self._last, message = event, _message_in(event)
        self._calls += message.get("tool_calls") or ()
        for name in ("content", "thinking"):
            if piece := message.get(name):
                self._pieces[name].append(piece)

    def body(self) -> Json:
        texts = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        return {**self._last, "message": {**texts, "tool_calls": self._calls}}


CHAT = Api(conventions.CHAT, _read_chat_prompt, _read_reply, _Assembler)
GENERATE = Api("text_completion", _read_text_prompt, _read_reply, _Assembler)
EMBED = Api(conventions.EMBEDDINGS, lambda body: Prompt(), _read_reply)
