from pathlib import Path

import pytest

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Chunk, ToolCall
from spanscore_scorer import read_cases, score_cases
from spanscore_scorer.datasets.case_files import as_cases


def test_a_row_becomes_a_case():
    [case] = as_cases(
        [
            {
                "id": 7,
                "input": "Where is it?",
                "actual_output": "Shipped.",
                "retrieval_context": ["plain", {"page_content": "rich", "id": "d1"}, {"id": "d2"}, {"stock": 3}],
                "tools_called": ["think", {"name": "track", "arguments": '{"id": 1}', "error": "timed out"}],
                "expected_output": "It has shipped.",
                "faithful": True,
            }
        ]
    )
    assert (case.id, case.input, case.output) == ("7", "Where is it?", "Shipped.")
    assert case.chunks == [Chunk("plain"), Chunk("rich", "d1"), Chunk(None, "d2"), Chunk('{"stock":3}')]
    assert case.tools_called == (ToolCall("think"), ToolCall("track", {"id": 1}, error=True, error_message="timed out"))
    assert (case.expected.output, case.metadata) == ("It has shipped.", {"faithful": True})


def test_what_a_row_leaves_out_is_unknown_rather_than_empty():
    silent, empty = as_cases([{"output": "Hi"}, {"output": "Hi", "tools_called": [], "retrieval_context": []}])
    assert (silent.id, silent.tools_called, silent.retrieval_context) == ("1", None, None)
    assert (empty.id, empty.tools_called, empty.retrieval_context) == ("2", (), [])


def test_half_an_emoji_does_not_cost_its_row():
    [case] = as_cases([{"output": "a\ud83e", "tools_called": [{"name": "t", "arguments": '{"k": "\\ud83e"}'}]}])
    assert (case.output, case.tools_called[0].arguments) == ("a?", {"k": "?"})


def test_messages_become_a_conversation():
    call = {"id": "c", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "shipped"},
        {"role": "assistant", "content": "Shipped."},
    ]
    [case] = as_cases([{"id": "talk", "messages": messages, "expected_tools": ["track"]}])
    assert [(turn.input, turn.output) for turn in case.turns] == [("Hi", "Hello"), ("Where is it?", "Shipped.")]
    assert [(tool.name, tool.turn) for tool in case.tools_called] == [("track", 2)]
    assert case.expected.tools[0].name == "track"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": "a", "output": "x"}\n{"id": "a", "output": "y"}', "line 2: field id: a is already used"),
        ('{"id": "a", "reply": "x"}', "line 1: has none of input"),
        ('{"messages": [{"content": "x"}]}', r"messages\[0\].role"),
        ('{"output": "x", "retrieval_context": 3}', "field retrieval_context"),
        ("3", "line 1: should be an object"),
    ],
)
def test_a_bad_row_is_named(content, message):
    Path("cases.jsonl").write_text(content)
    with pytest.raises(SpanscoreError, match=message):
        read_cases("cases.jsonl")


@pytest.mark.parametrize(
    ("fields", "failed"),
    [
        ({"error": "false"}, False),
        ({"is_error": True}, True),
        ({"result": "Error: no such order"}, True),
        ({"result": "Error: no such order", "error": False}, False),
        ({"result": "cancelled"}, False),
    ],
)
def test_whether_a_call_failed_is_read_from_the_row_else_from_its_result(fields, failed):
    [case] = as_cases({"tools_called": [{"name": "cancel", **fields}]})
    assert case.tools_called[0].error is failed


@pytest.mark.parametrize("opening", [[], [{"role": "assistant", "content": "Welcome"}]])
def test_deepevals_turns_keep_their_calls_and_documents(opening):
    turns = [
        {"role": "user", "content": "Refund it"},
        {"role": "assistant", "content": "One moment", "toolsCalled": [{"name": "find"}], "retrieval_context": ["FAQ"]},
        {"role": "assistant", "content": "Done", "tools_called": ["refund"]},
        {"role": "user", "content": "Thanks"},
        {"role": "assistant", "content": "Bye", "tools_called": None},
    ]
    [case] = as_cases([{"turns": opening + turns, "chatbotRole": "a clerk"}])
    assert [(call.name, call.turn - len(opening)) for call in case.tools_called] == [("find", 1), ("refund", 1)]
    assert (case.turns[-2].retrieval_context, case.metadata) == (["FAQ"], {"chatbot_role": "a clerk"})


def test_calls_given_beside_messages_are_scored_with_the_turns():
    messages = [{"role": "user", "content": "Cancel it"}, {"role": "assistant", "content": "It has been cancelled."}]
    row = {"messages": messages, "tools_called": [{"name": "cancel", "arguments": {}, "error": True}] * 3}
    assert [score.passed for score in score_cases([row], ["loop_detection", "error_recovery"])] == [False, False]


def test_other_keys_of_a_case_are_metadata_however_near_to_a_field():
    [case] = as_cases([{"output": "a", "expected_outputs": [], "ground_truth": True}])
    assert case.metadata == {"expected_outputs": [], "ground_truth": True}
