"""Customers use the traced agent; then its commonest fault is tried again, before and after a fix."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from openai import DefaultHttpxClient, OpenAI

import spanscore
from spanscore_demo import SERVICE
from spanscore_demo.agent import FIX, INSTRUCTIONS, SupportAgent
from spanscore_demo.script import CONVERSATION, EXCHANGES, GOOD, reply
from spanscore_scorer import Run, Store, Turn, evaluate
from spanscore_scorer.labelling import Label, save_labels
from spanscore_scorer.scripted import ScriptedModel

LIKED = {exchange.question for exchange in GOOD[::2]}


@contextmanager
def traced_client(db: Path) -> Iterator[OpenAI]:
    spanscore.init(db=db, service_name=SERVICE)
    direct = DefaultHttpxClient(trust_env=False)  # the model is on loopback, which no proxy can reach
    try:
        with ScriptedModel(reply) as model, direct:
            yield OpenAI(base_url=model.base_url, api_key="none", http_client=direct)
    finally:
        spanscore.shutdown()


def forget_runs(store: Store) -> None:
    """Pruning takes an earlier demo's traces and attempts, but leaves its runs listed."""
    with store.write() as con:
        con.execute("DELETE FROM runs WHERE starts_with(app, ?)", [f"{SupportAgent.__module__}:"])


def serve_customers(client: OpenAI) -> None:
    agent = SupportAgent(client)
    for question in sorted(set(EXCHANGES) - set(CONVERSATION)):
        _ask(agent, question, [])
    turns: list[Turn] = []
    with spanscore.session("chat-1", user_id="customer-1"):
        for question in CONVERSATION:
            answer = _ask(agent, question, turns)
            turns += [Turn(role="user", content=question), Turn(role="assistant", content=answer)]
    spanscore.flush()


def _ask(agent: SupportAgent, question: str, turns: list[Turn]) -> str:
    answer = agent.answer(question, turns)
    complaint = EXCHANGES[question].complaint
    if complaint or question in LIKED:
        spanscore.feedback(not complaint, comment=complaint, trace=agent.last_trace)
    return answer


def label_answers(store: Store) -> None:
    """The script stands in for a reviewer too. It leaves the conversation in the queue, for whoever tries that."""
    labels = [
        Label(case_id=row["trace_id"], metric="faithfulness", passed=exchange.truthful, labeller="demo script")
        for row in store.query("select trace_id, input from traces where session_id is null").to_pylist()
        if (exchange := EXCHANGES.get(row["input"]))
    ]
    with store.write() as con:
        save_labels(con, labels)


def replay_before_and_after(client: OpenAI, dataset: str) -> tuple[Run, Run]:
    """No order is touched: the tools answer as they did in the traffic."""

    def run(name: str, instructions: str) -> Run:
        return evaluate(SupportAgent(client, instructions).answer, dataset=dataset, replay=True, name=name)

    return run("before", INSTRUCTIONS), run("after", f"{FIX} {INSTRUCTIONS}")
