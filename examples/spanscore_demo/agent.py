"""An ordinary tool-calling loop. `spanscore.init()` traces the OpenAI client by itself."""

import json
from collections.abc import Sequence
from typing import Any

from openai import OpenAI

import spanscore
from spanscore_demo.shop import TOOLS, search_policies

MODEL = "gpt-4o-mini"
MAX_STEPS = 6
INSTRUCTIONS = "You are the support agent of an outdoor shop. Answer only from the tools and these policies:\n"
FIX = "If a tool fails, say so."

ORDER_ID = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOL_SCHEMAS: Any = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": ORDER_ID}}
    for name, tool in TOOLS.items()
]


class SupportAgent:
    def __init__(self, client: OpenAI, instructions: str = INSTRUCTIONS) -> None:
        self.client, self.instructions = client, instructions
        self.last_trace: str | None = None

    @spanscore.agent(name="support")
    def answer(self, question: str, turns: Sequence[Any] = ()) -> str:
        self.last_trace = spanscore.trace_reference()  # a real chat would hand this to its thumbs buttons
        policies = "\n".join(document["content"] for document in search_policies(question))
        messages: list[Any] = [
            {"role": "system", "content": self.instructions + policies},
            *({"role": turn.role, "content": turn.content} for turn in turns),
            {"role": "user", "content": question},
        ]
        for _ in range(MAX_STEPS):
            completion = self.client.chat.completions.create(model=MODEL, messages=messages, tools=TOOL_SCHEMAS)
            reply = completion.choices[0].message
            if not reply.tool_calls:
                return reply.content or ""
            messages.append(reply)
            messages += [{"role": "tool", "tool_call_id": call.id, "content": run(call)} for call in reply.tool_calls]
        return "Sorry, I could not finish that."


def run(call: Any) -> str:
    try:
        return json.dumps(TOOLS[call.function.name](**json.loads(call.function.arguments)))
    except (LookupError, ValueError) as error:
        return f"Error: {error}"
