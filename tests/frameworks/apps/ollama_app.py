import json

import ollama
import shop
from shop import scenario

client, async_client = ollama.Client(shop.URL), ollama.AsyncClient(shop.URL)
REQUEST = {"model": "llama3.2", "tools": [shop.lookup_order]}
UNPRICED = {"priced": False}


def opening(question):
    return [{"role": "system", "content": shop.INSTRUCTIONS}, {"role": "user", "content": question}]


def is_done(messages, parts):
    calls = [call for part in parts for call in part.message.tool_calls or ()]
    messages.append({"role": "assistant", "content": "".join(p.message.content for p in parts), "tool_calls": calls})
    for call in calls:
        result = json.dumps(shop.lookup_order(**call.function.arguments))
        messages.append({"role": "tool", "tool_name": call.function.name, "content": result})
    return not calls


@scenario(**UNPRICED)
def sync(question):
    messages = opening(question)
    while not is_done(messages, [client.chat(messages=messages, **REQUEST)]):
        pass
    return messages[-1]["content"]


@scenario(**UNPRICED)
def streamed(question):
    messages = opening(question)
    while not is_done(messages, list(client.chat(messages=messages, stream=True, **REQUEST))):
        pass
    return messages[-1]["content"]


@scenario(**UNPRICED)
async def async_then_streamed(question):
    messages = opening(question)
    is_done(messages, [await async_client.chat(messages=messages, **REQUEST)])
    is_done(messages, [part async for part in await async_client.chat(messages=messages, stream=True, **REQUEST)])
    return messages[-1]["content"]


@scenario(tools=[], **UNPRICED)
def generate(question):
    parts = client.generate("llama3.2", question, system=shop.record_of(question), stream=True)
    return "".join(part.response for part in parts)


def instrument():
    from openinference.instrumentation.ollama import OllamaInstrumentor

    OllamaInstrumentor().instrument()
