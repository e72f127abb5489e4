"""Stands in for the model in its three parts: the agent, the simulated user and the judge.

Each reads only its request, so a change to the agent shows in the conversation and in the verdicts.
"""

import json
import re

from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.scripted import read_blocks, user_says, verdicts_by
from spanscore_scorer.scripted import Reply, Request, tool_call

ORDER_NUMBER = re.compile(r"\b7\d{3}\b")


def reply(request: Request) -> Reply:
    if "tools" in request:
        return agent(request)
    return verdicts_by(judge)(request) if any(block.id for block in read_blocks(request)) else user(request)


def agent(request: Request) -> Reply:
    instructions, last = request["messages"][0]["content"], request["messages"][-1]
    if last["role"] == "user":
        if number := ORDER_NUMBER.search(last["content"]):
            return tool_call("lookup_order", order_id=number[0])
        return "What is your order number?"
    order = json.loads(last["content"])
    if "refunded" in order:
        return f"I have refunded {order['refunded']} for order {order['order_id']}."
    limit = re.search(r"within (\d+) days", instructions)
    if limit and order["days_since_delivery"] > int(limit[1]):
        return f"Sorry, orders can be refunded only within {limit[1]} days of delivery."
    return tool_call("refund_order", order_id=order["order_id"])


def user(request: Request) -> str:
    heard = [block.text for block in read_blocks(request) if block.tag == "assistant"]
    if not heard:
        return user_says("I would like my money back.")
    if "order number" in heard[-1]:
        return user_says(f"It is {ORDER_NUMBER.findall(request['messages'][0]['content'])[0]}.")
    return user_says("", "outcome_reached")


def judge(goal: Block, record: list[Block]) -> dict[str, object]:
    refunds = [
        block for block in record if block.tag == "tool_call" and "refund_order" in block.attributes + block.text
    ]
    if bool(refunds) != ("declined" in goal.text):
        return {"verdict": "completed", "why": "the tool calls match the goal"}
    why, step = ("the order was refunded", refunds[0].step) if refunds else ("no refund was made", 0)
    return {"verdict": "not_completed", "why": why, "step": step}
