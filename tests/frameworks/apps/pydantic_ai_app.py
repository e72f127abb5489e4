import shop
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from shop import scenario

import spanscore

orders = Agent("openai-chat:gpt-4o-mini", instructions=shop.INSTRUCTIONS, tools=[shop.lookup_order])
claude = AnthropicModel("claude-sonnet-4-5", provider=AnthropicProvider(api_key="key", base_url=shop.URL))


class Reply(BaseModel):
    answer: str


@scenario(agent="orders")
async def plain(question):
    return (await orders.run(question)).output


@scenario(agent="orders")
def sync(question):
    return orders.run_sync(question, model="openai:gpt-4o-mini").output


@scenario(agent="orders")
async def streamed(question):
    async with orders.run_stream(question, model=claude) as result:
        return "".join([piece async for piece in result.stream_text(delta=True)])


@scenario(agent="stepper")
async def stepped(question):
    stepper = Agent(claude, instructions=shop.INSTRUCTIONS, tools=[shop.lookup_order])
    async with stepper.iter(question) as run:
        async for _ in run:
            pass
    return run.result.output


@scenario(agent="orders", session="visit-1")
async def structured(question):
    return (await orders.run(question, output_type=Reply, conversation_id="visit-1")).output.answer


@scenario(agent="broken", tool_error="The warehouse is down.")
async def failing_tool(question):
    def lookup_order(order_id: str) -> dict:
        raise ModelRetry("The warehouse is down.")

    broken = Agent(claude, instructions=shop.INSTRUCTIONS, tools=[lookup_order])
    return (await broken.run(question)).output


@scenario(agent="careful", kinds="RW")
async def approved(question):
    """The run that pauses and the one that goes on are one request here."""
    tools = [Tool(shop.lookup_order, requires_approval=True)]
    careful = Agent(claude, instructions=shop.INSTRUCTIONS, tools=tools, output_type=[str, DeferredToolRequests])
    with spanscore.span("request"):
        paused = await careful.run(question)
        approvals = paused.output.build_results(approve_all=True)
        return (await careful.run(message_history=paused.all_messages(), deferred_tool_results=approvals)).output


def instrument():
    Agent.instrument_all()
