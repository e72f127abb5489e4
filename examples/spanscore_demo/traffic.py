"""Sends every scripted question through the traced agent."""

from pathlib import Path

from openai import DefaultHttpxClient, OpenAI

import spanscore
from spanscore_demo.agent import SupportAgent
from spanscore_demo.script import EXCHANGES, SERVICE, reply
from spanscore_scorer.scripted import ScriptedModel


def serve_customers(db: Path) -> None:
    spanscore.init(db=db, service_name=SERVICE)
    direct = DefaultHttpxClient(trust_env=False)  # the model is on loopback, which no proxy can reach
    with ScriptedModel(reply) as model, OpenAI(base_url=model.base_url, api_key="none", http_client=direct) as client:
        agent = SupportAgent(client)
        for question in sorted(EXCHANGES):
            agent.answer(question)
    spanscore.shutdown()
