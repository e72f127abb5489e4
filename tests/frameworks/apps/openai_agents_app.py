import shop
from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    Runner,
    SQLiteSession,
    function_tool,
    input_guardrail,
    output_guardrail,
    set_trace_processors,
    set_tracing_disabled,
    trace,
)
from pydantic import BaseModel
from shop import scenario

import spanscore

MODEL = "gpt-4o-mini"


class Verdict(BaseModel):
    off_topic: bool
    reasoning: str


screener = Agent(name="screener", instructions="You screen requests.", output_type=Verdict, model=MODEL)


@input_guardrail
async def on_topic(context, agent, input):
    verdict = (await Runner.run(screener, input)).final_output
    return GuardrailFunctionOutput(verdict, verdict.off_topic)


@output_guardrail
def no_totals(context, agent, output):
    return GuardrailFunctionOutput(None, "total" in output)


orders = Agent(name="orders", instructions=shop.INSTRUCTIONS, tools=[function_tool(shop.lookup_order)], model=MODEL)
triage = Agent(name="triage", instructions=shop.ROUTING, handoffs=[orders], input_guardrails=[on_topic], model=MODEL)
ROUTED = {"agent": "orders", "handoffs": [["triage", "orders"]], "guardrails": [["on_topic", False]]}


@scenario(**ROUTED)
def sync(question):
    return Runner.run_sync(triage, question).final_output


@scenario(**ROUTED, session="visit-1")
async def with_session(question):
    return (await Runner.run(triage, question, session=SQLiteSession("visit-1"))).final_output


@scenario(**ROUTED)
async def streamed(question):
    result = Runner.run_streamed(triage, [{"role": "user", "content": question}])
    async for _ in result.stream_events():
        pass
    return result.final_output


@scenario(tools=[], agent="triage", guardrails=[["on_topic", True]], question="A poem. {}", refused=True)
async def refused_input(question):
    first = input_guardrail(on_topic.guardrail_function, run_in_parallel=False)
    try:
        await Runner.run(triage.clone(input_guardrails=[first]), f"A poem. {question}")
    except InputGuardrailTripwireTriggered:
        return


@scenario(agent="orders", guardrails=[["no_totals", True]], refused=True)
async def refused_streamed_output(question):
    result = Runner.run_streamed(orders.clone(output_guardrails=[no_totals]), question)
    try:
        async for _ in result.stream_events():
            pass
    except OutputGuardrailTripwireTriggered:
        return


@scenario(agent="orders", tool_error="The warehouse is down.")
async def failing_tool(question):
    @function_tool
    def lookup_order(order_id: str) -> dict:
        raise TimeoutError("The warehouse is down.")

    return (await Runner.run(orders.clone(tools=[lookup_order]), question)).final_output


writer = Agent(name="writer", instructions="You put notes in a sentence.", model=MODEL)


@scenario(session="visit-2", kinds="RW")
async def two_runs_in_a_workflow(question):
    with trace("support", group_id="visit-2"):
        notes = (await Runner.run(orders, question)).final_output
        return (await Runner.run(writer, f"{question} Notes: {notes}")).final_output


@scenario(agent="orders", kinds="RW")
async def approved(question):
    """The run that pauses and the one that goes on are one request here."""
    careful = orders.clone(tools=[function_tool(shop.lookup_order, needs_approval=True)])
    with spanscore.span("request"):
        state = (paused := await Runner.run(careful, question)).to_state()
        state.approve(paused.interruptions[0])
        return (await Runner.run(careful, state)).final_output


def instrument():
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    set_trace_processors([])  # in place of the export to OpenAI
    set_tracing_disabled(False)
    OpenAIAgentsInstrumentor().instrument()
    del shop.SCENARIOS["approved"]
