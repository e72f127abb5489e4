"""Hand-offs and guardrails are neither tools nor answers, and each step knows its agent."""

import pytest

from spanscore_collector.case import conversation
from support.traces import ANSWER, QUESTION, TOOL, ask, at, case_of, chat, j, rebuild, retrieval, say, tell, tool

USER = say("user", QUESTION)
VERDICT = '{"off_topic": false, "reasoning": "About ticket 99."}'


def agent(name, **more):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **more}


def guardrail(triggered):
    return {
        "gen_ai.operation.name": "guardrail",
        "spanscore.guardrail.name": "on_topic",
        "spanscore.guardrail.triggered": triggered,
    }


def handed_over(request, result, *between):
    asked = ask(("h1", *request))
    history = [USER, asked, tell("h1", result)] if result else [USER]
    return (
        at(1, None, 0, 99, agent("triage")),
        at(2, 1, 1, 9, chat([USER], asked)),
        *between,
        at(4, 1, 20, 90, agent("repairs")),
        at(5, 4, 21, 29, chat(history, ask(("c1", TOOL, {"ticket": "R-7"})))),
        at(6, 4, 30, 39, tool()),
        at(7, 4, 40, 49, retrieval()),
        at(8, 4, 50, 59, chat(history)),
    )


SPAN = at(3, 1, 10, 11, {"gen_ai.operation.name": "handoff", "spanscore.handoff.target": "repairs"})
BY_NAME = ("transfer_to_agent", {"agent_name": "repairs"})


@pytest.mark.parametrize(
    "spans",
    [
        handed_over(("transfer_to_repairs", {}), j({"assistant": "repairs"}), SPAN),
        handed_over(("transfer_to_repairs", {}), j({"assistant": "repairs"})),
        handed_over(("escalate", {}), j({"assistant": "repairs"}), SPAN),
        handed_over(("escalate", {}), None, SPAN),
        handed_over(BY_NAME, "ok", at(3, 1, 10, 11, tool(*BY_NAME, "ok"))),
        handed_over(("handoff_to_agent", {"agent_name": "repairs", "message": "Yours."}), "ok"),
        handed_over(("handoff", {"to_agent": "repairs", "reason": "Theirs."}), "ok"),
    ],
)
def test_a_handoff_counts_once_and_is_no_tool(spans):
    rebuilt = rebuild(spans)
    case = rebuilt.case
    assert [(handoff.source, handoff.target) for handoff in case.handoffs] == [("triage", "repairs")]
    assert [(call.name, call.agent) for call in case.tools_called] == [(TOOL, "repairs")]
    assert [call.agent for call in case.model_calls] == ["triage", "repairs", "repairs"]
    assert case.retrievals[0].agent == "repairs"
    assert rebuilt.kinds.count("tool") == 1
    assert len(conversation("s", [case, case]).handoffs) == 2


def test_an_applications_own_transfer_is_a_tool():
    case = case_of(*handed_over(("transfer_to_human_agents", {"summary": "Angry."}), "Transfer successful"))
    assert (case.tools_called[0].name, case.tools_called[0].agent) == ("transfer_to_human_agents", "triage")
    assert case.handoffs == ()


def guarded(start, *, triggered, answering=True):
    verdict = chat([say("system", "Is this about ticket 99?"), say("user", "Some other text")], VERDICT)
    return [
        at(1, None, 0, 99, agent("shop", **{"gen_ai.input.messages": j([USER])})),
        at(2, 1, start, start + 9, guardrail(triggered), scope="spanscore"),
        at(3, 2, start, start + 8, agent("checker")),
        at(4, 3, start + 1, start + 5, verdict),
        at(5, 3, start + 6, start + 7, tool("blocklist")),
        *([at(6, 1, 20, 40, chat([say("system", "Be brief."), USER]))] if answering else []),
    ]


@pytest.mark.parametrize("start", [1, 35, 50])
def test_a_guardrails_work_costs_tokens_and_is_nothing_else(start):
    case = case_of(*guarded(start, triggered=False))
    assert (case.input, case.output, case.tools_called, case.prompts) == (QUESTION, ANSWER, (), ())
    assert [passage.text for passage in case.instructions] == ["Be brief."]
    assert [(check.name, check.triggered, check.agent) for check in case.guardrails] == [("on_topic", False, "shop")]
    assert sorted((call.agent, call.guardrail) for call in case.model_calls) == [("checker", True), ("shop", False)]


@pytest.mark.parametrize(("start", "answering"), [(1, False), (35, True), (50, True)])
def test_what_a_guardrail_stopped_is_no_answer(start, answering):
    case = case_of(*guarded(start, triggered=True, answering=answering))
    assert (case.input, case.output, case.error, case.guardrails[0].triggered) == (QUESTION, None, None, True)


def test_a_check_by_itself_has_no_answer():
    assert case_of(*guarded(1, triggered=False, answering=False)).output is None


def test_another_librarys_guard_may_make_the_applications_call():
    case = case_of(at(1, None, 0, 99, {"openinference.span.kind": "GUARDRAIL"}), at(2, 1, 1, 9, chat()))
    assert (case.input, case.output, case.model_calls[0].guardrail) == (QUESTION, ANSWER, False)
