"""One small story, written by hand in each dialect: a question, a look-up, a retrieval and an answer."""

import json
from itertools import count

from spanscore_collector.rebuild import Rebuilder
from spanscore_collector.records import Event, Scope
from support.otlp import START_NS, log, span

SYSTEM = "You answer for a bicycle shop."
QUESTION = "Is my repair R-7 ready?"
ANSWER = "Yes, R-7 is ready to collect."
TOOL = "find_repair"
ARGUMENTS = {"ticket": "R-7"}
RESULT = {"state": "ready"}
SCHEMA = {"type": "object", "properties": {"ticket": {"type": "string"}}}
DOCUMENTS = ["Repairs are kept for thirty days after they are finished.", "The workshop closes at six."]
MODEL = "gpt-4o-mini"
SESSION = "visit-1"

j = json.dumps
MS = 10**6

FUNCTION = {"name": TOOL, "parameters": SCHEMA}
CALL = {"id": "c1", "type": "function", "function": {"name": TOOL, "arguments": j(ARGUMENTS)}}
CHAT = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": j(RESULT)},
    {"role": "assistant", "content": ANSWER},
]
# For each of the two model calls: how many messages it was given, and its tokens in and out.
ROUNDS = [(2, 100, 10), (4, 150, 20)]


def rebuild(spans, logs=(), config=None):
    return Rebuilder(config).trace(list(spans), list(logs))


def case_of(*spans, logs=(), config=None):
    return rebuild(spans, logs, config).case


def at(id, parent, start, end, attributes=None, name="work", scope="tests", **fields):
    """A span from `start` to `end` milliseconds."""
    fields = {"id": id, "parent": parent, "start_ns": START_NS + start * MS, "ms": end - start, **fields}
    return span(name, attributes, scope=Scope(scope), **fields)


