import shop
from llama_index.core import Settings, VectorStoreIndex
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import TextNode
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step
from llama_index.llms.openai import OpenAI
from shop import scenario

Settings.llm = OpenAI(model="gpt-4o-mini", system_prompt=shop.INSTRUCTIONS)
Settings.embed_model = MockEmbedding(embed_dim=2)
FOUND = {"tools": [], "retrieved": True}


class OnlyOrders(BaseNodePostprocessor):
    def _postprocess_nodes(self, nodes, query_bundle=None):
        return [found for found in nodes if "Order" in found.text]


def index(question, *others):
    return VectorStoreIndex([TextNode(text=text) for text in (shop.record_of(question), *others)])


@scenario(**FOUND)
def query(question):
    return str(index(question).as_query_engine().query(question))


@scenario(**FOUND)
async def query_async(question):
    return str(await index(question).as_query_engine().aquery(question))


@scenario(**FOUND)
def query_streamed(question):
    return "".join(index(question).as_query_engine(streaming=True).query(question).response_gen)


@scenario(**FOUND)
async def query_streamed_async(question):
    response = await index(question).as_query_engine(streaming=True).aquery(question)
    return "".join([piece async for piece in response.async_response_gen()])


@scenario(**FOUND)
def reranked(question):
    engine = index(question, "The shop's record total is 97.10 dollars.").as_query_engine(
        node_postprocessors=[OnlyOrders()]
    )
    return str(engine.query(question))


@scenario(**FOUND)
def chat(question):
    return str(index(question).as_chat_engine(chat_mode="context").chat(question))


@scenario(**FOUND)
def chat_streamed(question):
    return "".join(index(question).as_chat_engine(chat_mode="condense_plus_context").stream_chat(question).response_gen)


@scenario(**FOUND)
async def chat_streamed_async(question):
    response = await index(question).as_chat_engine(chat_mode="context").astream_chat(question)
    return "".join([piece async for piece in response.async_response_gen()])


@scenario(tools=[])
def chat_read_by_a_thread(question):
    engine = SimpleChatEngine.from_defaults(system_prompt=shop.record_of(question))
    return "".join(engine.stream_chat(question).response_gen)


class Rag(Workflow):
    @step
    async def answer(self, ev: StartEvent) -> StopEvent:
        return StopEvent(result=await index(ev.query).as_query_engine().aquery(ev.query))


@scenario(**FOUND)
async def workflow(question):
    return str(await Rag().run(query=question))


orders = FunctionAgent(name="orders", description="Orders.", system_prompt=shop.INSTRUCTIONS, tools=[shop.lookup_order])
triage = FunctionAgent(name="triage", description="Triage.", system_prompt=shop.ROUTING, can_handoff_to=["orders"])


@scenario(agent="orders")
async def agent(question):
    return str(await orders.run(question))


@scenario(agent="orders", handoffs=[["triage", "orders"]])
async def agents_streamed(question):
    handler = AgentWorkflow([triage, orders], root_agent="triage").run(question)
    async for _ in handler.stream_events():
        pass
    return str(await handler)


def instrument():
    from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

    LlamaIndexInstrumentor().instrument()
    # It files each step under its own span of the workflow, past ours of the agent.
    shop.SCENARIOS["agents_streamed"] = agents_streamed, {"handoffs": [["AgentWorkflow", "orders"]]}
