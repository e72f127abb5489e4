"""Lets a `ScriptedModel` stand in for a judge or a simulated user, in tests and examples."""

import json
import re
from collections.abc import Callable
from typing import Any

from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.scripted import Request

Rule = Callable[[Block, list[Block]], str | dict[str, Any]]
"""From the block to judge and all the blocks, a verdict: its label, or its `verdict`, `why`, `quote` and `step`."""

_BLOCK = re.compile(r"^<((\w+)-[0-9a-f]{10})([^>\n]*)>\n(.*?)\n</\1>$", re.M | re.S)


def read_blocks(request: Request) -> list[Block]:
    """The blocks of a prompt, as far as a model can see them."""
    blocks = []
    for _, tag, attributes, text in _BLOCK.findall(request["messages"][-1]["content"]):
        numbers = {name: int(number) for name, number in re.findall(r"\b(id|step|turn)=(\d+)", attributes)}
        blocks.append(Block(tag, text, attributes, numbers.get("turn"), id=numbers.get("id"), step=numbers.get("step")))
    return blocks


def verdicts_by(rule: Rule) -> Callable[[Request], str]:
    """A reply function for `ScriptedModel`. Asked for notes, it gives the opening of each block."""

    def reply(request: Request) -> str:
        blocks = read_blocks(request)
        if blocks[0].tag == "focus":
            return json.dumps({"notes": " ".join(block.text[:12] for block in blocks if block.tag != "focus")})
        verdicts = {block.id: rule(block, blocks) for block in blocks if block.id}
        return json.dumps({id: {"verdict": said} if isinstance(said, str) else said for id, said in verdicts.items()})

    return reply


def user_says(message: str, status: str = "continue") -> str:
    """A simulated user's reply. The status is "continue", "outcome_reached" or "gave_up"."""
    return json.dumps({"notes": "", "status": status, "message": message})


def agreeable(request: Request) -> str:
    """A reply function for any prompt: a judge gives the first verdict on offer, and a simulated user is content."""
    schema = request["response_format"]["json_schema"]["schema"]
    fields = schema["properties"]
    if "goldens" in fields:
        source = next(block.text for block in read_blocks(request) if block.tag == "source")
        return json.dumps({"goldens": [{"request": f"What about {source[:40]}?", "answer": source[:200]}]})
    if "notes" in fields:
        return user_says("Thanks.", "outcome_reached") if "status" in fields else json.dumps({"notes": "None."})
    first = schema["$defs"]["verdict"]["properties"]["verdict"]["enum"][0]
    quote = next((block.text for block in read_blocks(request) if block.tag == "source"), "")
    return json.dumps({number: {"verdict": first, "quote": quote} for number in fields})
