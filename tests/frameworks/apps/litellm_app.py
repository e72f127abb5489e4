import json
import time

import shop
from shop import scenario

# isort: split
import litellm
from litellm import acompletion, completion

import spanscore

MODELS = {
    "openai": {"model": "gpt-4o-mini"},
    "claude": {"model": "anthropic/claude-sonnet-4-5", "api_base": shop.URL},
    "gemini": {"model": "gemini/gemini-2.5-flash", "api_base": shop.URL},
    "bedrock": {"model": "bedrock/converse/us.amazon.nova-pro-v1:0", "aws_bedrock_runtime_endpoint": shop.URL},
    "groq": {"model": "groq/openai/gpt-oss-120b", "api_base": f"{shop.URL}/v1"},
}
TOOLS = {"tools": [{"type": "function", "function": shop.FUNCTION}]}
reported = []
litellm.success_callback = [lambda *call: reported.append(call)]


def opening(question):
    return [{"role": "system", "content": shop.INSTRUCTIONS}, {"role": "user", "content": question}]


def is_done(messages, response):
    message = response.choices[0].message
    messages.append(message)
    for call in message.tool_calls or ():
        result = shop.lookup_order(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return not message.tool_calls


def add_scenarios(name, options):
    options = {**options, **TOOLS, **({} if name == "bedrock" else {"api_key": "key"})}

    def sync(question, **stream):
        messages = opening(question)
        while True:
            reply = completion(messages=messages, **options, **stream)
            if is_done(messages, litellm.stream_chunk_builder(list(reply)) if stream else reply):
                return messages[-1].content

    async def concurrent(question, **stream):
        messages = opening(question)
        while True:
            reply = await acompletion(messages=messages, **options, **stream)
            if is_done(messages, litellm.stream_chunk_builder([part async for part in reply]) if stream else reply):
                return messages[-1].content

    async def streamed_async(question):
        return await concurrent(question, stream=True)

    forms = {"sync": sync, "async": concurrent, "streamed": lambda question: sync(question, stream=True)}
    for form, function in {**forms, "streamed_async": streamed_async}.items():
        shop.SCENARIOS[f"{name}_{form}"] = function, {}


for name, options in MODELS.items():
    add_scenarios(name, options)


@scenario(tools=[], kinds="RW")
def a_format_of_the_providers_own(question):
    """Only LiteLLM's callback knows of this call, and the application's own callback hears of it as before."""
    messages = [{"role": "system", "content": shop.record_of(question)}, {"role": "user", "content": question}]
    with spanscore.span("request"):
        reply = completion("cohere_chat/command-a-03-2025", messages, api_base=f"{shop.URL}/v2/chat", api_key="key")
    deadline = time.monotonic() + 30
    while not any(question in str(call[0]["messages"]) for call in reported):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return reply.choices[0].message.content


def instrument():
    global completion, acompletion
    from openinference.instrumentation.litellm import LiteLLMInstrumentor

    LiteLLMInstrumentor().instrument()
    completion, acompletion = litellm.completion, litellm.acompletion
