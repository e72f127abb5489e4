"""A history that does not fit keeps its system message and its latest turns, so that the question is the last one."""

from dataclasses import dataclass

import pytest

import spanscore
from spanscore_collector.otlp.decode import decode_spans
from support.traces import rebuild

SYSTEM = {"role": "system", "content": "Be brief."}


@dataclass
class Said:
    role: str
    content: str


def history(turns, *, padding=0, form=dict):
    messages = [SYSTEM]
    for turn in range(turns):
        messages += [form(role="user", content=f"Question {turn}?"), form(role="assistant", content="So." * padding)]
    return messages[:-1]


@pytest.mark.parametrize("decorator", [spanscore.llm, spanscore.agent])
@pytest.mark.parametrize(
    ("turns", "messages"),
    [
        (1000, history(1000, padding=1)),
        (15_000, history(15_000, padding=1)),
        (100, history(100, padding=5000)),
        (5000, history(5000, padding=1, form=Said)),
        (5000, history(5000, padding=1, form=lambda **said: {**said, "name": "x", "tool_calls": []})),
    ],
    ids=["many", "more than one attribute holds", "long", "objects", "with other fields"],
)
def test_the_question_is_the_last_turns(tracing, decorator, turns, messages):
    decorator(lambda messages: "Yes.")(messages)

    case = rebuild(decode_spans(tracing.requests()[0])).case
    assert (case.input, case.output) == (f"Question {turns - 1}?", "Yes.")
    assert "spanscore.cut" in tracing.one().attributes
    if decorator is spanscore.llm:
        assert [passage.text for passage in case.instructions] == ["Be brief."]
        assert case.history[-2].text == f"Question {turns - 2}?"


def test_a_history_that_fits_is_whole(tracing):
    spanscore.llm(lambda messages: "Yes.")(history(200, padding=10))
    assert len(tracing.one().json("gen_ai.input.messages")) == 400
    assert "spanscore.cut" not in tracing.one().attributes
