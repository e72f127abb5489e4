import json
import re
from math import log2

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from spanscore_collector.case import Case, Chunk, Expected, ModelCall, Retrieval, ToolCall, ToolDefinition, conversation
from spanscore_scorer.metrics.answers.output_match import ExactMatch, JsonMatch, RegexMatch
from spanscore_scorer.metrics.budgets import CostBudget, LatencyBudget, TokenBudget
from spanscore_scorer.metrics.retrieval.document_matching import documents_in
from spanscore_scorer.metrics.retrieval.expected_documents import RetrievalNdcg, RetrievalPrecision, RetrievalRecall
from spanscore_scorer.metrics.tools.tool_arguments import ToolArguments

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


def arguments(*calls, schema=SCHEMA):
    case = Case(id="c", tools_called=calls, tool_definitions=(ToolDefinition("t", parameters=schema),))
    return ToolArguments().measure(case)


def test_arguments_are_checked_against_the_schema():
    result = arguments(ToolCall("t", {"id": 1.0}), ToolCall("t", {"id": True}, error=True, span_id="bad"))
    assert (result.score, result.stage, result.span_ids) == (0.5, "tool_arguments", ("bad",))
    assert result.reason == "t: $.id: True is not of type 'integer'"
    assert arguments(ToolCall("t", '{"id": 1')).passed is False


def test_a_tool_that_the_model_made_up_fails_but_the_applications_own_does_not():
    assert arguments(ToolCall("invented", {}, batch=0)).passed is False
    assert arguments(ToolCall("own", {}), ToolCall("t", {"id": 1})).passed


def test_arguments_that_cannot_be_checked_do_not_pass():
    good = ToolCall("t", {"id": 1})
    assert arguments(good, ToolCall("t")).evidence_missing
    assert arguments(good, ToolCall("t", {"id": 1}, cut=True, arguments_cut=True)).evidence_missing
    for schema in (None, {"type": "nonsense"}, {"$ref": "#"}, {"$schema": 3}, {"pattern": "("}):
        assert arguments(good, schema=schema).evidence_missing


def test_a_reference_outside_the_schema_is_never_fetched(tmp_path):
    outside = tmp_path / "schema.json"
    outside.write_text("{}")
    assert "not part of it" in arguments(ToolCall("t", {}), schema={"$ref": outside.as_uri()}).reason
    assert arguments(ToolCall("t", {}), schema={"$ref": "#/$defs/a", "$defs": {"a": SCHEMA}}).passed is False


@given(JSON)
def test_any_arguments_get_the_verdict_that_the_schema_implies(value):
    assert arguments(ToolCall("t", {"id": value})).passed == (type(value) is int)


def retrieved(chunks, expected, **fields):
    found = Retrieval(tuple(Chunk(None, c) if isinstance(c, str) else c for c in chunks), span_id="r", **fields)
    return Case(id="c", retrievals=(found,), expected=Expected(context=tuple(expected)))


def test_retrieval_figures_match_their_definitions():
    case = retrieved("xayb", "abc")
    recall = RetrievalRecall().measure(case)
    assert (recall.score, recall.stage, recall.span_ids) == (2 / 3, "retrieval", ("r",))
    assert recall.details == {"ranks": [2, 4], "missing": ["c"]}
    assert RetrievalPrecision().measure(case).score == 0.5
    assert RetrievalNdcg().measure(case).score == pytest.approx((1 / log2(3) + 1 / log2(5)) / (1.5 + 1 / log2(3)))
    assert RetrievalRecall(k=2).measure(case).score == 1 / 3
    assert RetrievalNdcg(k=2).measure(retrieved("abx", "abc")).score == 1


@pytest.mark.parametrize(
    ("text", "expected", "found"),
    [
        ("Returns:\n within 45 days, if unworn.", "within 45 DAYS", True),
        ("within 45 days of delivery if not yet worn", "Return it within 45 days of delivery if not yet worn.", True),
        ("within 145 days of it", "45 days of", False),
        ("see doc-1 for more", "doc-1", False),
        ("days", "within 45 days", False),
        ("", "within 45 days", False),
        ("...", "?", False),
        ("You can’t return it (if worn).", "can't return it", True),
        ("根据规定，商品可在三十天内退货。请保留收据。", "商品可在三十天内退货", True),
        ("根据规定，商品可在三十天内退货。", "可在三十", False),
    ],
)
def test_documents_are_matched_by_text_but_not_by_chance(text, expected, found):
    assert RetrievalRecall().measure(retrieved([Chunk(text, "id")], [expected])).passed is found


