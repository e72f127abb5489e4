"""Habits of real producers that would give a wrong case if their spans were taken at their word."""

import pytest

from spanscore.redaction.redactor import WITHHELD
from spanscore_collector.case import conversation
from spanscore_collector.records import Event
from support import traces
from support.traces import ANSWER, QUESTION, ask, at, case_of, chat, j, rebuild, retrieval, say, tell, tool

ROOT = at(1, None, 0, 1000)
USER = say("user", QUESTION)
ADK = "gcp.vertex.agent"
AGENT = {"gen_ai.operation.name": "invoke_agent"}
RESPONSE_ID = "resp_" + "0a" * 24


def made(case):
    return [(call.name, call.arguments, call.result, call.error) for call in case.tools_called]


def exchange(request, *results, scope="tests"):
    """A call that asks for tools, and one that is told their results."""
    second = chat([USER, request, *results])
    return at(2, 1, 1, 9, chat([USER], request), scope=scope), at(9, 1, 90, 99, second, scope=scope)


def bare_tool(id, value, result, **more):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "find", "input.value": value, "output.value": result}
    return at(id, 1, id * 10, id * 10 + 5, attributes | more)


@pytest.mark.parametrize("values", [("R-1", "R-2"), (1, 2), ('{"a": 1}', '{"a": 2}')])
def test_parallel_tools_that_record_bare_values_keep_their_own_results(values):
    request = ask(("a", "find", {"ticket": values[0]}), ("b", "find", {"ticket": values[1]}))
    runs = bare_tool(3, str(values[1]), "Error: lost"), bare_tool(4, str(values[0]), "ready")
    assert made(case_of(ROOT, *exchange(request), *runs)) == [
        ("find", {"ticket": values[0]}, "ready", False),
        ("find", {"ticket": values[1]}, "Error: lost", True),
    ]


def test_langchains_call_id_is_read_from_the_metadata():
    runs = [bare_tool(id, "x", name, metadata=j({"lc_tool_call_id": name})) for id, name in ((3, "b"), (4, "a"))]
    case = case_of(ROOT, *exchange(ask(("a", "find", {"q": "x"}), ("b", "find", {"q": "x"}))), *runs)
    assert [(call.call_id, call.result) for call in case.tools_called] == [("a", "a"), ("b", "b")]


@pytest.mark.parametrize(
    ("asked", "told", "scope"),
    [(("fc_1", "fc_2"), ("call_x", "call_y"), "tests"), (("find_1", "find_2"), ("find_0", "find_1"), ADK)],
)
def test_results_whose_ids_are_not_those_of_the_requests_pair_by_order(asked, told, scope):
    request = ask((asked[0], "find", {"n": 1}), (asked[1], "find", {"n": 2}))
    case = case_of(ROOT, *exchange(request, tell(told[0], "one"), tell(told[1], "two"), scope=scope))
    assert [call.result for call in case.tools_called] == ["one", "two"]


@pytest.mark.parametrize(
    ("response", "scope", "result"),
    [
        (None, "tests", ""),
        ({"type": "json", "value": None}, "tests", ""),
        ({"result": "ready"}, ADK, "ready"),
        ({"result": "ready"}, "tests", {"result": "ready"}),
    ],
)
def test_a_result_is_what_the_tool_returned(response, scope, result):
    [call] = case_of(ROOT, *exchange(ask(("a", "find", {})), tell("a", response), scope=scope)).tools_called
    assert call.result == result


def test_a_sub_agent_in_a_tool_without_a_span_is_no_evidence():
    task, finding = "Check R-7 for me", "The expert thinks that it is ready."
    spans = exchange(ask(("a", "expert", {"task": task})), tell("a", finding))
    case = case_of(ROOT, *spans, at(3, 1, 10, 19, chat(task, finding)))
    assert (case.tools_called[0].generated, case.prompts) == (True, ())
    echoed = case_of(ROOT, *exchange(ask(("a", "find", {})), tell("a", ANSWER)))
    assert not echoed.tools_called[0].generated


FOUND = [{"text": "Kept for thirty days."}]
SEARCH = {"id": "s", "name": "web_search", "input": {"q": "x"}}


