import json

import boto3
import shop
from aiobotocore.session import get_session
from shop import scenario


def new_client():
    return boto3.client("bedrock-runtime", endpoint_url=shop.URL)


client = new_client()
MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
TOOL = {"name": "lookup_order", "description": "Finds an order.", "inputSchema": {"json": shop.SCHEMA}}
REQUEST = {"modelId": MODEL, "system": [{"text": shop.INSTRUCTIONS}], "toolConfig": {"tools": [{"toolSpec": TOOL}]}}


def assembled(events):
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    for event in events:
        if "contentBlockStart" in event:
            arguments = json.loads("".join(delta["toolUse"]["input"] for delta in deltas))
            return {"toolUse": {**event["contentBlockStart"]["start"]["toolUse"], "input": arguments}}
    return {"text": "".join(delta["text"] for delta in deltas)}


def is_done(messages, block):
    messages.append({"role": "assistant", "content": [block]})
    if call := block.get("toolUse"):
        result = {"toolUseId": call["toolUseId"], "content": [{"json": shop.lookup_order(**call["input"])}]}
        messages.append({"role": "user", "content": [{"toolResult": result}]})
    return not call


def loop(question, converse):
    messages = [{"role": "user", "content": [{"text": question}]}]
    while not is_done(messages, block := converse(messages=messages, **REQUEST)):
        pass
    return block["text"]


@scenario
def sync(question):
    return loop(question, lambda **request: client.converse(**request)["output"]["message"]["content"][0])


@scenario
def streamed(question):
    return loop(question, lambda **request: assembled(list(client.converse_stream(**request)["stream"])))


@scenario
async def async_then_streamed(question):
    messages = [{"role": "user", "content": [{"text": question}]}]
    async with get_session().create_client("bedrock-runtime", endpoint_url=shop.URL) as own:
        is_done(messages, (await own.converse(messages=messages, **REQUEST))["output"]["message"]["content"][0])
        reply = await own.converse_stream(messages=messages, **REQUEST)
        return assembled([event async for event in reply["stream"]])["text"]


def claude_request(question):
    body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99, "system": shop.record_of(question)}
    return {"modelId": MODEL, "body": json.dumps({**body, "messages": [{"role": "user", "content": question}]})}


@scenario(tools=[])
def invoke_model(question):
    return json.load(client.invoke_model(**claude_request(question))["body"])["content"][0]["text"]


@scenario(tools=[])
def invoke_model_streamed(question):
    events = client.invoke_model_with_response_stream(**claude_request(question))["body"]
    return "".join(json.loads(event["chunk"]["bytes"]).get("delta", {}).get("text", "") for event in events)


def instrument():
    global client
    from openinference.instrumentation.bedrock import BedrockInstrumentor

    BedrockInstrumentor().instrument()
    client = new_client()
