"""Traffic of a kind that nothing was tuned on: conversations in five scripts, bare model calls and very long prompts.

It comes at a steady rate, so a larger store reaches further back and its last minutes hold as much as a small one's.
"""

import heapq
import random
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import json

from spanscore_collector.records import STATUS_ERROR, Resource, Scope, Span

SECOND = 10**9
GAP_NS = 4 * SECOND
SPANS_A_TRACE, SPANS_A_REQUEST = 3.4, 512
BARE_SHARE, LONG_PROMPT_SHARE, SLOW_SHARE = 0.4, 0.001, 0.002
FEEDBACK_SHARE = 0.05
LONG_PROMPT_BYTES = 100_000
REMEMBERED_MESSAGES = 12
OPEN_CONVERSATIONS = 30
TOOLS = ["track_parcel", "book_slot", "quote_price", "file_claim"]
PLANS = ["free", "plus", "business"]
MODELS = ["gpt-4o-mini", "gpt-4o", "claude-sonnet-4-5"]
RESOURCES = [Resource({"service.name": "parcels", "service.version": f"3.{minor}"}) for minor in range(3)]
SCOPE = Scope("parcels")

# Letters, what parts words, and what ends a sentence.
SCRIPTS = [
    ("eeaaoinstrhldcum", " ", ". "),
    ("eeniärsüatdöhußg", " ", ". "),
    ("ооеаинтсрвлкмдпу", " ", ". "),
    ("اليمونهربتكعدسقف", " ", ". "),
    ("のにはをた荷物配送日時東京受取確認", "", "。"),
]


def _text(value: object) -> str:
    return json.encode(value).decode()


def _message(role: str, content: str) -> dict:
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def _sentences(rng: random.Random, letters: str, space: str, stop: str) -> list[str]:
    words = ["".join(rng.choices(letters, k=rng.randint(2, 8))) for _ in range(3000)]
    return [
        space.join([*rng.choices(words, k=rng.randint(4, 9)), str(rng.randint(2, 9999))]).capitalize() + stop
        for _ in range(4000)
    ]


@dataclass
class Conversation:
    id: str
    user: str
    sentences: list[str]
    turns_left: int
    messages: list[dict] = field(default_factory=list)


