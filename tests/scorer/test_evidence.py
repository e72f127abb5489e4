from spanscore_collector.case import Case, Chunk, Passage, Retrieval, ToolCall, conversation
from spanscore_scorer.grounding.evidence import by_turn


def listed(evidence):
    return [(passage.source, passage.text) for passage in evidence.added]


def gather(case):
    [(_, _, evidence)] = by_turn(case)
    return evidence


def test_evidence_is_what_the_model_was_given():
    case = Case(
        id="case",
        input="I live in Oslo. Do you deliver in 2 days?",
        output="We do.",
        instructions=(Passage("system", "Be brief."),),
        history=(Passage("user", "is it free"), Passage("assistant", "It is free."), Passage("tool", "fee: 4")),
        prompts=(Passage("user", "A template"),),
        retrievals=(Retrieval((Chunk("We deliver to Norway."), Chunk(" "))),),
        tools_called=(
            ToolCall("book", {"day": "Friday", "thought": "they seem nice"}, {"ok": True}),
            ToolCall("refund", {"amount": 5}, error=True, error_message="too late"),
        ),
    )
    evidence = gather(case)
    assert evidence.gap is None
    assert listed(evidence) == [
        ("instructions", "Be brief."),
        ("user", "is it free"),
        ("tool_result", "fee: 4"),
        ("user", "I live in Oslo. Do you deliver in 2 days?"),
        ("retrieval", "We deliver to Norway."),
        ("tool_call", '{"day":"Friday"}'),
        ("tool_result", '{"ok":true}'),
        ("tool_error", "too late"),
    ]


def test_each_turn_adds_only_what_is_new():
    def turn(text, cut=False):
        found = (Retrieval((Chunk(text),), cut=cut),)
        return Case(id="turn", instructions=(Passage("system", "Be brief."),), retrievals=found)

    turns = list(by_turn(conversation("c", [turn("one"), turn("two", cut=True), turn("one")])))
    assert [(number, len(evidence.added), bool(evidence.gap)) for number, _, evidence in turns] == [
        (1, 2, False),
        (2, 1, True),
        (3, 0, True),
    ]
    assert [text for _, text in listed(turns[0][2])] == ["Be brief.", "one"]
    assert [text for _, text in listed(turns[1][2])] == ["two"]


def test_a_retry_with_another_result_is_kept_with_its_call():
    calls = tuple(ToolCall("pay", {"id": 1}, {"ok": ok}) for ok in (False, False, True))
    assert [source for source, _ in listed(gather(Case(id="case", tools_called=calls)))] == [
        "tool_call",
        "tool_result",
    ] * 2