def say(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def ask(*calls):
    """An assistant message that asks for tools, each given as (id, name, arguments)."""
    parts = [{"type": "tool_call", "id": id, "name": name, "arguments": arguments} for id, name, arguments in calls]
    return {"role": "assistant", "parts": parts}


def tell(id, response):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": response}]}


def chat(prompt=QUESTION, reply=ANSWER, tokens=(100, 10), **more):
    """A model call's GenAI attributes. Any part may be None."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": MODEL,
        "gen_ai.input.messages": prompt and j([say("user", prompt)] if isinstance(prompt, str) else prompt),
        "gen_ai.output.messages": reply and j([say("assistant", reply) if isinstance(reply, str) else reply]),
        "gen_ai.usage.input_tokens": tokens and tokens[0],
        "gen_ai.usage.output_tokens": tokens and tokens[1],
    }
    return {name: value for name, value in (attributes | more).items() if value is not None}


def tool(name=TOOL, arguments=ARGUMENTS, result=RESULT, **more):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    values = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
    return attributes | {key: j(value) for key, value in values.items() if value is not None} | more


def retrieval(documents=DOCUMENTS, query=QUESTION):
    found = [{"content": text} if isinstance(text, str) else text for text in documents]
    return {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": query,
        "gen_ai.retrieval.documents": j(found),
    }


PARTS = [
    say("system", SYSTEM),
    say("user", QUESTION),
    ask(("c1", TOOL, ARGUMENTS)),
    tell("c1", j(RESULT)),
    say("assistant", ANSWER),
]


def _story(root, model_call, tool_call=None, search=None, scope="tests"):
    """Span 1 is the root, 2 the retrieval, 3 and 5 the model calls, and 4 the tool."""
    spans = [at(1, None, 0, 100, root, scope=scope)]
    spans += [
        at(id, 1, id * 10, id * 10 + 9, model_call(*r), scope=scope) for id, r in zip((3, 5), ROUNDS, strict=True)
    ]
    spans += [at(4, 1, 40, 49, tool_call, name=TOOL, scope=scope)] if tool_call else []
    spans += [at(2, 1, 20, 29, search, scope=scope)] if search else []
    return sorted(spans, key=lambda made: made.span_id)


def _genai_call(given, *tokens):
    return chat(PARTS[:given], PARTS[given], tokens, **{"gen_ai.tool.definitions": j([FUNCTION])})


def _silent_call(given, *tokens):
    return chat(None, None, tokens, **{"gen_ai.tool.definitions": j([FUNCTION])})


def _flat(prefix, data):
    if not isinstance(data, dict | list):
        return {} if data is None else {prefix: data}
    items = data.items() if isinstance(data, dict) else enumerate(data)
    return {name: value for key, item in items for name, value in _flat(f"{prefix}.{key}", item).items()}


def genai():
    return _story({"session.id": SESSION}, _genai_call, search=retrieval()), []


def genai_message_logs():
    clock = count(START_NS)
    logs = []
    for id, (given, *_) in zip((3, 5), ROUNDS, strict=True):
        for message in CHAT[:given]:
            body = {key.replace("tool_call_id", "id"): value for key, value in message.items() if key != "role"}
            logs.append(log(body, id=id, event_name=f"gen_ai.{message['role']}.message", time_ns=next(clock)))
        logs.append(log({"index": 0, "message": CHAT[given]}, id=id, event_name="gen_ai.choice", time_ns=next(clock)))
    return _story({"session.id": SESSION}, _silent_call, search=retrieval()), logs


def _details_logs():
    name = "gen_ai.client.inference.operation.details"
    return [
        log(None, {"gen_ai.input.messages": PARTS[:n], "gen_ai.output.messages": [PARTS[n]]}, id=id, event_name=name)
        for id, (n, *_) in zip((3, 5), ROUNDS, strict=True)
    ]


def genai_details_logs():
    return _story({"session.id": SESSION}, _silent_call, search=retrieval()), _details_logs()


def openinference():
    def listed(messages):
        calls = [{"tool_call": CALL}]
        return [{"message": {**m, "tool_calls": calls if "tool_calls" in m else None}} for m in messages]

    def kind(name, given=None, made=None):
        return {"openinference.span.kind": name} | _flat("input.value", given) | _flat("output.value", made)

    def call(given, tokens_in, tokens_out):
        fields = {
            "model_name": MODEL,
            "input_messages": listed(CHAT[:given]),
            "output_messages": listed([CHAT[given]]),
            "token_count": {"prompt": tokens_in, "completion": tokens_out},
            "tools": [{"tool": {"json_schema": j({"type": "function", "function": FUNCTION})}}],
        }
        return kind("LLM") | _flat("llm", fields)

    thread = {
        "messages": [{"type": "human", "data": {"content": QUESTION}}, {"type": "ai", "data": {"content": ANSWER}}]
    }
    root = kind("CHAIN", j({"messages": CHAT[1:2]}), j(thread)) | {"metadata": j({"thread_id": SESSION})}
    documents = _flat("retrieval.documents", [{"document": {"content": text}} for text in DOCUMENTS])
    bare_value = kind("TOOL", "R-7", j(RESULT)) | {"tool.name": TOOL}
    return _story(root, call, bare_value, kind("RETRIEVER", QUESTION) | documents), []


def _entity(kind, name, given, made):
    fields = {"span.kind": kind, "entity.name": name, "entity.input": j(given), "entity.output": j(made)}
    return _flat("traceloop", fields)


def openllmetry_legacy():
    def listed(messages):
        calls = [{"id": "c1", **CALL["function"]}]
        return [{**m, "tool_calls": calls if "tool_calls" in m else None} for m in messages]

    def call(given, tokens_in, tokens_out):
        usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}
        fields = {"prompt": listed(CHAT[:given]), "completion": listed([CHAT[given]]), "usage": usage}
        request = {"type": "chat", "functions": [{"name": TOOL, "parameters": j(SCHEMA)}]}
        return _flat("gen_ai", fields | {"request.model": MODEL}) | _flat("llm.request", request)

    asked = {"args": [QUESTION], "kwargs": {}}
    root = _entity("workflow", "bot", asked, ANSWER) | {"traceloop.association.properties.session_id": SESSION}
    positional = _entity("tool", TOOL, {"args": ["R-7"], "kwargs": {}}, RESULT)
    return _story(root, call, positional, _entity("task", "retrieve_notes", asked, DOCUMENTS)), []


def _serialised(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


def openllmetry_langchain():
    extras = {"tags": [], "metadata": {}, "kwargs": {}}
    thread = {"outputs": {"messages": [_serialised("AIMessage", content=ANSWER)]}, "kwargs": {}}
    root = _entity("workflow", "bot", {"inputs": {"messages": CHAT[1:2]}, **extras}, thread)
    message = {"output": _serialised("ToolMessage", content=j(RESULT), tool_call_id="c1"), "kwargs": {}}
    run = _entity("tool", TOOL, {"input_str": repr(ARGUMENTS), "inputs": ARGUMENTS, **extras}, message)
    found = {"documents": [{"page_content": text} for text in DOCUMENTS]}
    search = _entity("task", "notes", {"query": QUESTION, **extras}, found)
    search["gen_ai.operation.name"] = "vector_db_retrieve"
    return _story(root | {"gen_ai.conversation.id": SESSION}, _genai_call, run, search), []


def _agent(**more):
    totals = {"gen_ai.usage.input_tokens": 250, "gen_ai.usage.output_tokens": 30}
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": MODEL, **totals, **more}


def pydantic_ai():
    root = _agent(**{"final_result": ANSWER, "pydantic_ai.all_messages": j(PARTS), "gen_ai.conversation.id": SESSION})
    return _story(root, _genai_call, tool(), retrieval(), "pydantic-ai"), []


def vercel_6():
    request = {"toolCallId": "c1", "toolName": TOOL, "input": ARGUMENTS}
    result = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "json", "value": RESULT}}
    messages = [
        CHAT[0],
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
        {"role": "assistant", "content": [{"type": "tool-call", **request}]},
        {"role": "tool", "content": [result]},
    ]

    def call(given, tokens_in, tokens_out):
        response = {"toolCalls": j([request])} if given == 2 else {"text": ANSWER}
        usage = {"inputTokens": tokens_in, "outputTokens": tokens_out}
        fields = {"operationId": "ai.streamText.doStream", "model.id": MODEL, "response": response, "usage": usage}
        tools = [j({"type": "function", "name": TOOL, "inputSchema": SCHEMA})]
        return _flat("ai", fields) | {"ai.prompt.messages": j(messages[:given]), "ai.prompt.tools": tools}

    root = {"operationId": "ai.streamText", "prompt": j({"system": SYSTEM, "prompt": QUESTION})}
    root |= {"response.text": ANSWER, "usage.inputTokens": 250, "telemetry.metadata.sessionId": SESSION}
    run = {"operationId": "ai.toolCall", "toolCall": {"name": TOOL, "args": j(ARGUMENTS), "result": j(RESULT)}}
    return _story(_flat("ai", root), call, _flat("ai", run), retrieval()), []


def vercel_7():
    parts = [*say("assistant", "One moment.")["parts"], *(part for message in PARTS[2:] for part in message["parts"])]
    root = {
        "gen_ai.input.messages": j(PARTS[1:2]),
        "gen_ai.output.messages": j([{"role": "assistant", "parts": parts}]),
        "ai.settings.context.chatId": SESSION,
    }
    return _story(_agent(**root), _genai_call, tool(), retrieval(), "gen_ai"), []


def microsoft():
    root = {"gen_ai.input.messages": j(PARTS[1:2]), "gen_ai.output.messages": j(PARTS[2:]), "session.id": SESSION}
    return _story(_agent(**root), _genai_call, tool(), retrieval(), "agent_framework"), genai_message_logs()[1]


def openlit():
    def call(given, *tokens):
        without_requests = [message for message in PARTS[:given] if message["role"] != "assistant"]
        return _genai_call(given, *tokens) | {"gen_ai.input.messages": j(without_requests), "gen_ai.tool.name": TOOL}

    return _story({"session.id": SESSION}, call, search=retrieval(), scope="openlit.instrumentation.openai"), []


def logfire():
    """Each streamed call is a span with the request, and then a log span with the reply."""

    def request(given, *tokens):
        return chat(PARTS[:given], None, None, **{"logfire.span_type": "span"})

    spans = _story({"gen_ai.conversation.id": SESSION}, request, search=retrieval())
    for id, (given, *tokens) in zip((3, 5), ROUNDS, strict=True):
        ended = _genai_call(given, *tokens) | {"logfire.span_type": "log"}
        spans.append(at(id + 10, 1, id * 10 + 10, id * 10 + 10, ended, name="streaming response"))
    return spans, []


def langfuse():
    def observed(kind, given, made, **more):
        made = made if isinstance(made, str) else j(made)
        return _flat("langfuse.observation", {"type": kind, "input": j(given), "output": made, **more})

    def call(given, tokens_in, tokens_out):
        definition = {"role": "tool", "content": {"type": "function", "function": FUNCTION}}
        usage = j({"input": tokens_in - 32, "input_cache_read": 32, "output": tokens_out - 4, "output_reasoning": 4})
        reply = CHAT[given] if given == 2 else ANSWER
        return observed("generation", [*CHAT[:given], definition], reply, usage_details=usage, **{"model.name": MODEL})

    asked = {"args": [QUESTION], "kwargs": {}}
    run = observed("tool", {"args": [], "kwargs": ARGUMENTS}, RESULT)
    root = observed("span", asked, ANSWER) | {"session.id": SESSION}
    return _story(root, call, run, observed("retriever", asked, DOCUMENTS)), []


def mlflow():
    def traced(kind, given, made, **more):
        fields = {"spanType": kind, "spanInputs": given, "spanOutputs": made, **more}
        return {f"mlflow.{name}": j(value) for name, value in fields.items()}

    def call(given, tokens_in, tokens_out):
        usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
        more = {"llm.model": MODEL, "chat.tokenUsage": usage, "chat.tools": [{"function": FUNCTION}]}
        return traced("CHAT_MODEL", {"messages": CHAT[:given]}, {"choices": [{"message": CHAT[given]}]}, **more)

    root = traced("AGENT", {"question": QUESTION}, ANSWER) | {"session.id": j(SESSION)}
    search = traced("RETRIEVER", {"query": QUESTION}, [{"page_content": text} for text in DOCUMENTS])
    return _story(root, call, traced("TOOL", ARGUMENTS, RESULT), search), []


def langsmith():
    messages = [
        _serialised("SystemMessage", content=SYSTEM),
        _serialised("HumanMessage", content=QUESTION),
        _serialised("AIMessage", content="", tool_calls=[{"name": TOOL, "args": ARGUMENTS, "id": "c1"}]),
        _serialised("ToolMessage", content=j(RESULT), tool_call_id="c1"),
        _serialised("AIMessage", content=ANSWER),
    ]

    def run(kind, given, made, operation="chat"):
        content = {"gen_ai.prompt": j(given), "gen_ai.completion": j(made)}
        return {"langsmith.span.kind": kind, "gen_ai.operation.name": operation, **content}

    def call(given, *tokens):
        generations = {"generations": [[{"text": "", "message": messages[given]}]]}
        return _silent_call(given, *tokens) | run("llm", {"messages": [messages[:given]]}, generations)

    root = run("chain", {"input": QUESTION}, {"output": ANSWER})
    root |= {"langsmith.metadata.thread_id": SESSION, "langsmith.trace.session_name": "default"}
    found = {"documents": [{"page_content": text} for text in DOCUMENTS]}
    search = run("retriever", {"query": QUESTION}, found, "embeddings")
    spans = _story(root, call, run("tool", ARGUMENTS, {"output": messages[3]}), search)
    return [*spans, at(6, 1, 29, 30, run("prompt", {"question": QUESTION}, {"output": {"messages": messages[:2]}}))], []


def strands():
    blocks = [
        {"text": SYSTEM},
        {"text": QUESTION},
        {"toolUse": {"toolUseId": "c1", "name": TOOL, "input": ARGUMENTS}},
        {"toolResult": {"toolUseId": "c1", "status": "success", "content": [{"text": j(RESULT)}]}},
        {"text": ANSWER},
    ]

    def events(given, choice):
        told = [Event(f"gen_ai.{role}.message", 0, {"content": content}) for role, content in given]
        return (*told, Event("gen_ai.choice", 0, {"message": choice}))

    root = _agent(**{"session.id": SESSION})
    spans = _story(root, _silent_call, tool(TOOL, None, None), retrieval(), "strands.telemetry.tracer")
    messages = [(message["role"], j([block])) for message, block in zip(CHAT, blocks, strict=True)]
    spans[0].events = events(messages[:2], ANSWER + "\n")
    spans[2].events = events(messages[:2], messages[2][1])
    spans[3].events = events([("tool", j(ARGUMENTS))], j([{"text": j(RESULT)}]))
    spans[4].events = events(messages[:4], messages[4][1])
    return spans, []


def google_adk_1():
    """`call_llm` wraps a second model span, and that one the tool's."""
    contents = [
        {"role": "user", "parts": [{"text": QUESTION}]},
        {"role": "model", "parts": [{"function_call": {"id": "c1", "name": TOOL, "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"function_response": {"id": "c1", "response": RESULT}}]},
        {"role": "model", "parts": [{"text": "Hmm.", "thought": True}, {"text": ANSWER}]},
    ]
    schema = {"type": "OBJECT", "properties": {"ticket": {"type": "STRING"}}}
    config = {"system_instruction": SYSTEM, "tools": [{"function_declarations": [FUNCTION | {"parameters": schema}]}]}

    def call(given, *tokens):
        request, response = {"config": config, "contents": contents[: given - 1]}, {"content": contents[given - 1]}
        return chat(None, None, tokens) | _flat(
            "gcp.vertex.agent", {"llm_request": j(request), "llm_response": j(response)}
        )

    scope = "gcp.vertex.agent"
    values = {"llm_request": "{}", "llm_response": "{}", "tool_call_args": j(ARGUMENTS), "tool_response": j(RESULT)}
    spans = _story({"gen_ai.conversation.id": SESSION}, call, search=retrieval(), scope=scope)
    spans += [
        at(id + 10, id, id * 10, id * 10 + 9, chat(None, None, r[1:]), scope=scope)
        for id, r in zip((3, 5), ROUNDS, strict=True)
    ]
    return [*spans, at(4, 13, 38, 39, tool(TOOL, None, None) | _flat(scope, values), scope=scope)], []


def google_adk_2():
    run = tool(TOOL, None, None, **{"gen_ai.tool.call.id": "c1"})
    root = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.conversation.id": SESSION}
    return _story(root, _silent_call, run, retrieval(), "gcp.vertex.agent"), _details_logs()


STORIES = {
    genai: "genai",
    genai_message_logs: "genai",
    genai_details_logs: "genai",
    openinference: "openinference",
    openllmetry_legacy: "openllmetry",
    openllmetry_langchain: "openllmetry",
    pydantic_ai: "pydantic-ai",
    vercel_6: "vercel",
    vercel_7: "vercel",
    microsoft: "ms-agent-framework",
    openlit: "openlit",
    logfire: "logfire",
    langfuse: "langfuse",
    mlflow: "mlflow",
    langsmith: "langsmith",
    strands: "strands",
    google_adk_1: "google-adk",
    google_adk_2: "google-adk",
}