@pytest.mark.parametrize(
    ("parts", "call"),
    [
        (
            [{"type": "file_search_call", "id": "s", "status": "completed", "queries": ["x"], "results": FOUND}],
            ("file_search", {"queries": ["x"]}, FOUND[0]["text"], False),
        ),
        (
            [{"type": "mcp_call", "id": "s", "name": "find", "arguments": '{"n": 1}', "error": "refused"}],
            ("find", {"n": 1}, "refused", True),
        ),
        (
            [{**SEARCH, "type": "server_tool_call", "server_tool_call": {"arguments": "{}", "output": "ok"}}],
            ("web_search", {}, "ok", False),
        ),
        (
            [
                {"type": "server_tool_use", **SEARCH},
                {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
            ],
            ("web_search", {"q": "x"}, None, False),
        ),
    ],
)
@pytest.mark.parametrize("also_listed", [False, True])
def test_tools_that_the_provider_ran_are_calls(parts, call, also_listed):
    listed = [{"id": "s", "name": call[0]}] if also_listed else None
    reply = {"role": "assistant", "content": [*parts, {"type": "text", "text": ANSWER}], "tool_calls": listed}
    case = case_of(at(1, None, 0, 9, chat(reply=reply)))
    assert (made(case), case.output) == ([call], ANSWER)


def test_a_sentence_that_was_split_around_a_citation_is_whole():
    parts = [{"type": "text", "content": text} for text in ("Good news.", "It is kept ", "thirty days", ".")]
    case = case_of(at(1, None, 0, 9, chat(reply={"role": "assistant", "parts": parts})))
    assert case.output == "Good news.\nIt is kept thirty days."


@pytest.mark.parametrize("parts", [[], [{"type": "blob", "modality": "image"}], [{"inline_data": {}}]])
def test_a_turn_of_media_alone_does_not_take_the_question_before_it(parts):
    case = case_of(at(1, None, 0, 9, chat([USER, say("assistant", "Show me."), {"role": "user", "parts": parts}])))
    assert (case.input, [passage.text for passage in case.history]) == (None, [QUESTION, "Show me."])
    assert case_of(at(1, None, 0, 9, chat([USER, {"role": "user", "parts": parts}]))).input == QUESTION


def test_text_without_spaces_is_a_question_and_a_document():
    question, row = "修理はもう終わりましたか", {"回答": "三十日間お預かりします"}
    prompt = f"次の資料を使って答えてください。\n{row['回答']}\n{question}"
    case = case_of(ROOT, at(2, 1, 1, 2, retrieval([row], question)), at(3, 1, 3, 9, chat(prompt)))
    assert case.input == question
    assert row["回答"] in case.retrieval_context[0]


@pytest.mark.parametrize(("field", "is_whole"), [("message", True), ("answer", False)])
def test_a_record_that_the_model_wrote_is_its_answer_unless_a_field_says_so(field, is_whole):
    reply = j({"state": "ready", field: ANSWER})
    root = at(1, None, 0, 99, {"openinference.span.kind": "AGENT", "output.value": reply})
    assert case_of(root, at(2, 1, 1, 9, chat(reply=reply))).output == (reply if is_whole else ANSWER)


STATE = {"messages": [{"role": "tool", "content": "Returning it."}], "structured_response": {"state": "ready"}}


@pytest.mark.parametrize(
    "runs",
    [
        [],
        [at(3, 1, 10, 11, tool("Repair", **{"gen_ai.tool.description": "This StructuredOutputTool"}), scope="strands")],
    ],
)
def test_structured_output_asked_for_as_a_tool_is_the_answer_and_no_call(runs):
    root = at(1, None, 0, 99, {"openinference.span.kind": "CHAIN", "output.value": j(STATE)})
    case = case_of(root, at(2, 1, 1, 9, chat([USER], ask(("a", "Repair", {"state": "ready"})))), *runs)
    assert (case.output, case.tools_called) == ('{"state":"ready"}', ())


@pytest.mark.parametrize(
    "marks", [("", ""), ("\n<<<BEGIN_QUOTED_AGENT_CONTENT>>>\n", "\n<<<END_QUOTED_AGENT_CONTENT>>>")]
)
def test_adks_hand_off_gives_the_second_agents_answer_and_none_of_the_first_ones_words(marks):
    retold = [
        say("user", "For context:\n[bot] said: Repairs are free, I think"),
        say("user", "For context:\n[bot] `transfer` tool returned result: " + "{'result': None}".join(marks)),
    ]
    first = at(2, 1, 1, 99, chat([USER], ask(("a", "transfer", {})), (50, 5)), scope=ADK)
    case = case_of(ROOT, first, at(3, 2, 10, 20, chat([USER, *retold]), scope=ADK))
    assert (case.output, made(case), case.prompts) == (ANSWER, [("transfer", {}, "", False)], ())


def test_an_agents_failure_counts_when_the_spans_around_it_do_not_record_it():
    failed = at(2, 1, 1, 20, AGENT, status_code=2, status_message="model is down")
    call = at(3, 2, 2, 9, chat(reply=None), status_code=2)
    assert case_of(at(1, None, 0, 99, AGENT), failed, call).error == "model is down"
    recovered = AGENT | {"gen_ai.output.messages": j([say("assistant", "Try later.")])}
    case = case_of(at(1, None, 0, 99, recovered), failed, call)
    assert (case.error, case.output) == (None, "Try later.")


def test_a_failed_pydantic_ai_run_keeps_its_question():
    thread = {"pydantic_ai.all_messages": j([say("user", "Hello"), say("assistant", "Hi."), USER])}
    root = at(1, None, 0, 99, thread | {"pydantic_ai.new_message_index": 2}, status_code=2)
    assert case_of(root, at(2, 1, 1, 9, chat(None, None, None), status_code=2)).input == QUESTION


def test_a_failure_given_as_a_traceback_keeps_all_of_its_message():
    message = "ValueError: 1 error\nticket\n  Field required"
    traceback = f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    run()\n{message}\n'
    events = (Event("exception", 0, {"exception.message": traceback}),)
    assert case_of(at(1, None, 0, 9, tool(), status_code=2, events=events)).tools_called[0].error_message == message


def test_a_logfire_stream_around_a_clients_own_span_is_one_call():
    request = at(2, 1, 1, 3, chat(reply=None, tokens=None, **{"logfire.span_type": "span"}))
    ended = at(4, 1, 20, 20, chat(**{"logfire.span_type": "log"}), name="streaming response")
    case = case_of(ROOT, request, at(3, 2, 2, 19, chat(None, None), scope="client"), ended)
    assert (len(case.model_calls), case.input_tokens, case.output) == (1, 100, ANSWER)


@pytest.mark.parametrize(("total", "output"), [(117, 17), (110, 10), (None, 10)])
def test_reasoning_is_added_to_the_output_only_where_the_total_shows_it_apart(total, output):
    counts = {"gen_ai.usage.reasoning.output_tokens": 7, "gen_ai.usage.total_tokens": total}
    assert case_of(at(1, None, 0, 9, chat(**counts))).output_tokens == output


@pytest.mark.parametrize(
    ("model", "written", "output"),
    [
        ("openai/o4-mini", 24, 17),
        ("gpt-5", 24, 17),
        ("anthropic/claude-sonnet-4-5", 24, 17),
        ("gemini/gemini-2.5-flash", 24, 17),
        ("apigee/openai/gpt-5", 24, 17),
        ("openai/o4-mini", 10, 10),
        ("gemini-2.5-flash", 17, 17),
        ("claude-sonnet-4-5", 17, 17),
        ("apigee/gemini-2.5-flash", 17, 17),
        ("projects/p/locations/l/endpoints/1", 17, 17),
    ],
)
def test_reasoning_that_adk_2_adds_a_second_time_counts_once(model, written, output):
    call = chat(tokens=(100, written), **{"gen_ai.request.model": model, "gen_ai.usage.reasoning.output_tokens": 7})
    assert case_of(at(1, None, 0, 9, call, scope=ADK)).output_tokens == output


def test_adk_1_counts_geminis_thoughts_once():
    counts = {"prompt_token_count": 100, "candidates_token_count": 10, "thoughts_token_count": 7}
    response = j({"usage_metadata": counts | {"total_token_count": 117}})
    outer = at(2, 1, 1, 9, chat(**{f"{ADK}.llm_response": response}), "call_llm", ADK)
    case = case_of(ROOT, outer, at(3, 2, 2, 8, chat(None, None), scope=ADK))
    assert (len(case.model_calls), case.output_tokens) == (1, 17)


@pytest.mark.parametrize(
    ("more", "cut"),
    [
        ({"gen_ai.request.previous_response.id": "r"}, ("history",)),
        ({"gen_ai.conversation.id": RESPONSE_ID}, ("history",)),
        (
            {"openinference.span.kind": "LLM", "llm.invocation_parameters": j({"previous_response_id": "r"})},
            ("history",),
        ),
        ({"mlflow.spanType": '"LLM"', "mlflow.spanInputs": j({"conversation": "conv_1"})}, ("history",)),
        ({"mlflow.spanType": '"LLM"', "mlflow.spanInputs": j({"previous_response_id": None})}, ()),
        ({"gen_ai.system_instructions_ref": "s3://prompts/1"}, ("references",)),
        ({"gen_ai.input.messages_ref": "s3://prompts/2"}, ()),
    ],
)
def test_messages_that_are_held_elsewhere_are_flagged(more, cut):
    case = case_of(at(1, None, 0, 9, chat(**more)))
    assert (case.cut, case.session_id) == (cut, None)


def test_an_evaluation_event_does_not_hide_content_in_logs():
    spans, logs = traces.genai_message_logs()
    for span in spans:
        span.events = (Event("gen_ai.evaluation.result", 0, {"gen_ai.evaluation.name": "tone"}),)
    assert case_of(*spans, logs=logs).output == ANSWER


def test_the_highest_threshold_in_a_trace_gives_its_probability():
    spans = [at(1, None, 0, 9, trace_state="ot=th:8"), at(2, 1, 1, 8, chat(), trace_state="ot=th:c")]
    assert rebuild(spans).sample_probability == 0.25


def test_messages_without_their_text_say_nothing_of_tools_or_retrieval():
    emptied = [{"role": "assistant", "parts": [{"type": "text"}]}]
    case = case_of(at(1, None, 0, 9, chat(emptied, emptied[0])))
    assert (case.tools_called, case.retrievals) == (None, None)
    assert conversation("s", [case_of(at(1, None, 0, 9, chat())), case]).tools_called is None


@pytest.mark.parametrize(
    "run",
    [
        at(1, None, 0, 9, {"langsmith.span.kind": "tool", "gen_ai.prompt": "{}", "gen_ai.completion": "{}"}),
        at(
            1, None, 0, 9, tool("find", None, None), scope="strands",
            events=(Event("gen_ai.tool.message", 0, {"content": "[REDACTED]"}),),
        ),
    ],
)  # fmt: skip
def test_hidden_arguments_are_not_recorded(run):
    assert case_of(run).tools_called[0].arguments is None


def test_text_that_redaction_withheld_is_missing_or_cut():
    run = at(2, 1, 1, 2, tool(arguments={"ticket": WITHHELD}, result=WITHHELD))
    case = case_of(ROOT, run, at(3, 1, 3, 9, chat(WITHHELD, WITHHELD)))
    assert (case.input, case.output) == (None, None)
    assert [(call.arguments_cut, call.result) for call in case.tools_called] == [(True, None)]


@pytest.mark.parametrize(
    ("first", "is_sorting"),
    [
        (j({"intent": "repairs", "confidence": 0.9}), True),
        (ask(("a", "Route", {"to": "repairs", "urgent": False})), True),
        (j({"reply": "It is ready to collect."}), False),
    ],
)
def test_a_structured_label_leaves_the_answer_to_the_background_task(first, is_sorting):
    request, task = at(1, None, 0, 10, span_kind=2), at(3, 1, 11, 30, name="fastapi.background_task")
    case = case_of(request, at(2, 1, 1, 9, chat(reply=first)), task, at(4, 3, 12, 29, chat()))
    assert (case.output == ANSWER) == is_sorting


def under_length_limit(limit, *spans):
    for span in spans:
        span.attributes = {
            name: value[:limit] if isinstance(value, str) else value for name, value in span.attributes.items()
        }
    return case_of(*spans)


@pytest.mark.parametrize(("repeats", "cut"), [(9, ("output",)), (3, ())])
def test_plain_text_at_the_senders_length_limit_is_flagged(repeats, cut):
    answer = ANSWER * repeats
    root = at(1, None, 0, 99, {"openinference.span.kind": "AGENT", "input.value": QUESTION, "output.value": answer})
    call = at(2, 1, 1, 9, chat([say("system", "Be kind. " * 30), USER], answer))
    assert under_length_limit(200, root, call).cut == cut


@pytest.mark.parametrize("length", [2, 4, 6, len(ANSWER), 80])
def test_a_streamed_piece_of_json_is_no_sign_of_a_length_limit(length):
    answer = (ANSWER * 9)[:length]
    piece = Event(name="chunk", time_ns=0, attributes={"content": ('{"' + "a" * 99)[:length]})
    root = at(1, None, 0, 99, {"openinference.span.kind": "AGENT", "output.value": answer})
    case = case_of(root, at(2, 1, 1, 9, chat(), events=(piece,)))
    assert (case.output, case.cut, len(case.model_calls)) == (answer, (), 1)


def test_a_short_text_that_looks_like_the_start_of_json_is_no_sign_of_a_length_limit():
    check = at(2, 1, 1, 2, {"openinference.span.kind": "CHAIN", "input.value": '{"order": 12'})
    case = case_of(ROOT, check, at(3, 1, 3, 9, tool(result="twelve chars")))
    assert [(call.result, call.cut) for call in case.tools_called] == [("twelve chars", False)]


def test_a_thread_that_was_cut_gives_way_to_the_models_reply():
    thread = j({"messages": [say("assistant", "An earlier answer. " * 20), say("assistant", ANSWER)]})
    root = at(1, None, 0, 99, {"openinference.span.kind": "CHAIN", "output.value": thread})
    assert under_length_limit(200, root, at(2, 1, 1, 9, chat())).output == ANSWER


def test_a_reply_that_was_cut_may_have_asked_for_tools():
    request = {"role": "assistant", "parts": say("assistant", "Well. " * 50)["parts"] + ask(("a", "find", {}))["parts"]}
    assert under_length_limit(200, at(1, None, 0, 1000), *exchange(request)).tools_called is None
