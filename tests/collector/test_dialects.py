import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from msgspec.json import decode, encode

from spanscore.capture.documents import read_documents
from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case, Chunk, ToolDefinition
from spanscore_collector.dialects import DIALECTS
from spanscore_collector.dialects.chunks import read_chunks
from spanscore_collector.dialects.tools import failure_message, read_result
from spanscore_collector.dialects.values import read
from spanscore_collector.rebuild import Rebuilder
from spanscore_collector.records import Event
from support import traces
from support.traces import ANSWER, QUESTION, STORIES, at, case_of, chat, j, rebuild, say

MANUAL = Path(__file__).parents[2] / "docs/dialects.md"

each_story = pytest.mark.parametrize("story", STORIES, ids=lambda story: story.__name__)


@each_story
def test_every_dialect_gives_the_same_case(story):
    rebuilt = rebuild(*story())
    case = rebuilt.case
    assert STORIES[story] in rebuilt.dialects
    assert (case.input, case.output, case.session_id) == (QUESTION, ANSWER, traces.SESSION)
    assert case.retrieval_context == traces.DOCUMENTS
    assert [(call.name, call.arguments, call.result, call.error, call.batch) for call in case.tools_called] == [
        (traces.TOOL, traces.ARGUMENTS, traces.RESULT, False, 0)
    ]
    assert (len(case.model_calls), case.input_tokens, case.output_tokens) == (2, 250, 30)
    assert rebuilt.kinds.count("llm") == 2
    assert case.cost > 0
    assert [passage.text for passage in case.instructions] == [traces.SYSTEM]
    assert case.tool_definitions == (ToolDefinition(traces.TOOL, None, traces.SCHEMA),)
    assert (case.history, case.prompts, case.cut, case.metadata) == ((), (), (), {})


@each_story
def test_the_order_of_spans_and_logs_makes_no_difference(story):
    spans, logs = story()
    expected = rebuild(spans, logs).case
    shuffler = random.Random(1)
    for _ in range(3):
        assert rebuild(shuffler.sample(spans * 2, len(spans) * 2), shuffler.sample(logs, len(logs))).case == expected


def test_every_dialect_has_a_story_and_a_row_in_the_manual():
    names = {dialect.dialect for dialect in DIALECTS}
    told_elsewhere = {"spanscore", "claude-code", "gemini-cli", "spring-ai", "any-agent"}
    assert names - told_elsewhere == set(STORIES.values())
    manual = MANUAL.read_text()
    assert [name for name in names if f"| `{name}` |" not in manual] == []


def test_one_trace_may_mix_dialects():
    stories = [traces.langfuse, traces.mlflow, traces.openinference, traces.openllmetry_legacy, traces.vercel_6]
    case = case_of(*(story()[0][index] for index, story in enumerate(stories)))
    assert (case.input, case.output, case.retrieval_context) == (QUESTION, ANSWER, traces.DOCUMENTS)
    assert ([call.arguments for call in case.tools_called], case.input_tokens) == ([traces.ARGUMENTS], 250)


@pytest.mark.parametrize("story", [traces.genai_message_logs, traces.genai_details_logs])
def test_content_that_went_to_logs_is_unknown_until_they_arrive(story):
    spans, logs = story()
    without = case_of(*spans)
    assert (without.input, without.output, without.tools_called, without.input_tokens) == (None, None, None, 250)
    assert case_of(*spans, logs=logs).output == ANSWER


def test_hidden_content_is_not_recorded_rather_than_empty():
    hidden = {"openinference.span.kind": "LLM", "input.value": "__REDACTED__", "output.value": "__REDACTED__"}
    case = case_of(at(1, None, 0, 9, hidden))
    assert (case.input, case.output, case.tools_called, case.retrievals) == (None, None, None, None)


def test_a_scrubbed_session_id_joins_no_conversation():
    assert case_of(at(1, None, 0, 9, chat(**{"session.id": "[Scrubbed due to 'session']"}))).session_id is None


def test_llamaindex_state_and_helper_spans_are_passed_over():
    scope = "openinference.instrumentation.llama_index"
    state = j({"init_state": {"is_running": False}, "start_event": "AgentWorkflowStartEvent()"})
    root = {"openinference.span.kind": "CHAIN", "input.value": state, "output.value": "StopEvent(result=AgentOut..."}
    model = chat(**{"openinference.span.kind": "LLM"})
    case = case_of(
        at(1, None, 0, 99, root, scope=scope),
        at(2, 1, 1, 2, {"openinference.span.kind": "LLM"}, "OpenAI._prepare_chat_with_tools", scope),
        at(3, 1, 3, 9, model, "OpenAI.achat", scope),
    )
    assert (case.input, case.output, len(case.model_calls)) == (QUESTION, ANSWER, 1)


