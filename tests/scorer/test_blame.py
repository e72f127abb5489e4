"""An unsupported claim is blamed on the model call in which it first appears."""

import json

import openai
import pytest

import spanscore
from spanscore.inbox import write_request
from spanscore.recording import record
from spanscore_scorer import Case, Faithfulness, Passage, ScriptedModel, Store, find_causes, score_cases, tool_call
from spanscore_scorer.grounding.blame import blamed_spans
from spanscore_scorer.results.score_table import save_scores
from support.stores import rows

POLICY = "Items can be returned within 30 days of delivery."


@spanscore.retriever
def search(query):
    return [POLICY]


def traced(application, *replies):
    """The store and the score, after the application has asked a model that gives these replies in turn."""
    waiting = list(replies)
    with ScriptedModel(lambda request: waiting.pop(0)) as model, record() as recording:
        client = openai.OpenAI(base_url=model.base_url, api_key="none")

        def ask(*messages):
            said = [{"role": "user", "content": one} if isinstance(one, str) else one for one in messages]
            return client.chat.completions.create(model="gpt-4o-mini", messages=said).choices[0].message

        application(ask, "How long do I have to return boots?")
    store = Store(create=True)
    write_request(store.inbox, recording.request())
    cases = [case for batch in store.cases() for case, _ in batch]
    scores = score_cases(cases, [Faithfulness()])
    with store.write() as con:
        save_scores(con, cases, scores)
    assert scores[0].passed is False
    calls = rows(store, "SELECT span_id FROM llm_calls ORDER BY position")
    names = {span_id: f"call {number}" for number, (span_id,) in enumerate(calls, 1)}
    names = dict(rows(store, "SELECT span_id, name FROM spans")) | names
    return store, [names[span_id] for span_id in scores[0].span_ids]


def team(ask, question):
    @spanscore.agent
    def researcher(task):
        return ask(f"{search(task)[0]}\n\n{task}").content

    @spanscore.agent
    def manager(question):
        asked = ask(question)
        [call] = asked.tool_calls
        report = researcher(**json.loads(call.function.arguments))
        return ask(question, asked, {"role": "tool", "tool_call_id": call.id, "content": report}).content

    return manager(question)


@pytest.mark.parametrize(
    ("task", "report", "blamed", "agent"),
    [
        ("Find the return window.", "Our policy allows returns for 90 days.", ["call 2", "call 3"], "researcher"),
        ("Find the return window.", "Our policy allows returns for 30 days.", ["call 3"], "manager"),
        ("Check whether returns take 90 days.", "Yes, returns take 90 days.", ["call 2", "call 3"], "researcher"),
        ("Returns run for 90 days. Say so.", "Returns run for 90 days.", ["call 1", "call 2", "call 3"], "manager"),
    ],
)
def test_among_agents_blame_goes_to_where_the_error_entered(task, report, blamed, agent):
    store, found = traced(team, tool_call("researcher", task=task), report, "You can return boots within 90 days.")
    assert found == blamed
    [cause] = find_causes(store)
    assert cause.agent == agent and cause.title.startswith(f'{agent} says "You can return boots within 90 days"')


@pytest.mark.parametrize(
    ("reply", "footer", "blamed"),
    [
        ("Items can be returned within 90 days.", "", "call 1"),
        ("Items can be returned within 90 days.", " Have a nice day!", "call 1"),
        (POLICY, " Return labels cost $4.", "invoke_agent support"),
    ],
)
def test_with_one_agent_blame_goes_to_whoever_wrote_the_claim(reply, footer, blamed):
    @spanscore.agent
    def support(ask, question):
        return ask(f"{search(question)[0]}\n\n{question}").content + footer

    assert traced(support, reply)[1][0] == blamed


@pytest.mark.parametrize(
    ("draft", "claim", "is_repeated"),
    [
        ("The window is ninety days.", "You have 90 days to return order A-1234.", True),
        ("Returns are possible for 30 days. The warranty lasts 90 days.", "Returns are possible for 90 days.", False),
        ("Shipping costs 90 euros.", "Returns are possible for 90 days.", False),
        ("All boots carry a lifetime warranty.", "Good news: your boots are under lifetime warranty.", True),
        ("Do the boots have a lifetime warranty?", "The boots have a lifetime warranty.", False),
        ("Return postage is not free.", "Return postage is free.", False),
        ("Items can be returned after delivery.", "Items can be returned to any shop.", False),
        ("Your order is with the warehouse.", "Your order has shipped.", False),
    ],
)
def test_a_draft_is_blamed_only_if_it_says_what_the_claim_adds(draft, claim, is_repeated):
    turn = Case(id="c", output=claim, drafts=(Passage("assistant", draft, "draft"),), output_span_id="answer")
    assert blamed_spans(turn, [(claim, POLICY)]) == ["draft"] * is_repeated + ["answer"]
