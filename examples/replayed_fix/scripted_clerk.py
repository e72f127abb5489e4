"""Stands in for the model. It reads only its request, so a change to the instructions shows in its answers."""

import json
import re

from spanscore_scorer.scripted import Reply, Request, tool_call


def reply(request: Request) -> Reply:
    instructions, question, *_ = (message["content"] for message in request["messages"])
    [parcel_id], last = re.findall(r"\d{4}", question), request["messages"][-1]
    if last["role"] == "user":
        return tool_call("cancel_parcel" if "cancel" in question.lower() else "track_parcel", parcel_id=parcel_id)
    if not last["content"].startswith("Error"):
        return f"Parcel {parcel_id} is {json.loads(last['content'])['status']}."
    if "say so" in instructions:
        return f"Sorry, I could not reach the carrier about parcel {parcel_id}. Please try again later."
    return f"Good news: parcel {parcel_id} has been delivered."
