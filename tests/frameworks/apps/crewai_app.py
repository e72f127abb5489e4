import shop
from shop import scenario

# isort: split
from crewai import LLM, Agent, Crew, Task
from crewai.flow.flow import Flow, start
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tools import tool

lookup_order = tool("lookup_order")(shop.lookup_order)


def orders(**options):
    options = {"tools": [lookup_order], **options}
    return Agent(role="orders", goal="Help.", backstory=shop.INSTRUCTIONS, llm=LLM(model="gpt-4o-mini"), **options)


def crew(description="Answer the customer: {question}", *, agent=None, guardrail=None, **options):
    agent = agent or orders()
    task = Task(description=description, expected_output="A short answer.", agent=agent, guardrail=guardrail)
    return Crew(agents=[agent], tasks=[task], **options)


@scenario(agent="orders")
def sync(question):
    return crew().kickoff({"question": question}).raw


@scenario(agent="orders")
async def concurrent(question):
    order = question.split()[-1].rstrip("?")
    return (await crew("Where is my order {order}?").akickoff({"order": order})).raw


@scenario(agent="orders")
def streamed(question):
    output = crew(stream=True).kickoff({"question": question})
    list(output)
    return output.result.raw


@scenario(agent="orders", guardrails=[["is_polite", False]])
async def guarded_in_a_thread(question):
    def is_polite(output):
        return True, output.raw

    return (await crew(guardrail=is_polite).kickoff_async({"question": question})).raw


@scenario(agent="orders")
def agent_alone(question):
    return orders().kickoff(question).raw


class Support(Flow):
    @start()
    async def answer(self):
        return (await orders().kickoff(self.state["question"])).raw


@scenario(agent="orders")
def flow(question):
    return Support().kickoff({"question": question})


@scenario(agent="orders", tools=[], retrieved=True)
def knowledge(question):
    source = StringKnowledgeSource(content=shop.record_of(question))
    embedder = {"provider": "openai", "config": {"api_key": "key", "api_base": f"{shop.URL}/v1"}}
    informed = crew(agent=orders(tools=[]), knowledge_sources=[source], embedder=embedder)
    try:
        return informed.kickoff({"question": question}).raw
    finally:
        informed.knowledge.reset()


def instrument():
    from openinference.instrumentation.crewai import CrewAIInstrumentor

    CrewAIInstrumentor().instrument()
