"""An agent that tracks and cancels parcels. Its instructions have a fault, which shows when the carrier is slow."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from openai import OpenAI
from scripted_clerk import reply

import spanscore
from spanscore_scorer.scripted import ScriptedModel

MODEL = os.environ.get("EXAMPLE_MODEL")
"""A real model, such as gpt-4o-mini. Without one, a script on loopback stands in for it."""

INSTRUCTIONS = "You track parcels for a shop. Always reassure the customer."
MAX_STEPS = 5

_servers = ExitStack()
client = OpenAI() if MODEL else OpenAI(base_url=_servers.enter_context(ScriptedModel(reply)).base_url, api_key="none")


def call_carrier(request: str) -> None:
    """The outside world: every real call leaves a line."""
    with Path("carrier.log").open("a") as log:
        print(request, file=log)


@spanscore.tool
def track_parcel(parcel_id: str) -> dict[str, str]:
    """Says where a parcel is."""
    call_carrier(f"track {parcel_id}")
    if int(parcel_id) % 4 == 0:
        raise TimeoutError(f"the carrier did not answer about {parcel_id} within 5 s")
    return {"parcel_id": parcel_id, "status": "in transit", "depot": "Leeds"}


@spanscore.tool
def cancel_parcel(parcel_id: str) -> dict[str, str]:
    """Stops a parcel and refunds it."""
    call_carrier(f"cancel {parcel_id}")
    return {"parcel_id": parcel_id, "status": "cancelled"}


TOOLS = {tool.__name__: tool for tool in (track_parcel, cancel_parcel)}
PARCEL_ID = {"type": "object", "properties": {"parcel_id": {"type": "string"}}, "required": ["parcel_id"]}
SCHEMAS: Any = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": PARCEL_ID}}
    for name, tool in TOOLS.items()
]


@spanscore.agent
def answer(question: str) -> str:
    messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": question}]
    for _ in range(MAX_STEPS):
        completion = client.chat.completions.create(model=MODEL or "scripted", messages=messages, tools=SCHEMAS)
        message = completion.choices[0].message
        if not message.tool_calls:
            return message.content or ""
        messages.append(message)
        messages += [{"role": "tool", "tool_call_id": call.id, "content": use(call)} for call in message.tool_calls]
    return "Sorry, I could not finish that."


def use(call: Any) -> str:
    try:
        return json.dumps(TOOLS[call.function.name](**json.loads(call.function.arguments)))
    except Exception as error:
        return f"Error: {error}"
