import shop
from shop import scenario

# isort: split
import dspy

lm = dspy.LM("openai/gpt-4o-mini", api_base=f"{shop.URL}/v1", api_key="key", cache=False, model_type="chat")
claude = dspy.LM("anthropic/claude-sonnet-4-5", api_base=f"{shop.URL}/v1", api_key="key", cache=False)
dspy.configure(lm=lm, rm=lambda query, k: [dspy.Example(long_text=shop.record_of(query))])
react = dspy.ReAct("question -> answer", tools=[shop.lookup_order])
FOUND = {"tools": [], "retrieved": True, "agent": "Rag"}


class Rag(dspy.Module):
    def __init__(self):
        self.retrieve = dspy.Retrieve(k=1)
        self.respond = dspy.ChainOfThought("context, question -> answer")

    def forward(self, question):
        return self.respond(context=self.retrieve(question).passages, question=question)

    async def aforward(self, question):
        return await self.respond.acall(context=self.retrieve(question).passages, question=question)


@scenario(agent="ReAct")
def sync(question):
    return react(question=question).answer


@scenario(agent="ReAct")
async def tools_as_text(question):
    with dspy.context(lm=claude, adapter=dspy.ChatAdapter(use_native_function_calling=False)):
        return (await react.acall(question=question)).answer


@scenario(**FOUND)
def retrieval(question):
    return Rag()(question).answer


@scenario(**FOUND)
async def streamed(question):
    program = dspy.streamify(Rag(), stream_listeners=[dspy.streaming.StreamListener("answer")])
    return [item async for item in program(question=question)][-1].answer


def instrument():
    from openinference.instrumentation.dspy import DSPyInstrumentor

    DSPyInstrumentor().instrument()
