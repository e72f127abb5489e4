"""Lets simulated customers talk to the agent, and fails unless nine conversations in ten go well."""

import os
from pathlib import Path

import scripted_cast
from openai import OpenAI
from refund_agent import RefundAgent

from spanscore_scorer import Faithfulness, Judge, Run, TaskCompletion, ToolCorrectness, evaluate
from spanscore_scorer.scripted import ScriptedModel

GOLDENS = Path(__file__).with_name("goldens.yaml")
METRICS = [ToolCorrectness(ignore=("lookup_*",)), Faithfulness(method="local"), TaskCompletion()]


def converse(model: str, base_url: str | None = None, api_key: str | None = None) -> Run:
    """One model is the agent, the customer and the judge."""
    agent = RefundAgent(OpenAI(base_url=base_url, api_key=api_key), model)
    judge = Judge(model, base_url=base_url, api_key=api_key)
    return evaluate(agent.reply, GOLDENS, METRICS, judge=judge, repeats=3, max_user_simulations=6, name="refunds")


def main() -> None:
    if real_model := os.environ.get("EXAMPLE_MODEL"):
        run = converse(real_model)
    else:
        with ScriptedModel(scripted_cast.reply) as scripted:
            run = converse("scripted", scripted.base_url, "none")
    run.assert_pass_rate(0.9)
    print(f"{run.pass_rate:.0%} of {len(run.attempts)} conversations passed; pass^3 is {run.pass_hat_k(3):.0%}.")


if __name__ == "__main__":
    main()
