import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json, structs

from spanscore_collector.case import Case, Expected, Passage
from spanscore_collector.reasoning import split_reasoning
from spanscore_collector.rebuild.transcript import read_transcript
from spanscore_scorer import ExactMatch
from spanscore_scorer.datasets.case_files import as_cases
from support.traces import at, case_of, chat, j, tool

THOUGHT, ANSWER = "Usually 12 months. But follow the text.", "It lasts 24 months."


@pytest.mark.parametrize(
    "form",
    [
        "<think>{t}</think>\n{a}",
        "\n<think>\n{t}\n</think>\n\n{a}",
        "<THINKING>{t}</THINKING>{a}",
        "<thinking>{t}</think> {a}",
        "<reasoning>{t}</reasoning>\n{a}",
        '<think type="plan">{t}</think>{a}',
        "<seed:think>{t}</seed:think>{a}",
        "{t}\n</think>\n\n{a}",
        "{t} </think> {a}",
        "{a}\n<think>{t}</think>",
        "{a}\n\n<think>{t}",
        "<think>{t}</think>{a}</think>",
        "It lasts <think>{t}</think> 24 months.",
        "[THINK]{t}[/THINK]{a}",
        "◁think▷{t}◁/think▷{a}",
        "<|begin_of_thought|>{t}<|end_of_thought|><|begin_of_solution|>{a}<|end_of_solution|>",
        "<|channel|>analysis<|message|>{t}<|end|><|start|>assistant<|channel|>final<|message|>{a}<|return|>",
    ],
)
def test_reasoning_is_told_from_the_answer(form):
    assert split_reasoning(form.format(t=THOUGHT, a=ANSWER)) == (ANSWER, THOUGHT)


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        ("<think>\n\n</think>\n\nYes.", "Yes.", None),
        ("<think>It ran out of tok", "", "It ran out of tok"),
        ("<think>a ``` b</think>Run ```ls```.", "Run ```ls```.", "a ``` b"),
        ("<think>a</think>One.\n<think>b</think>\nTwo.", "One.\n\nTwo.", "a\n\nb"),
        ('<think>a</think>\n{"days": 30}', '{"days": 30}', "a"),
        ('{"text": "Hm.</think>Yes.", "days": 30}', '{"text":"Yes.","days":30}', "Hm."),
    ],
)
def test_blocks_that_are_empty_unfinished_repeated_or_in_json(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        "I think 3 < 4.",
        "R1 puts its thoughts between <think> and </think> tags.",
        "R1 writes <think>...</think> first.",
        "Split the reply at the </think> tag.",
        "The block ends with </think>.",
        "<think> is the tag that R1 uses.",
        "Remove `<think>a b</think>` from it.",
        "Like this:\n```\n<think>\nhm\n</think>\n```\nThen answer.",
        "<review><reasoning>Too long.</reasoning><score>2</score></review>",
        '{"reasoning": "It is late.", "tag": "the <think> tag"}',
    ],
)
def test_an_answer_about_tags_stays_whole(text):
    assert split_reasoning(text) == (text, None)


PIECES = ["<think>", "</think>", "<thinking>", "</reasoning>", "`", "```", "\n", " ", "Yes.", " and ", "{", '"']


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_a_case_is_the_same_once_stored(text):
    case = Case(id="1", output=text)
    assert json.decode(json.encode(case), type=Case) == case


def test_no_way_of_making_a_case_keeps_reasoning_in_its_output():
    raw = f"<think>{THOUGHT}</think>{ANSWER}"
    stored = json.decode(json.encode({"id": "1", "output": raw}), type=Case)
    made = [Case(id="1", output=raw), structs.replace(Case(id="1"), output=raw), stored, *as_cases([{"output": raw}])]
    assert {(case.output, case.reasoning) for case in made} == {(ANSWER, THOUGHT)}
    assert ExactMatch().measure(Case(id="1", output=raw, expected=Expected(output=f"Hm.</think>{ANSWER}"))).passed
    assert (Passage("assistant", raw).text, Passage("user", raw).text) == (ANSWER, raw)


def test_each_message_of_a_transcript_is_read_by_itself():
    said = [("user", "How long?"), ("assistant", "Hm.</think>Let me look."), ("assistant", f"Ah.</think>{ANSWER}")]
    case = read_transcript("1", [{"role": role, "content": text} for role, text in said])
    assert (case.output, case.reasoning) == (f"Let me look.\n\n{ANSWER}", "Hm.\n\nAh.")


@pytest.mark.parametrize("passed_on", [ANSWER, f"{THOUGHT}</think>{ANSWER}"])
def test_a_trace_has_the_reasoning_whether_or_not_the_application_took_it_out(passed_on):
    root = {"spanscore.kind": "agent", "spanscore.output": j({"said": passed_on, "days": 30})}
    case = case_of(at(1, None, 0, 9, root), at(2, 1, 1, 8, chat(reply=f"{THOUGHT}</think>{ANSWER}")))
    assert (case.output, case.reasoning) == (ANSWER, THOUGHT)


@pytest.mark.parametrize("result", [ANSWER, f"<think>{THOUGHT}</think>{ANSWER}"])
def test_a_reasoning_sub_agent_gives_no_evidence(result):
    inner = chat(reply=f"<think>{THOUGHT}</think>{ANSWER}")
    case = case_of(
        at(1, None, 0, 9), at(2, 1, 1, 5, tool(result=result)), at(3, 2, 2, 4, inner), at(4, 1, 6, 8, chat())
    )
    assert case.tools_called[0].generated
