"""A server's collections and a scripted judge for them."""

from spanscore_scorer.judging.scripted import read_blocks, user_says, verdicts_by
from support.judge import word_for_word

CONFIG = """
[collections.judged.faithfulness]
[collections.judged.loop_detection]

[collections.tools.tool_correctness]

[collections.exact.exact_match]

[collections.live.answer_relevancy]
[collections.live.latency_budget]
max_ms = 1000

[collections.misspelt.faithfullness]

[prices."test-judge"]
input = 1.0
output = 1.0
"""
POLICY = "Refunds take five days."


def write_config(folder, extra=""):
    (folder / "spanscore.toml").write_text(CONFIG + extra)
    return folder / "spanscore.duckdb"


def judge_options(model):
    return "--judge", "test-judge", "--judge-url", model.base_url


def judge_and_user(request):
    """As the user it asks once and then thanks. As the judge it supports what the evidence holds word for word."""
    tags = {block.tag for block in read_blocks(request)}
    if tags == {"start"}:
        return user_says("How long do refunds take?")
    if tags == {"user", "assistant"}:
        return user_says("Thanks.", "outcome_reached")
    return verdicts_by(word_for_word)(request)
