"""Goldens and cases as other tools write them."""

import json
from pathlib import Path

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanscore.errors import SpanscoreError
from spanscore_collector.case import ExpectedTool
from spanscore_collector.dialects.printed import read_printed
from spanscore_scorer import read_cases
from spanscore_scorer.datasets.case_files import as_cases
from spanscore_scorer.goldens import read_goldens


def saved(name, data):
    Path(name).write_text(data if isinstance(data, str) else json.dumps(data))
    return name


def case(**row):
    return as_cases([row])[0]


def calls(case):
    return case.tools_called and [(call.name, call.arguments, call.result) for call in case.tools_called]


@settings(max_examples=60)
@given(st.lists(st.text(), max_size=5), st.sampled_from([str, repr, lambda array: repr(list(array))]))
def test_an_array_of_texts_is_read_as_numpy_printed_it(texts, printer):
    assert read_printed(printer(numpy.array(texts, dtype=object))) == texts


def test_so_are_numbers_records_and_arrays_within_them():
    records = [{"id": numpy.int64(3), "tags": numpy.array(["a", "b"]), "score": numpy.float32(0.5)}, {"id": numpy.nan}]
    assert read_printed(str(numpy.array(records))) == [{"id": 3, "tags": ["a", "b"], "score": 0.5}, {"id": None}]
    assert read_printed(str(numpy.array([[1e-9, -2], [3, 4]]))) == [[1e-9, -2], [3, 4]]


def test_a_list_cell_gives_its_chunks_and_other_text_stays_whole():
    text = 'question,answer,contexts\nWhen?,Soon.,"[\'One.\'\n ""It\'s two.""]"\nWhy?,So.,[1] \'Three\' [2]\n'
    first, second = read_cases(saved("a.csv", text))
    assert (first.output, first.retrieval_context) == ("Soon.", ["One.", "It's two."])
    assert second.retrieval_context == ["[1] 'Three' [2]"]


def test_an_array_that_numpy_shortened_is_refused():
    with pytest.raises(SpanscoreError, match="in place of some items"):
        case(input="Which?", retrieval_context=str(numpy.array(["a"] * 2000)))


ASKED = {"role": "user", "content": [{"type": "text", "text": "What does the lamp cost?"}]}
CALL = {"type": "tool_call", "tool_call_id": "c1", "name": "price", "arguments": {"item": "lamp"}}
OLD_CALL = {
    "type": "tool_call",
    "tool_call": {"id": "c1", "function": {"name": "price", "arguments": {"item": "lamp"}}},
}
TOLD = {"role": "tool", "tool_call_id": "c1", "content": [{"type": "tool_result", "tool_result": {"usd": 35}}]}
REPLY = {"role": "assistant", "content": "It costs $35."}


@pytest.mark.parametrize("call", [CALL, OLD_CALL])
@pytest.mark.parametrize("query", [[ASKED], "What does the lamp cost?", json.dumps([ASKED])])
def test_azures_agent_rows(call, query):
    response = [{"role": "assistant", "content": [call]}, TOLD, REPLY]
    found = case(query=query, response=response, tool_definitions=[{"name": "price", "parameters": {}}])
    assert (found.input, found.output, found.turns) == ("What does the lamp cost?", "It costs $35.", ())
    assert calls(found) == [("price", {"item": "lamp"}, {"usd": 35})]
    assert ([tool.name for tool in found.tool_definitions], found.metadata) == (["price"], {})
    assert calls(case(query=query, tool_calls=[call], response="Hm.")) == [("price", {"item": "lamp"}, None)]


def test_earlier_messages_are_history_and_their_tools_not_this_turns():
    earlier = [{"role": "system", "content": "Be brief."}, ASKED, {"role": "assistant", "content": [CALL]}, TOLD, REPLY]
    query = [*earlier, {"role": "user", "content": "Sure?"}]
    found = case(query=query, response=[{"role": "assistant", "content": "Yes."}])
    assert (found.input, found.output, found.tools_called, found.instructions[0].text) == (
        "Sure?",
        "Yes.",
        (),
        "Be brief.",
    )
    assert [passage.role for passage in found.history] == ["user", "tool", "assistant"]
    logged = case(request={"messages": query}, response={"choices": [{"message": REPLY}]})
    assert (logged.input, logged.output, logged.tools_called) == ("Sure?", "It costs $35.", None)


def test_azures_context_is_what_was_retrieved():
    found = case(query="When?", response="At nine.", context="Open|at nine.", ground_truth="Nine.")
    assert (found.retrieval_context, found.expected.context, found.expected.output) == (
        ["Open|at nine."],
        None,
        "Nine.",
    )
    chat = case(conversation={"messages": [ASKED, REPLY | {"context": "Lamp: $35."}]})
    assert (len(chat.turns), chat.retrieval_context) == (1, ["Lamp: $35."])


def test_a_ragas_conversation():
    asking = {"type": "ai", "content": "", "tool_calls": [{"name": "price", "args": {"item": "lamp"}}]}
    messages = [{"type": "human", "content": "How much?"}, asking, {"type": "tool", "content": "35"}]
    found = case(user_input=[*messages, {"type": "ai", "content": "$35."}])
    assert (found.input, found.output, calls(found)) == ("How much?", "$35.", [("price", {"item": "lamp"}, "35")])


