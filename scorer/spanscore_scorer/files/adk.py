"""Google ADK's eval sets, old and new, as the rows of goldens.

An eval case of one invocation is a golden; one of several is a script, whose outcome is its last reply; a scenario is
simulated. transfer_to_agent is a hand-off, and so not an expected tool. The session's state and the rubrics are kept as
metadata, and not applied.
"""

from typing import Any

from spanscore_collector.dialects.messages import read_messages
from spanscore_collector.dialects.values import as_dict, as_list, first_of

Fields = dict[str, Any]

_HANDOFF = "transfer_to_agent"  # which a case has among its hand-offs, and not its tools


def eval_cases(document: Fields) -> Any:
    return _get(document, "eval_cases")


def as_golden(row: Any) -> Any:
    """Any other row is returned as it is."""
    case = as_dict(row)
    if (name := _get(case, "eval_id")) is not None and ("conversation" in case or _scenario(case)):
        turns = [_turn(as_dict(invocation)) for invocation in as_list(case.get("conversation"))]
    elif (name := case.get("name")) and any("query" in as_dict(turn) for turn in as_list(case.get("data"))[:1]):
        turns = [_old_turn(as_dict(turn)) for turn in case["data"]]
    else:
        return {**case, "expected_tool_use": None, **_old_turn(case)} if "expected_tool_use" in case else row
    kept = {key: _get(case, key) for key in ("session_input", "initial_session", "final_session_state", "rubrics")}
    metadata = {key: value for key, value in kept.items() if value}
    if len(turns) == 1:
        return {"id": name, **turns[0], "metadata": metadata}
    if turns:
        metadata["expected_replies"] = [turn["expected_output"] for turn in turns]
    return {"id": name, **(_script(turns) if turns else _simulated(_scenario(case))), "metadata": metadata}


def _scenario(case: Fields) -> Fields:
    return as_dict(_get(case, "conversation_scenario"))


def _turn(invocation: Fields) -> Fields:
    steps = _get(invocation, "intermediate_data")
    events = [as_dict(event).get("content") for event in as_list(_get(as_dict(steps), "invocation_events"))]
    calls = [(use.get("name"), use.get("args")) for use in map(as_dict, as_list(_get(as_dict(steps), "tool_uses")))]
    calls += [(one.name, one.arguments) for message in read_messages(events, "assistant") for one in message.requests]
    return {
        "input": _text(_get(invocation, "user_content")),
        "expected_output": _text(_get(invocation, "final_response")),
        "expected_tools": None if steps is None else _tools(calls),
    }


def _old_turn(turn: Fields) -> Fields:
    uses = turn.get("expected_tool_use")
    calls = [(use.get("tool_name"), use.get("tool_input")) for use in map(as_dict, as_list(uses))]
    return {
        "input": turn.get("query", turn.get("input")),
        "expected_output": turn.get("reference") or None,
        "expected_tools": _tools(calls) if isinstance(uses, list) else uses,
    }


def _tools(calls: list[tuple[Any, Any]]) -> list[Fields]:
    return [{"name": name, "arguments": arguments} for name, arguments in calls if name != _HANDOFF]


def _script(turns: list[Fields]) -> Fields:
    expected, last = [turn["expected_tools"] for turn in turns], turns[-1]["expected_output"]
    return {
        "scenario": turns[0]["input"],
        "user_turns": [turn["input"] for turn in turns],
        "expected_outcome": last and f"The last reply says, in any words: {last}",
        "expected_tools": None if None in expected else [tool for tools in expected for tool in as_list(tools)],
    }


def _simulated(scenario: Fields) -> Fields:
    plan, opening, persona = (_get(scenario, key) for key in ("conversation_plan", "starting_prompt", "user_persona"))
    return {
        "scenario": "\n\n".join(filter(None, [plan and str(plan), opening and f"The user opens with: {opening}"])),
        "user_description": persona.get("description") if isinstance(persona, dict) else persona,
    }


def _text(content: Any) -> str | None:
    return "\n".join(message.text for message in read_messages(content, "user") if message.text) or None


def _get(fields: Fields, name: str) -> Any:
    """ADK reads a name in snake case or in camel case."""
    first, *others = name.split("_")
    return first_of(fields, name, first + "".join(map(str.title, others)))