PHRASES = st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=11).map(" ".join), min_size=1, max_size=5)


@given(PHRASES, PHRASES)
def test_the_index_finds_what_comparing_every_pair_would(texts, expected):
    def is_in(part, whole, shortest):
        return part == whole or (len(part.split()) >= shortest and part in whole)

    assert documents_in([Chunk(text) for text in texts], expected) == [
        {place for place, document in enumerate(expected) if is_in(document, text, 3) or is_in(text, document, 8)}
        for text in texts
    ]


def test_unrecorded_retrieval_is_missing_evidence_but_no_retrieval_fails():
    golden = Expected(context=("doc-1",))
    for case in (
        Case(id="c", expected=golden),
        retrieved(["doc-1"], ["some expected text"]),
        retrieved(["doc-1"], ["商品可在三十天内退货"]),
        retrieved([Chunk("some text")], ["doc-1"]),
        retrieved(["doc-2"], ["doc-1"], cut=True),
    ):
        assert RetrievalRecall().measure(case).evidence_missing
    assert RetrievalPrecision().measure(Case(id="c", retrievals=(), expected=golden)).score == 0
    assert RetrievalRecall().measure(conversation("c", [retrieved("a", "a"), retrieved("a", "b")])).turn == 2


@given(st.text("abcdef", max_size=8), st.text("abcd", min_size=1, max_size=4))
def test_putting_the_expected_documents_first_never_lowers_ndcg(found, expected):
    best_first = sorted(found, key=lambda document: document not in expected)
    as_found, improved = (RetrievalNdcg().measure(retrieved(order, expected)).score for order in (found, best_first))
    assert as_found <= improved <= 1
    assert RetrievalRecall().measure(retrieved(found, expected)).score == len({*found} & {*expected}) / len({*expected})
    assert RetrievalPrecision().measure(retrieved(found, found)).score == 1


def reply(output, expected=None, **fields):
    return Case(id="c", output=output, expected=Expected(output=expected), **fields)


def test_exact_match():
    assert ExactMatch().measure(reply(" cafe\u0301\n", "caf\u00e9")).passed
    assert ExactMatch().measure(reply("Paris", "paris")).stage == "generation"
    assert ExactMatch(ignore_case=True).measure(reply("Paris", "paris")).passed
    assert ExactMatch().measure(reply("a", "a", cut=("output",))).evidence_missing
    assert ExactMatch().measure(reply(None, "")).evidence_missing
    assert ExactMatch().measure(reply(None, "a", error="crash")).passed is False
    assert ExactMatch().measure(conversation("c", [reply("a", "b"), reply("a", "a")])).turn == 1


def test_regex_match():
    chat = conversation("c", [reply("code 1234"), reply("bye")])
    assert RegexMatch(pattern=r"\d{4}").measure(chat.turns[0]).passed
    assert RegexMatch(pattern=r"\d{4}").measure(chat).turn == 2
    assert RegexMatch(pattern=r"\d{4}", forbid=True).measure(chat).turn == 1
    assert RegexMatch(pattern="x", forbid=True).measure(reply("a", cut=("output",))).evidence_missing


@pytest.mark.parametrize(
    ("pattern", "masked", "passed"),
    [
        (r"sk-\w+", "[secret:0a1b2c3d]", None),
        (r"@example\.com", "[email:0a1b2c3d4e5f]", None),
        (r"(?i)\bas an AI\b|sorry", "[email:0a1b2c3d4e5f]", True),
        ("Smith", "[redacted:0a1b]", None),
        (r"\[secret:", "[secret:0a1b2c3d]", False),
    ],
)
def test_a_forbidden_pattern_does_not_pass_because_its_match_was_masked(pattern, masked, passed):
    result = RegexMatch(pattern=pattern, forbid=True).measure(reply(f"Here it is: {masked}"))
    assert (result.passed, result.evidence_missing) == (passed, passed is None)


def test_a_patterns_flags_are_among_the_settings():
    plain, blind = (RegexMatch(pattern=p).model_dump(mode="json")["pattern"] for p in ("a", re.compile("a", re.I)))
    assert plain == "a" != blind