def test_a_loose_name_yields_to_the_field_itself():
    found = case(input="When?", query="opening hours", output={"content": "x"}, answer="Nine.", user_id=7)
    assert (case(input="When?", tool_calls="3").tools_called, case(messages=[ASKED], answer="B").output) == (None, None)
    assert (found.input, found.output, found.user_id) == ("When?", '{"content": "x"}', "7")
    assert found.metadata == {"query": "opening hours", "answer": "Nine.", "user_id": 7}
    assert read_goldens(saved("a.csv", "Query\nWhen?\n"))[0].input == "When?"


def content(text):
    return {"role": "user", "parts": [{"text": text, "function_call": None}]}


def test_an_adk_eval_set():
    uses = [{"name": "transfer_to_agent", "args": {"agent_name": "shop"}}, {"name": "hours", "args": {"day": 1}}]
    first = {
        "user_content": content("When?"),
        "final_response": content("Nine."),
        "intermediate_data": {"tool_uses": uses},
    }
    events = [
        {"author": "shop", "content": {"role": "model", "parts": [{"functionCall": {"name": "book", "args": {}}}]}}
    ]
    second = {"userContent": content("Book it."), "intermediateData": {"invocationEvents": events}}
    scenario = {"starting_prompt": "Hello.", "conversation_plan": "Book a table."}
    listed = [
        {"eval_id": "one", "conversation": [first], "session_input": {"state": {"a": 1}}},
        {"evalId": "two", "conversation": [second, first]},
        {"eval_id": "three", "conversation_scenario": scenario},
    ]
    one, two, three = read_goldens(saved("a.evalset.json", {"eval_set_id": "s", "eval_cases": listed}))
    hours = ExpectedTool("hours", {"day": 1})
    assert (one.id, one.input, one.expected.output, one.expected.tools) == ("one", "When?", "Nine.", (hours,))
    assert one.metadata == {"session_input": {"state": {"a": 1}}}
    assert (two.user_turns, two.expected.tools) == (["Book it.", "When?"], (ExpectedTool("book", {}), hours))
    assert two.expected_outcome.endswith("Nine.")
    assert three.scenario == "Book a table.\n\nThe user opens with: Hello."


@pytest.mark.parametrize("wrap", [lambda turn: [turn], lambda turn: [{"name": "one", "data": [turn]}]])
def test_adks_older_files(wrap):
    turn = {"query": "When?", "expected_tool_use": [{"tool_name": "hours", "tool_input": {}}], "reference": "Nine."}
    [golden] = read_goldens(saved("a.test.json", wrap(turn)))
    assert (golden.input, golden.expected.output, golden.expected.tools) == (
        "When?",
        "Nine.",
        (ExpectedTool("hours", {}),),
    )


WHEN, NINE = "When does it open?", "At nine."
GREETED = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": WHEN},
]


@pytest.mark.parametrize(
    ("row", "turns"),
    [
        ({"inputs": {"question": WHEN}, "outputs": {"answer": NINE}}, 0),
        ({"inputs": {"messages": GREETED}, "outputs": "At ten.", "expectations": {"expected_response": NINE}}, 2),
        ({"input": [{"role": "system", "content": "Be brief."}, *GREETED], "ideal": [NINE]}, 2),
        ({"item": {"question": WHEN, "ground_truth": NINE}}, 0),
        ({"examples": [{"query": WHEN, "reference_answer": NINE}]}, 0),
        ({"prompt": WHEN, "referenceResponse": NINE}, 0),
        ({"input": WHEN, "expected": NINE}, 0),
        ({"input": WHEN, "expected": "A note.", "expected_output": NINE}, 0),
    ],
)
def test_goldens_that_other_products_nest_or_name_otherwise(tmp_path, row, turns):
    (tmp_path / "rows.json").write_text(json.dumps(row))
    [golden] = read_goldens(tmp_path / "rows.json")
    assert (golden.input, golden.expected_output, len(golden.turns)) == (WHEN, NINE, turns)


def test_what_an_application_said_is_not_its_reference(tmp_path):
    row = {"inputs": {"question": WHEN}, "outputs": NINE, "expectations": {"expected_facts": ["nine"]}}
    (tmp_path / "rows.json").write_text(json.dumps(row))
    [golden], [case] = read_goldens(tmp_path / "rows.json"), read_cases(tmp_path / "rows.json")
    assert (golden.expected_output, case.input, case.output) == (None, WHEN, NINE)


@pytest.mark.parametrize("column", [list, lambda cells: dict(enumerate(cells))], ids=["Ragas", "pandas"])
def test_a_table_saved_by_column_gives_its_rows(tmp_path, column):
    table = {"question": ["When?", "Where?"], "answer": ["At nine.", "Here."], "contexts": [["a", "b"], ["c"]]}
    cases = read_cases(saved(tmp_path / "a.json", {name: column(cells) for name, cells in table.items()}))
    assert [[one.input, one.output, one.retrieval_context] for one in cases] == [
        list(row) for row in zip(*table.values(), strict=True)
    ]


@pytest.mark.parametrize("prefix", ["", "inputs."])
def test_azures_tool_calls_may_hold_their_results(tmp_path, prefix):
    call = {"type": "tool_call", "name": "hours", "arguments": {}, "tool_result": {"opens": 9}}
    row = {"query": "When?", "response": "At 9.", "tool_calls": [call]}
    [found] = read_cases(saved(tmp_path / "a.jsonl", {prefix + name: value for name, value in row.items()}))
    assert (found.input, found.output, found.tools_called[0].result) == ("When?", "At 9.", {"opens": 9})