class Traffic:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self._languages = [_sentences(self.rng, *script) for script in SCRIPTS]

    def prose(self, size: int, sentences: list[str] | None = None) -> str:
        """About `size` bytes."""
        sentences = sentences or self.rng.choice(self._languages)
        return "".join(self.rng.choices(sentences, k=max(1, size * 20 // len("".join(sentences[:20]).encode()))))

    def conversation(self, turns: int | None = None, name: str | None = None) -> Conversation:
        rng = self.rng
        turns = turns or (200 if rng.random() < 0.002 else rng.randint(1, 8))
        user = f"user-{rng.randrange(50_000)}"
        return Conversation(name or rng.randbytes(8).hex(), user, rng.choice(self._languages), turns)

    def turn(self, chat: Conversation, start_ns: int, *, prompt_bytes: int = 0) -> list[Span]:
        """An agent that retrieves, calls two tools and answers. One answer in six says something unsupported."""
        rng = self.rng
        passages = ["".join(rng.choices(chat.sentences, k=2)) for _ in range(3)]
        question = _message("user", rng.choice(chat.sentences))
        answer = _message("assistant", passages[0] + (rng.choice(chat.sentences) if rng.random() < 1 / 6 else ""))
        system = [_message("system", self.prose(prompt_bytes, chat.sentences))] if prompt_bytes else []
        said = {"gen_ai.input.messages": _text([question]), "gen_ai.output.messages": _text([answer])}
        prompt = {"gen_ai.input.messages": _text([*system, *chat.messages, question])}
        documents = [{"id": f"page-{rng.randrange(9999)}", "content": passage} for passage in passages]
        steps = [
            ("retrieval", {"gen_ai.retrieval.documents": _text(documents)}),
            *(("execute_tool", self._tool_call()) for _ in range(2)),
            ("chat", said | prompt | self._usage()),
        ]
        chat.messages = [*chat.messages, question, answer][-REMEMBERED_MESSAGES:]
        chat.turns_left -= 1
        about = {"gen_ai.conversation.id": chat.id, "user.id": chat.user, "gen_ai.agent.name": "clerk"}
        about["spanscore.metadata.plan"] = rng.choice(PLANS)
        verdict = {"spanscore.feedback.user": rng.random() < 0.8} if rng.random() < FEEDBACK_SHARE else {}
        return self._trace(start_ns, about | verdict | said, steps)

    def bare_call(self, start_ns: int) -> Span:
        attributes = {
            "gen_ai.input.messages": _text([_message("user", self.rng.choice(self.rng.choice(self._languages)))]),
            "gen_ai.output.messages": _text([_message("assistant", self.rng.choice(TOOLS))]),
        }
        trace_id = self.rng.randbytes(16).hex()
        return self._span(trace_id, None, "chat", start_ns, start_ns + SECOND // 4, attributes | self._usage())

    def requests(self, spans: int, end_ns: int) -> Iterator[list[Span]]:
        """Spans leave as they end, so a trace straddles requests and a slow one straddles many."""
        rng, traces = self.rng, round(spans / SPANS_A_TRACE)
        chats = [self.conversation() for _ in range(OPEN_CONVERSATIONS)]
        running: list[tuple[int, str, Span]] = []
        request: list[Span] = []
        for now in range(end_ns - traces * GAP_NS, end_ns, GAP_NS):
            if rng.random() < BARE_SHARE:
                started = [self.bare_call(now)]
            else:
                seat = rng.randrange(OPEN_CONVERSATIONS)
                prompt_bytes = LONG_PROMPT_BYTES if rng.random() < LONG_PROMPT_SHARE else 0
                started = self.turn(chats[seat], now, prompt_bytes=prompt_bytes)
                if not chats[seat].turns_left:
                    chats[seat] = self.conversation()
            for span in started:
                heapq.heappush(running, (span.end_ns, span.span_id, span))
            while running and running[0][0] <= now:
                request.append(heapq.heappop(running)[2])
            if len(request) >= SPANS_A_REQUEST:
                yield request
                request = []
        yield request + [span for *_, span in running]

    def _usage(self) -> dict:
        return {
            "gen_ai.request.model": self.rng.choice(MODELS),
            "gen_ai.usage.input_tokens": self.rng.randint(50, 4000),
            "gen_ai.usage.output_tokens": self.rng.randint(5, 300),
        }

    def _tool_call(self) -> dict:
        parcel = self.rng.randrange(10**8)
        return {
            "gen_ai.tool.name": self.rng.choice(TOOLS),
            "gen_ai.tool.call.arguments": f'{{"parcel": {parcel}}}',
            "gen_ai.tool.call.result": f'{{"parcel": {parcel}, "depot": "Köln", "kg": {parcel % 31}}}',
        }

    def _trace(self, start_ns: int, attributes: dict, steps: list[tuple[str, dict]]) -> list[Span]:
        rng = self.rng
        step_ns = 1800 * SECOND if rng.random() < SLOW_SHARE else rng.randint(SECOND // 5, 5 * SECOND)
        end_ns = start_ns + len(steps) * step_ns
        spans = [root := self._span(rng.randbytes(16).hex(), None, "invoke_agent", start_ns, end_ns, attributes)]
        for at, (operation, own) in zip(range(start_ns, end_ns, step_ns), steps, strict=True):
            spans.append(span := self._span(root.trace_id, root.span_id, operation, at + 1, at + step_ns - 1, own))
            if operation == "execute_tool" and rng.random() < 0.02:
                span.status_code, span.status_message = STATUS_ERROR, "depot timed out"
        return spans

    def _span(self, trace_id: str, parent: str | None, operation: str, start: int, end: int, own: dict) -> Span:
        ids = (trace_id, self.rng.randbytes(8).hex(), parent)
        resource = RESOURCES[int(trace_id[:2], 16) % len(RESOURCES)]
        return Span(*ids, operation, start, end, {"gen_ai.operation.name": operation, **own}, resource, SCOPE)
