from pathlib import Path

import pytest

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Chunk, ToolCall
from spanscore_scorer import read_cases
from spanscore_scorer.case_files import as_cases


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
