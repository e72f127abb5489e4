import json

from spanscore_collector.rebuild.transcript import read_transcript


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def asks(*numbers, content=None):
    calls = [{"id": "same", "function": {"name": "find", "arguments": json.dumps({"n": n})}} for n in numbers]
    return said("assistant", content, tool_calls=calls)


def result(content):
    return said("tool", content, tool_call_id="same")


def test_each_user_message_opens_a_turn():
    case = read_transcript(
        "t",
        [
            said("system", "Be kind."),
            said("user", "Find it"),
            asks(1, content="Looking."),
            result("Error: busy"),
            asks(2, 3),
            result('{"n": 2}'),
            result(""),
            said("assistant", "Found."),
            said("user", [{"type": "text", "text": "Thanks"}]),
        ],
    )
    assert [(turn.input, turn.output) for turn in case.turns] == [("Find it", "Looking.\n\nFound."), ("Thanks", None)]
    assert [(call.arguments, call.result, call.error, call.batch, call.turn) for call in case.tools_called] == [
        ({"n": 1}, "Error: busy", True, 0, 1),
        ({"n": 2}, {"n": 2}, False, 1, 1),
        ({"n": 3}, "", False, 1, 1),
    ]
    assert [(turn.instructions[0].text, turn.history) for turn in case.turns] == [("Be kind.", ())] * 2
    assert case.turns[1].tools_called == ()


def test_a_greeting_before_the_user_speaks_is_a_turn_without_input():
    case = read_transcript("t", [said("assistant", "Hello!"), said("user", "Hi"), said("user", "Anyone?")])
    assert [(turn.input, turn.output) for turn in case.turns] == [(None, "Hello!"), ("Hi", None), ("Anyone?", None)]


def test_recorded_trajectories_keep_every_turn_call_and_failure(shared):
    for path in shared.glob("datasets/trajectories-tau-*.jsonl"):
        for row in map(json.loads, path.read_text().splitlines()):
            messages = row["messages"]
            case = read_transcript(row["id"], messages)
            assert [turn.input for turn in case.turns if turn.input] == [
                m["content"] for m in messages if m["role"] == "user"
            ]
            failures = [m["content"].startswith("Error") for m in messages if m["role"] == "tool"]
            assert [call.error for call in case.tools_called] == failures