def test_a_tool_result_in_a_user_message_is_not_the_question():
    request = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "find", "input": {}}]}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "no such ticket", "is_error": True}
    first = chat([say("user", QUESTION)], request)
    second = chat([say("user", QUESTION), request, {"role": "user", "content": [result]}])
    assert case_of(at(3, 1, 20, 29, second)).input == QUESTION
    [call] = case_of(at(2, 1, 0, 9, first), at(3, 1, 20, 29, second)).tools_called
    assert (call.arguments, call.error, call.error_message) == ({}, True, "no such ticket")


@pytest.mark.parametrize(
    "found",
    [
        ["a b"],
        "a b",
        [{"text": "a b"}],
        [{"content": "a b"}],
        [{"page_content": "a b"}],
        [[{"page_content": "a b"}, 0.5]],
        {"documents": [["a b"]], "ids": [["1"]]},
        {"matches": [{"id": "1", "metadata": {"text": "a b"}}]},
        {"points": [{"id": 1, "payload": {"text": "a b"}}]},
        {"hits": {"hits": [{"_id": "1", "_source": {"body": "a b"}}]}},
        [{"node": {"text": "a b"}, "score": 1}],
        [{"pageContent": "a b"}],
        {"objects": [{"uuid": "d1", "properties": {"text": "a b"}}]},
        {"retrievalResults": [{"content": {"text": "a b"}}]},
        {"output": {"documents": [{"lc": 1, "id": ["Document"], "kwargs": {"page_content": "a b"}}]}},
    ],
)
def test_documents_are_read_under_any_usual_key(found):
    assert [chunk.text for chunk in read_chunks(found)] == ["a b"]
    assert [document["content"] for document in read_documents(found)] == ["a b"]


def test_documents_with_ids_only_are_unscorable_and_not_ungrounded():
    from spanscore_scorer import Faithfulness

    search = traces.retrieval([{"id": "d1", "score": 0.5}])
    case = case_of(
        at(1, None, 0, 99), at(2, 1, 1, 2, search), at(3, 1, 3, 9, chat(reply="Repairs are kept for 30 days."))
    )
    assert (case.chunks, case.retrieval_context) == ([Chunk(None, "d1", 0.5)], None)
    result = Faithfulness().measure(case)
    assert (result.status, result.score, result.evidence_missing) == ("not_applicable", None, True)


@pytest.mark.parametrize(
    ("recorded", "result", "failed"),
    [
        ("Error: no such ticket", "Error: no such ticket", True),
        ("KeyError: 'x'", "KeyError: 'x'", True),
        ('{"error": "timed out"}', {"error": "timed out"}, True),
        ("{'success': False}", {"success": False}, True),
        ({"type": "error-text", "value": "no"}, "no", True),
        ({"content": [{"type": "text", "text": "no"}], "isError": True}, "no", True),
        ({"type": "tool", "data": {"content": "no", "status": "error"}}, "no", True),
        ("Unknown tool name: 'x'", "Unknown tool name: 'x'", True),
        ("Tool x not found.", "Tool x not found.", True),
        ("Error code: 400 - bad", "Error code: 400 - bad", True),
        ("Error handling is in chapter 3", "Error handling is in chapter 3", False),
        ({"error": None, "rows": 2}, {"error": None, "rows": 2}, False),
        ({"payment": 7, "status": "failed"}, {"payment": 7, "status": "failed"}, False),
        ("Errors found: 0", "Errors found: 0", False),
        ("Error rate is 2%", "Error rate is 2%", False),
        ([{"text": '{"a": 1}'}], {"a": 1}, False),
        ("[1] is the first", "[1] is the first", False),
    ],
)
def test_results_lose_their_envelopes_and_say_whether_they_failed(recorded, result, failed):
    assert read_result(recorded) == (result, failed)


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ("cannot extend HB-301: the hotel is fully booked", True),
        ("Unable to reach the billing service. Try again later.\n", True),
        ("Failed to invoke Tool `extend` with parameters {'note': 'why?'}. Error: full\nof guests", True),
        (str(ConnectionRefusedError(111, "Connection refused")), True),
        ("503 Server Error: Service Unavailable for url: /orders", True),
        ("Client error '404 Not Found' for url '/orders/7'\nFor more information check the manual", True),
        ("1 validation error for Booking\nnights\n  Field required", True),
        ("Cannot log in? Reset your password.", False),
        ("Unable to print\nFirst check the cable.", False),
        ("Could not find any open tickets.", False),
        ("Failed payments are tried again after a day.", False),
        ("Pets cannot stay in the suites.", False),
    ],
)
def test_an_exceptions_bare_message_is_a_failure_and_an_article_about_one_is_not(text, failed):
    assert read_result(text) == (text, failed)


