import shop
from shop import scenario
from strands import Agent, tool
from strands.models import BedrockModel
from strands.models.openai import OpenAIModel
from strands.multiagent import Swarm

bedrock = BedrockModel(model_id="us.anthropic.claude-sonnet-4-5-20250929-v1:0", endpoint_url=shop.URL)
lookup_order = tool(shop.lookup_order)


def orders(model=bedrock):
    return Agent(model, name="orders", system_prompt=shop.INSTRUCTIONS, tools=[lookup_order], callback_handler=None)


@scenario(agent="orders")
def sync(question):
    return str(orders()(question)).strip()


@scenario(agent="orders")
async def concurrent(question):
    return str(await orders(OpenAIModel(model_id="gpt-4o-mini")).invoke_async(question)).strip()


@scenario(agent="orders")
async def streamed(question):
    return "".join([event.get("data", "") async for event in orders().stream_async(question)])


@scenario(agent="orders", handoffs=[["triage", "orders"]])
def swarm(question):
    triage = Agent(bedrock, name="triage", system_prompt=shop.ROUTING, callback_handler=None)
    return str(Swarm([triage, orders()])(question).results["orders"].result).strip()
