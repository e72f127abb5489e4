"""Producers that record less than the shared story needs, or under names of their own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanscore_collector.dialects.reprs import is_object_repr, read_repr
from spanscore_collector.records import STATUS_ERROR, Event
from support.traces import (
    ANSWER,
    ARGUMENTS,
    MODEL,
    PARTS,
    QUESTION,
    RESULT,
    TOOL,
    ask,
    at,
    case_of,
    chat,
    j,
    rebuild,
    retrieval,
    say,
    tell,
    tool,
)


def calls(case):
    return case.tools_called and [(call.name, call.arguments, call.result) for call in case.tools_called]


def claude_code():
    def request(new, **more):
        return {"model": "claude-sonnet-4-5", "input_tokens": 25, "output_tokens": 10, "new_context": new, **more}

    used = {"tool_name": TOOL, "tool_use_id": "c1", "tool_input": f"[TOOL INPUT: {TOOL}]\n{j(ARGUMENTS)}"}
    last = request(f"[TOOL RESULT: c1]\n{j(RESULT)}", cache_read_tokens=200, **{"response.model_output": ANSWER})
    return [
        at(1, None, 0, 99, {"user_prompt": QUESTION}, "claude_code.interaction"),
        at(2, 1, 1, 9, request(f"[USER]\n{QUESTION}", stop_reason="tool_use"), "claude_code.llm_request"),
        at(3, 1, 10, 19, used, "claude_code.tool", events=(Event("tool.output", 0, {"output": j(RESULT)}),)),
        at(4, 1, 20, 29, last, "claude_code.llm_request"),
    ]


def gemini_cli():
    def step(operation, given, made, **more):
        return chat(given, made, **{"gen_ai.operation.name": operation, **more})

    contents = [{"role": "user", "parts": [{"text": QUESTION}]}]
    asking = {"role": "model", "parts": [{"functionCall": {"id": "c1", "name": TOOL, "args": ARGUMENTS}}]}
    told = [{"functionResponse": {"id": "c1", "name": TOOL, "response": {"output": RESULT}}}]
    run = {
        "gen_ai.operation.name": "tool_call",
        "gen_ai.tool.name": TOOL,
        "gen_ai.tool.call_id": "c1",
        "gen_ai.input.messages": j({"callId": "c1", "name": TOOL, "args": ARGUMENTS}),
        "gen_ai.output.messages": j({"request": {}, "response": {"responseParts": told}}),
    }
    last = step("llm_call", [*contents, asking, {"role": "user", "parts": told}], ANSWER, tokens=(150, 10))
    return [
        at(1, None, 0, 99, {"gen_ai.operation.name": "user_prompt"}, scope="gemini-cli"),
        at(2, 1, 1, 9, step("llm_call", contents, asking), scope="gemini-cli"),
        at(3, 1, 10, 19, run, scope="gemini-cli"),
        at(4, 1, 20, 29, last, scope="gemini-cli"),
    ]


def spring_ai():
    run = {
        "gen_ai.operation.name": "framework",
        "spring.ai.tool.definition.name": TOOL,
        "spring.ai.tool.call.arguments": j(ARGUMENTS),
        "spring.ai.tool.call.result": j(RESULT),
    }
    client = {"spring.ai.kind": "chat_client", "spring.ai.chat.client.conversation.id": "default"}
    return [
        at(1, None, 0, 99, client),
        at(2, 1, 1, 9, chat(None, None, **{"gen_ai.prompt": QUESTION})),
        at(3, 1, 10, 19, run),
        at(4, 1, 20, 29, chat(None, None, (150, 10), **{"gen_ai.prompt": QUESTION, "gen_ai.completion": ANSWER})),
    ]


def any_agent():
    def call(prompt, output, tokens):
        return chat(prompt, None, tokens, **{"gen_ai.operation.name": "call_llm", "gen_ai.output": output})

    run = tool(TOOL, None, None, **{"gen_ai.tool.args": j(ARGUMENTS), "gen_ai.output": j(RESULT)})
    return [
        at(1, None, 0, 99, {"gen_ai.operation.name": "invoke_agent"}),
        at(2, 1, 1, 9, call(QUESTION, j([{"tool.name": TOOL, "tool.args": j(ARGUMENTS)}]), (100, 10))),
        at(3, 1, 10, 19, run),
        at(4, 1, 20, 29, call(None, ANSWER, (150, 10))),
    ]


def unheard_of():
    def call(tokens, **more):
        return {"acme.modelName": MODEL, "acme.usage.promptTokens": tokens, "acme.usage.completionTokens": 10, **more}

    run = {"acme.tool.name": TOOL, "acme.tool.args": j(ARGUMENTS), "acme.tool.result": j(RESULT)}
    return [
        at(1, None, 0, 99),
        at(2, 1, 1, 9, call(100, **{"acme.prompt": QUESTION})),
        at(3, 1, 10, 19, run),
        at(4, 1, 20, 29, call(150, **{"acme.response": ANSWER})),
    ]


@pytest.mark.parametrize(
    ("story", "dialect"),
    [
        (claude_code, "claude-code"),
        (gemini_cli, "gemini-cli"),
        (spring_ai, "spring-ai"),
        (any_agent, "any-agent"),
        (unheard_of, "generic"),
    ],
)
def test_each_gives_the_question_answer_tools_and_tokens(story, dialect):
    rebuilt = rebuild(story())
    case = rebuilt.case
    assert dialect in rebuilt.dialects
    assert (case.input, case.output, calls(case)) == (QUESTION, ANSWER, [(TOOL, ARGUMENTS, RESULT)])
    assert (case.input_tokens, case.output_tokens, case.session_id, case.untraced) == (250, 20, None, None)


@pytest.mark.parametrize(
    "names",
    [("acme.span.type", "acme.span.input", "acme.span.output"), ("kit:subtype", "kit:input_json", "kit:output_json")],
)
def test_a_span_that_declares_its_type_is_read_by_it(names):
    def typed(id, kind, given, made, name="work"):
        return at(id, None if id == 1 else 1, id, 9, dict(zip(names, (kind, j(given), j(made)), strict=True)), name)

    case = rebuild(
        [
            typed(1, "flow", QUESTION, ANSWER),
            typed(2, "InMemoryRetriever", QUESTION, [{"content": "Ready."}]),
            typed(3, "TOOL", ARGUMENTS, RESULT, TOOL),
            typed(4, "llm_call", [{"role": "user", "content": QUESTION}], ANSWER),
        ]
    ).case
    assert (case.input, case.output, calls(case)) == (QUESTION, ANSWER, [(TOOL, ARGUMENTS, RESULT)])
    assert (case.retrieval_context, len(case.model_calls)) == (["Ready."], 1)
    assert rebuild([typed(1, "UserModel", QUESTION, ANSWER)]).case is None


@pytest.mark.parametrize(
    "names",
    [
        ("tool_name", "tool_parameters", "tool_result"),
        ("tool.name", "arguments", "result"),
        ("function_name", "function_args", "result"),
    ],
)
def test_a_tools_arguments_and_result_are_found_under_plain_names(names):
    story = unheard_of()
    story[2] = at(3, 1, 10, 19, dict(zip(names, (TOOL, j(ARGUMENTS), j(RESULT)), strict=True)))
    assert calls(case_of(*story)) == [(TOOL, ARGUMENTS, RESULT)]


def test_a_refused_tool_of_claude_code_has_failed():
    refusal = at(5, 3, 11, 12, {"decision": "reject"}, "claude_code.tool.blocked_on_user")
    [call] = case_of(*claude_code(), refusal).tools_called
    assert (call.error, call.error_message) == (True, "permission was not given")


@pytest.mark.parametrize("operation", ["acme_infer", "converse_stream", "responses.create", "agent_llm_call"])
def test_an_unknown_operation_with_a_model_and_its_reply_is_a_call(operation):
    case = case_of(at(1, None, 0, 9, chat(**{"gen_ai.operation.name": operation})))
    assert (case.input, case.output, case.input_tokens) == (QUESTION, ANSWER, 100)


@pytest.mark.parametrize(
    "attributes",
    [
        {"device.model": "Pixel 9", "http.response": "200"},
        {"function_name": "resize", "result": "ok"},
        {"gen_ai.operation.name": "images.create", "gen_ai.request.model": "x", "gen_ai.usage.output_tokens": 5},
        {"model": "Order", "db.statement": "select 1"},
        {"gen_ai.operation.name": "image_generation", "gen_ai.request.model": "x", "gen_ai.usage.output_tokens": 5},
    ],
)
def test_a_model_of_another_sort_is_no_call(attributes):
    assert case_of(at(1, None, 0, 9, attributes)) is None


@pytest.mark.parametrize(
    ("given", "question"),
    [
        (j({"messages": [f"content={QUESTION!r} additional_kwargs={{}} response_metadata={{}}"]}), QUESTION),
        (f"[HumanMessage(content={QUESTION!r}, additional_kwargs={{}})]", QUESTION),
        (j({"agent": "id=UUID('1') role='Clerk' goal='Help'"}), None),
        ("<app.Request object at 0x7f00>", None),
        ("x='3' is wrong, but why?", "x='3' is wrong, but why?"),
    ],
)
def test_an_objects_repr_gives_its_real_question_or_none(given, question):
    agent = {"openinference.span.kind": "AGENT", "input.value": given, "output.value": ANSWER}
    assert case_of(at(1, None, 0, 9, agent)).input == question


def test_a_crews_question_is_its_task_and_its_answer_the_raw_text():
    done = {"raw": ANSWER, "json_dict": None, "tasks_output": [{"description": QUESTION}]}
    crew = {"openinference.span.kind": "AGENT", "crew_tasks": "[]", "input.value": "{}", "output.value": j(done)}
    calling = f"tool_name={TOOL!r} arguments={ARGUMENTS!r}"
    used = {"openinference.span.kind": "TOOL", "tool.name": TOOL, "input.value": j({"calling": calling})}
    scope = "openinference.instrumentation.crewai"
    case = case_of(at(1, None, 0, 99, crew, scope=scope), at(2, 1, 1, 9, used, scope=scope))
    assert (case.input, case.output, calls(case)) == (QUESTION, ANSWER, [(TOOL, ARGUMENTS, None)])


def test_a_parameter_in_a_tools_description_is_not_the_question():
    prompt = f"{QUESTION}\n\nTool read_document\nArgs:\n    query: What to look for."
    assert case_of(at(1, None, 0, 9, chat(prompt))).input == prompt


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(["content", "role", "n"]), st.text() | st.integers(), min_size=1))
def test_printed_fields_are_read_back(fields):
    text = "Thing(" + ", ".join(f"{name}={value!r}" for name, value in fields.items()) + ")"
    assert is_object_repr(text)
    assert read_repr(text) == {"type": "Thing", **fields}


@pytest.mark.parametrize(
    ("message", "paused", "failed"),
    [
        ("GraphInterrupt((Interrupt(value='Go on?', id='1'),))", True, False),
        ("langgraph.errors.ParentCommand: Command(goto='a')", False, False),
        ("ApprovalRequired", True, False),
        ("KeyboardInterrupt", False, True),
    ],
)
def test_another_librarys_pause_is_no_failure(message, paused, failed):
    stopped = at(2, 1, 1, 9, tool(result=None), status_code=STATUS_ERROR, status_message=message)
    [call] = case_of(at(1, None, 0, 99), stopped).tools_called
    assert (call.paused, call.error) == (paused, failed)


def test_results_in_a_request_are_evidence_wherever_the_call_ran():
    case = case_of(at(1, None, 0, 9, chat(PARTS[:4])))
    assert (calls(case), case.tools_called[0].replayed, case.untraced) == ([(TOOL, ARGUMENTS, RESULT)], True, None)
    case = case_of(at(1, None, 0, 9, chat([tell("c1", "It is ready.")])))
    assert (case.tools_called, [result.text for result in case.tool_results]) == (None, ["It is ready."])


def test_an_earlier_turns_tools_are_not_this_ones():
    earlier = [say("user", "Hello?"), ask(("c0", TOOL, {})), tell("c0", "old"), say("assistant", "Hello.")]
    assert case_of(at(1, None, 0, 9, chat([*earlier, say("user", QUESTION)]))).tools_called == ()


@pytest.mark.parametrize(
    ("inner", "why"),
    [
        ([], "no model call, tool or retrieval"),
        ([chat(None)], "was not recorded"),
        ([chat(reply="One moment.", **{"gen_ai.response.finish_reasons": ["tool_calls"]}), chat()], "asked for a tool"),
        ([chat(**{"gen_ai.request.model": "sonar-pro"})], "searches by itself"),
        ([chat([{"role": "user", "parts": [{"type": "blob", "modality": "image"}]}])], "an image"),
        ([chat()], None),
        ([retrieval()], None),
    ],
)
def test_a_case_says_when_evidence_may_be_missing(inner, why):
    root = {"openinference.span.kind": "AGENT", "input.value": QUESTION, "output.value": ANSWER}
    spans = [at(id, 1, id * 10, id * 10 + 9, attributes) for id, attributes in enumerate(inner, 2)]
    untraced = case_of(at(1, None, 0, 99, root), *spans).untraced
    assert untraced is None if why is None else why in untraced