def test_a_failures_message_starts_at_its_reason():
    assert failure_message("Failed to invoke Tool `book` with parameters {'nights': 1}. Error: full") == "full"
    assert failure_message("An error occurred while running the tool. Please try again. Error: full") == "full"
    assert failure_message("Booking failed. Error: 7") == "Booking failed. Error: 7"


def test_half_an_emoji_does_not_hide_the_json_around_it():
    assert read('{"a": "x\\ud83e", "b": "\\ud83e\\udd86", "c": "\\\\ud83e"}') == (
        {"a": "x\ufffd", "b": "🦆", "c": "\\ud83e"},
        False,
    )


@pytest.fixture
def mapped(tmp_path):
    config = tmp_path / "spanscore.toml"
    config.write_text("""
        [mapping]
        input = ["app.question", "app.args"]
        output = "app.answer"
        documents = "app.hits"
        session_id = "app.chat"
        user_id = "app.customer"
        model = "app.model"
        input_tokens = "app.in"
        output_tokens = "app.out"
        [mapping.spans]
        "action *" = "tool"
    """)
    return config


def test_a_users_own_names_can_be_mapped(mapped):
    root = {"app.question": QUESTION, "app.answer": "42", "app.chat": 7, "app.customer": "u1", "session.id": "browser"}
    spans = [
        at(1, None, 0, 99, root),
        at(2, 1, 1, 2, {"app.hits": ["a b"]}),
        at(3, 1, 3, 4, {"app.args": '{"n": 1}', "app.answer": "done"}, "action mend"),
        at(4, 1, 5, 9, {"app.model": "gpt-4o", "app.in": "25", "app.out": 5}),
    ]
    assert case_of(*spans) is None
    rebuilt = rebuild(spans, config=mapped)
    case = rebuilt.case
    assert (case.input, case.output, case.session_id, rebuilt.user_id) == (QUESTION, "42", "7", "u1")
    assert (case.retrieval_context, case.input_tokens, case.cost > 0) == (["a b"], 25, True)
    assert [(call.name, call.arguments, call.result) for call in case.tools_called] == [
        ("action mend", {"n": 1}, "done")
    ]


def test_a_mapping_wins_over_the_dialect(mapped):
    spans, _ = traces.openinference()
    spans[0].attributes["app.question"] = "What I really asked"
    assert case_of(*spans, config=mapped).input == "What I really asked"


@pytest.mark.parametrize("root", [[], [at(1, None, 0, 9)]], ids=["alone", "in a request"])
def test_a_mapping_counts_on_a_models_own_span(mapped, root):
    own = {"app.question": QUESTION, "app.answer": ANSWER, "app.hits": j(traces.DOCUMENTS)}
    case = case_of(*root, at(2, 1 if root else None, 1, 8, chat("A long prompt", "A draft", **own)), config=mapped)
    assert (case.input, case.output, case.retrieval_context) == (QUESTION, ANSWER, traces.DOCUMENTS)
    assert len(case.model_calls) == 1


def test_a_mapped_prompt_and_reply_are_still_read_as_such(mapped):
    own = {"app.question": f"Context: none\nQuestion: {QUESTION}", "app.answer": f"<think>Hm.</think>{ANSWER}"}
    case = case_of(at(1, None, 0, 9, chat(None, None, **own)), config=mapped)
    assert (case.input, case.output) == (QUESTION, ANSWER)


@pytest.mark.parametrize(
    "printed",
    [
        f"Prediction(\n    answer={ANSWER!r}\n)",
        f"namespace(text={ANSWER!r})",
        repr(ANSWER.encode()),
        repr((ANSWER, ["a source"])),
        f"assistant: {ANSWER}",
        "None",
        j(["<NodeWithScore(node=TextNode(id_=67fa), score=1.0)>"]),
        "com.acme.Reply@1b6d3586",
        f"Reply[text={ANSWER}, sources=[]]",
    ],
)
def test_a_printed_result_is_not_the_answer(printed):
    root = at(1, None, 0, 9, {"openinference.span.kind": "CHAIN", "input.value": QUESTION, "output.value": printed})
    assert case_of(root, at(2, 1, 1, 8, chat())).output == ANSWER


