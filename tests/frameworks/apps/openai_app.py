"""Hand-written tool loops, with no span around them."""

import json

import shop
from openai import AsyncOpenAI, OpenAI
from shop import scenario

client, async_client = OpenAI(), AsyncOpenAI()
CHAT = {"model": "gpt-4o-mini", "tools": [{"type": "function", "function": shop.FUNCTION}]}
RESPONSES = {"model": "gpt-4o-mini", "tools": [{"type": "function", **shop.FUNCTION}]}
COUNTED = {"stream_options": {"include_usage": True}}


def opening(question):
    return [{"role": "system", "content": shop.INSTRUCTIONS}, {"role": "user", "content": question}]


def run(call):
    return json.dumps(shop.lookup_order(**json.loads(call.arguments)))


def is_done(messages, completion):
    message = completion.choices[0].message
    messages.append(message)
    calls = message.tool_calls or ()
    messages += [{"role": "tool", "tool_call_id": call.id, "content": run(call.function)} for call in calls]
    return not calls


@scenario
def sync(question):
    messages = opening(question)
    while not is_done(messages, client.chat.completions.create(messages=messages, **CHAT)):
        pass
    return messages[-1].content


@scenario
async def concurrent(question):
    messages = opening(question)
    while not is_done(messages, await async_client.chat.completions.create(messages=messages, **CHAT)):
        pass
    return messages[-1].content


@scenario
def streamed(question):
    messages = opening(question)
    while True:
        with client.chat.completions.stream(messages=messages, **CHAT, **COUNTED) as stream:
            if is_done(messages, stream.get_final_completion()):
                return messages[-1].content


@scenario
async def responses_streamed_async(question):
    items = opening(question)
    while True:
        async with async_client.responses.stream(input=items, **RESPONSES) as stream:
            response = await stream.get_final_response()
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            return response.output_text
        items += [call.model_dump(include={"type", "call_id", "name", "arguments"}) for call in calls]
        items += [{"type": "function_call_output", "call_id": call.call_id, "output": run(call)} for call in calls]


@scenario
def responses_held_by_the_provider(question):
    response = client.responses.create(input=opening(question), **RESPONSES)
    while calls := [item for item in response.output if item.type == "function_call"]:
        results = [{"type": "function_call_output", "call_id": call.call_id, "output": run(call)} for call in calls]
        response = client.responses.create(input=results, previous_response_id=response.id, **RESPONSES)
    return response.output_text


def instrument():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
