import shop
from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.models import Gemini
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai import types
from shop import scenario

CLAUDE = {"api_base": shop.URL, "api_key": "key"}
gemini = Gemini(model="gemini-2.5-flash", base_url=shop.URL, client_kwargs={"api_key": "key"})


def orders():
    return Agent(name="orders", model=gemini, instruction=shop.INSTRUCTIONS, tools=[shop.lookup_order])


alone = InMemoryRunner(orders())
routed = InMemoryRunner(Agent(name="triage", model=gemini, instruction=shop.ROUTING, sub_agents=[orders()]))
alone.auto_create_session = routed.auto_create_session = True


def request(question):
    return {"user_id": "ada", "session_id": question.split()[-1], "new_message": types.UserContent(question)}


@scenario(agent="orders")
async def plain(question):
    return [event async for event in alone.run_async(**request(question))][-1].content.parts[0].text


@scenario(agent="orders", kinds="RW")
def sync(question):
    runner = InMemoryRunner(orders().clone({"model": gemini.model_copy()}))
    runner.auto_create_session = True
    return list(runner.run(**request(question)))[-1].content.parts[0].text


@scenario(agent="orders", handoffs=[["triage", "orders"]])
async def streamed(question):
    events = routed.run_async(**request(question), run_config=RunConfig(streaming_mode=StreamingMode.SSE))
    return [event async for event in events][-1].content.parts[0].text


through_litellm = InMemoryRunner(orders().clone({"model": LiteLlm("anthropic/claude-sonnet-4-5", **CLAUDE)}))
through_litellm.auto_create_session = True


@scenario(agent="orders")
async def claude(question):
    return [event async for event in through_litellm.run_async(**request(question))][-1].content.parts[0].text


def instrument():
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument()