def test_of_arguments_with_unfamiliar_names_the_one_that_asks_is_the_question():
    given = j({"background": traces.DOCUMENTS[0], "customer_text": QUESTION})
    root = at(1, None, 0, 9, {"openinference.span.kind": "CHAIN", "input.value": given})
    assert case_of(root, at(2, 1, 1, 8, chat(f"{traces.DOCUMENTS[0]} {QUESTION}"))).input == QUESTION


@pytest.mark.parametrize(("end", "asked"), [(2, True), (5, False)])
def test_a_history_holds_the_question_if_the_user_spoke_last(end, asked):
    given = j({"chat_history": traces.CHAT[:end], "system": traces.SYSTEM})
    case = case_of(at(1, None, 0, 9, {"openinference.span.kind": "AGENT", "input.value": given}))
    assert (case.input == QUESTION) is asked


def test_a_crews_agent_is_named_by_its_role():
    agent = {"openinference.span.kind": "AGENT", "task_key": "k", "graph.node.id": "Clerk"}
    case = case_of(at(1, None, 0, 9, agent, name="Clerk._execute_core"), at(2, 1, 1, 8, chat()))
    assert case.model_calls[0].agent == "Clerk"


def test_an_unknown_producers_tokens_are_read_from_the_response_that_it_recorded():
    response = {"message": {"role": "model", "content": [{"text": ANSWER}]}, "usage": {"inputTokens": 7}}
    case = case_of(at(1, None, 0, 9, {"kit:subtype": "model", "kit:input": QUESTION, "kit:output": j(response)}))
    assert (case.output, case.input_tokens) == (ANSWER, 7)


@pytest.mark.parametrize(("text", "named"), [('question = "q"', "question"), ('spans = {x = "model"}', "model")])
def test_a_wrong_mapping_is_refused_by_name(tmp_path, text, named):
    (config := tmp_path / "spanscore.toml").write_text(f"[mapping]\n{text}")
    with pytest.raises(SpanscoreError, match=named):
        Rebuilder(config)


WORDS = [
    "role", "type", "content", "parts", "text", "tool_calls", "function", "name", "arguments", "id", "messages",
    "choices", "output", "input", "kwargs", "args", "lc", "data", "user", "assistant", "tool", "tool_call",
    "tool_call_response", "response", "value", "documents", "ids", "score", "error", "generations", "config", "tools",
]  # fmt: skip
odd_data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | st.sampled_from([*WORDS, "", '[{"', "{'"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
    max_leaves=10,
)


def _with_one_value_replaced(data, value, chooser):
    if isinstance(data, str) and data[:1] in ("{", "[") and chooser.random() < 0.8:
        try:
            return j(_with_one_value_replaced(json.loads(data), value, chooser))
        except ValueError:
            return value
    if not isinstance(data, dict | list) or not data or chooser.random() < 0.15:
        return value
    key = chooser.choice(list(data) if isinstance(data, dict) else range(len(data)))
    changed = data.copy()
    changed[key] = _with_one_value_replaced(data[key], value, chooser)
    return changed


@settings(max_examples=100)
@given(odd_data, st.integers(0, 10**6))
def test_odd_values_anywhere_still_give_a_case_that_can_be_stored(value, seed):
    chooser = random.Random(seed)

    def damaged(attributes):
        changed = _with_one_value_replaced(attributes, value, chooser)
        return changed if isinstance(changed, dict) else {}

    for story in STORIES:
        spans, logs = story()
        for span in spans:
            span.attributes = damaged(span.attributes)
            span.events = tuple(Event(event.name, 0, damaged(event.attributes)) for event in span.events)
        logs = [
            structs.replace(
                log, body=_with_one_value_replaced(log.body, value, chooser), attributes=damaged(log.attributes)
            )
            for log in logs
        ]
        if case := rebuild(spans, logs).case:
            assert decode(encode(case), type=Case).id == case.id


def test_mapped_values_count_on_any_span(mapped):
    received, sent = at(2, 1, 1, 2, {"app.question": "As typed"}), at(4, 1, 20, 21, {"app.answer": "As sent"})
    case = case_of(at(1, None, 0, 99), received, at(3, 1, 3, 9, chat()), sent, config=mapped)
    assert (case.input, case.output, case.output_span_id) == ("As typed", "As sent", sent.span_id)


def test_the_manuals_settings_are_valid(tmp_path):
    (config := tmp_path / "spanscore.toml").write_text(
        "\n".join(re.findall(r"```toml(.*?)```", MANUAL.read_text(), re.S))
    )
    attributes = chat(tokens=(10**6, 0), **{"gen_ai.request.model": "our-model-2027-01-31", "app.chat_id": "c"})
    case = case_of(at(1, None, 0, 9, attributes), config=config)
    assert (case.cost, case.session_id) == (0.5, "c")
