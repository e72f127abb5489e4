import shop
from google import genai
from google.genai import types
from shop import scenario

client = genai.Client(api_key="key", http_options={"base_url": shop.URL})
MODEL = "gemini-2.5-flash"
CONFIG = {"system_instruction": shop.INSTRUCTIONS, "tools": [shop.lookup_order]}


def text_of(chunks):
    return "".join(part.text or "" for chunk in chunks for part in chunk.parts)


@scenario
def sync(question):
    return client.models.generate_content(model=MODEL, contents=question, config=CONFIG).text


@scenario
async def concurrent(question):
    return (await client.aio.models.generate_content(model=MODEL, contents=question, config=CONFIG)).text


@scenario
def streamed(question):
    return text_of(client.models.generate_content_stream(model=MODEL, contents=question, config=CONFIG))


@scenario
async def streamed_async(question):
    chunks = await client.aio.models.generate_content_stream(model=MODEL, contents=question, config=CONFIG)
    return text_of([chunk async for chunk in chunks])


@scenario
def chat(question):
    return client.chats.create(model=MODEL, config=CONFIG).send_message(question).text


@scenario
async def chat_streamed_async(question):
    chunks = await client.aio.chats.create(model=MODEL, config=CONFIG).send_message_stream(question)
    return text_of([chunk async for chunk in chunks])


@scenario
def loop_by_hand(question):
    config = {**CONFIG, "tools": [{"function_declarations": [shop.FUNCTION]}]}
    contents = [types.UserContent(question)]
    while (reply := client.models.generate_content(model=MODEL, contents=contents, config=config)).function_calls:
        [call] = reply.function_calls
        result = types.Part.from_function_response(name=call.name, response=shop.lookup_order(**call.args))
        contents += [reply.candidates[0].content, types.UserContent([result])]
    return reply.text


def instrument():
    from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor

    GoogleGenAIInstrumentor().instrument()