def test_a_masked_value_does_not_break_a_schema_but_hides_no_other_fault():
    schema = {"properties": {"to": {"pattern": "@"}, "id": {"type": "integer"}}}
    masked = {"to": "[email:0a1b2c3d4e5f]"}
    assert arguments(ToolCall("t", masked), schema=schema).evidence_missing
    assert arguments(ToolCall("t", masked | {"id": "x"}), schema=schema).reason.startswith("t: $.id")
    assert JsonMatch(json_schema=schema).measure(reply(json.dumps(masked))).evidence_missing


def test_a_schema_of_keys_is_not_met_by_something_that_has_none():
    assert arguments(ToolCall("t", '{"id": 1'), schema={"required": ["id"]}).passed is False
    assert JsonMatch(json_schema={"required": ["id"]}).measure(reply('"Sorry."')).passed is False


def test_json_match():
    assert JsonMatch().measure(reply('```json\n{"b": 2.0, "a": [1]}\n```', '{"a": [1], "b": 2}')).passed
    assert JsonMatch().measure(reply('{"a": true}', '{"a": 1}')).reason == "In the reply, a is true, expected 1."
    assert JsonMatch().measure(reply('{"a": 1, "b": 2}', '{"a": 1}')).passed is False
    assert JsonMatch(extra_keys=True).measure(reply('{"a": 1, "b": 2}', '{"a": 1}')).passed
    for broken in ("NaN", "{", "[" * 100_000, '"\ud83e"'):
        assert JsonMatch().measure(reply(broken, "1")).passed is False
    assert JsonMatch().measure(reply("1", "one")).status == "error"
    assert JsonMatch(json_schema=SCHEMA).measure(reply("{}")).passed is False


@given(JSON, JSON)
def test_matches_pass_exactly_on_equal_values(first, second):
    one, other = (json.dumps(value, sort_keys=True) for value in (first, second))
    assert JsonMatch().measure(reply(json.dumps(first, indent=1), one)).passed
    assert JsonMatch().measure(reply(one, other)).passed == ExactMatch().measure(reply(one, other)).passed
    assert ExactMatch().measure(reply(one, other)).passed == (one == other)


def test_latency_blames_the_slowest_part_of_the_slow_turn():
    slow = Case(
        id="c",
        duration_ms=400,
        tools_called=(ToolCall("t", span_id="tool", start_ns=0, end_ns=9),),
        model_calls=(ModelCall("model", start_ns=9, end_ns=12),),
    )
    result = LatencyBudget(max_ms=100).measure(conversation("c", [Case(id="a", duration_ms=100), slow]))
    assert (result.turn, result.stage, result.span_ids) == (2, "tool_execution", ("tool",))
    assert LatencyBudget(max_ms=100).measure(Case(id="c", duration_ms=1, finished=False)).evidence_missing


def test_an_incomplete_total_can_break_a_budget_but_not_meet_it():
    case = Case(id="c", model_calls=(ModelCall(input_tokens=90, output_tokens=10, cost=0.2), ModelCall()))
    for within, beyond in (
        (TokenBudget(max_tokens=100), TokenBudget(max_tokens=50)),
        (CostBudget(max_usd=1), CostBudget(max_usd=0.1)),
    ):
        assert within.measure(case).evidence_missing and within.measure(Case(id="c")).evidence_missing
        assert beyond.measure(case).score == 0.5


@given(st.lists(st.integers(0, 9), min_size=1, max_size=5), st.integers(1, 30))
def test_a_budget_fails_in_the_turn_where_it_runs_out(amounts, limit):
    calls = [ModelCall(input_tokens=amount, output_tokens=0, cost=amount * 0.1) for amount in amounts]
    chat = conversation("c", [Case(id="t", model_calls=(call,)) for call in calls])
    over = next((turn for turn in range(1, len(amounts) + 1) if sum(amounts[:turn]) > limit), None)
    for metric in (TokenBudget(max_tokens=limit), CostBudget(max_usd=limit / 10)):
        assert (metric.measure(chat).passed, metric.measure(chat).turn) == (over is None, over)


@pytest.mark.parametrize(
    ("metric", "settings"),
    [(RegexMatch, {"pattern": "("}), (JsonMatch, {"json_schema": {"type": 1}}), (TokenBudget, {"max_tokens": 0})],
)
def test_bad_settings_fail_at_construction(metric, settings):
    with pytest.raises(ValidationError):
        metric(**settings)
