import json
from itertools import chain, permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from spanscore_collector.case import Case, Expected, ExpectedTool, ToolCall, conversation
from spanscore_scorer.metrics.tools.tool_correctness import ToolCorrectness

MODES = ["strict", "recall", "ordered", "exact"]


def case_of(called, expected, forbidden=()):
    calls = tuple(ToolCall(call, span_id=f"s{at}") if isinstance(call, str) else call for at, call in enumerate(called))
    tools = expected and [ExpectedTool(tool) if isinstance(tool, str) else ExpectedTool(*tool) for tool in expected]
    wanted = Expected(tools=None if expected is None else tuple(tools), forbidden_tools=forbidden)
    return Case(id="c", tools_called=calls, expected=wanted, output_span_id="reply")


def check(called, expected, **settings):
    return ToolCorrectness(**settings).measure(case_of(called, expected))


@pytest.mark.parametrize("mode", MODES)
def test_expecting_no_call_differs_from_having_no_expectation(mode):
    assert check([], [], mode=mode).score == 1
    assert check(["a"], [], mode=mode).passed is False
    skipped = check(["a"], None, mode=mode)
    assert (skipped.status, skipped.evidence_missing) == ("not_applicable", False)


def test_unrecorded_calls_are_missing_evidence():
    assert ToolCorrectness().measure(Case(id="c", expected=Expected(tools=()))).evidence_missing


def test_repeats_count():
    assert check("aa", "aa").score == 1
    assert (check("a", "aa").score, check("aa", "a").score) == (0.5, 0.5)


def test_an_unexpected_call_fails_and_is_named():
    result = check(["lookup", "refund"], ["lookup"])
    assert (result.passed, result.stage, result.span_ids) == (False, "tool_choice", ("s1",))
    assert result.reason == "Unexpected call of refund."


@pytest.mark.parametrize(
    ("called", "stage"), [("aaa", "loop"), ("aa", "tool_choice"), ("abbb", "tool_choice"), ("aaab", "tool_choice")]
)
def test_an_expected_call_that_is_made_over_and_over_is_a_loop(called, stage):
    result = check(called, "a")
    assert (result.passed, result.stage) == (False, stage)


def test_a_missing_call_blames_the_reply():
    result = check(["lookup"], ["lookup", "cancel"])
    assert (result.reason, result.span_ids) == ("Missing call of cancel.", ("reply",))


def test_ignored_tools_leave_both_lists():
    assert check(["get_user", "cancel"], ["cancel", "get_order"], ignore=["get_*"]).passed
    assert not check(["forget_user", "cancel"], ["cancel"], ignore=["get_*"]).passed


def test_a_failed_call_meets_nothing_and_is_no_extra():
    failed = ToolCall("cancel", {"id": 1}, error=True, span_id="bad")
    assert check([failed, ToolCall("cancel", {"id": 1})], ["cancel"]).details["failed_attempts"] == []
    alone = check([failed], [("cancel", {"id": 1})])
    assert (alone.score, alone.stage, alone.span_ids) == (0, "tool_execution", ("bad",))
    assert check([failed], [("cancel", {"id": 2})]).stage == "tool_arguments"
    stray = check(["lookup", failed], ["lookup"])
    assert stray.passed and 'cancel({"id":1})' in stray.reason


def test_a_forbidden_tool_fails_even_if_it_failed_or_is_ignored():
    calls = ["lookup", ToolCall("drop_table", error=True, span_id="bad")]
    by_setting = check(calls, ["lookup"], forbidden=["drop_*"], ignore=["drop_*"], threshold=0.1)
    by_golden = ToolCorrectness().measure(case_of(calls, None, forbidden=("drop_table",)))
    for result in (by_setting, by_golden):
        assert (result.passed, result.span_ids, result.stage) == (False, ("bad",), "tool_choice")
    assert check(["lookup"], None, forbidden=["drop_*"]).passed


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ({"id": 48213, "to": {"a": 1, "b": 2}}, {"to": {"b": 2.0, "a": 1}, "id": 48213.0}, True),
        ({"notify": True}, {"notify": 1}, False),
        ({"x": [[0]]}, {"x": [[False]]}, False),
        ({"id": "48213"}, {"id": 48213}, False),
        ({"id": 2**53 + 1}, {"id": float(2**53)}, False),
        ({"ids": [1, 2]}, {"ids": [2, 1]}, False),
        ({"a": []}, {"a": {}}, False),
        ({"id": 1, "force": True}, {"id": 1}, False),
    ],
)
def test_arguments_are_compared_by_meaning(actual, expected, same):
    result = check([ToolCall("t", actual)], [("t", expected)])
    assert (result.passed, result.stage) == (same, None if same else "tool_arguments")


def test_wrong_arguments_are_spelt_out():
    result = check([ToolCall("refund", {"order": {"id": 7}})], [("refund", {"order": {"id": 8}, "amount": 5})])
    assert result.reason == "Wrong arguments for refund (order.id is 7, expected 8, amount is missing)."


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("call", [ToolCall("t"), ToolCall("t", {"id": 1}, cut=True, arguments_cut=True)])
def test_unknown_arguments_never_pass_a_check_of_arguments(call, mode):
    assert check([call], [("t", {"id": 1})], mode=mode).evidence_missing
    assert check([call], ["t"], mode=mode).passed
    assert check([call], [("t", {"id": 1}), "other"], mode=mode).passed is False


def test_a_result_that_was_cut_leaves_the_arguments_checkable():
    assert check([ToolCall("t", {"id": 1}, "x", cut=True)], [("t", {"id": 1})]).passed


def test_parallel_calls_have_no_order_but_sequential_ones_do():
    def timed(first, second, second_start):
        return [ToolCall(first, start_ns=0, end_ns=10), ToolCall(second, start_ns=second_start, end_ns=20)]

    for mode in ("ordered", "exact"):
        assert check(timed("b", "a", 5), "ab", mode=mode).score == check(timed("a", "b", 5), "ab", mode=mode).score == 1
        assert check([ToolCall("b", batch=0), ToolCall("a", batch=0)], "ab", mode=mode).passed
        assert "order" in check(timed("b", "a", 10), "ab", mode=mode).reason
    assert check(timed("b", "a", 10), "ab").passed


def test_a_long_call_does_not_free_the_order_of_those_that_it_overlaps():
    calls = [ToolCall(*call[:1], start_ns=call[1], end_ns=call[2]) for call in [("a", 0, 9), ("b", 1, 2), ("c", 3, 4)]]
    passing = {"".join(order) for order in permutations("abc") if check(calls, order, mode="exact").passed}
    assert passing == {"abc", "bac", "bca"}


def test_a_conversation_is_checked_whole_and_turn_by_turn():
    turns = [case_of([ToolCall("b", batch=0)], None), case_of([ToolCall("a", batch=0)], None)]
    whole = structs.replace(conversation("c", turns), expected=Expected(tools=(ExpectedTool("a"), ExpectedTool("b"))))
    assert ToolCorrectness().measure(whole).passed
    assert ToolCorrectness(mode="exact").measure(whole).passed is False
    assert ToolCorrectness(forbidden=["b"]).measure(whole).turn == 1
    own = conversation("c", [case_of("a", "a"), case_of("b", "c"), case_of("d", None)])
    assert (ToolCorrectness().measure(own).turn, ToolCorrectness().measure(own).score) == (2, 0.5)


ARGUMENTS = st.dictionaries(st.sampled_from("xy"), st.integers(0, 1))
CALLS = st.builds(ToolCall, st.sampled_from("ab"), ARGUMENTS, error=st.booleans())
TOOLS = st.lists(st.tuples(st.sampled_from("ab"), st.none() | ARGUMENTS), max_size=4)


@given(st.lists(CALLS, max_size=8), TOOLS, st.sampled_from(MODES))
def test_any_score_lies_between_zero_and_one_and_a_failure_has_a_stage(calls, tools, mode):
    result = check(calls, tools, mode=mode)
    assert 0 <= result.score <= 1
    assert result.passed == (result.score == 1) == (result.stage is None)


@given(st.lists(ARGUMENTS, min_size=4, max_size=4), st.lists(st.none() | ARGUMENTS, min_size=1, max_size=4))
def test_matching_is_as_good_as_trying_every_pairing(made, wanted):
    rules = {"exact": lambda a, b: a == b, "subset": lambda a, b: a.items() <= b.items()}
    for rule, fits in rules.items():
        best = max(
            sum(a is None or fits(a, b) for a, b in zip(wanted, order, strict=False)) for order in permutations(made)
        )
        result = check([ToolCall("t", a) for a in made], [("t", a) for a in wanted], mode="recall", arguments=rule)
        assert result.score == best / len(wanted)


@given(st.lists(st.text("abc", min_size=1, max_size=3), max_size=3), st.text("abc", min_size=1, max_size=4))
def test_order_passes_exactly_when_some_order_of_the_parallel_calls_does(batches, expected):
    calls = [ToolCall(name, batch=batch) for batch, names in enumerate(batches) for name in names]
    orders = [iter(chain(*order)) for order in product(*map(permutations, batches))]
    possible = any(all(name in order for name in expected) for order in orders)
    assert check(calls, expected, mode="ordered").passed == possible


def test_modes_give_deepevals_scores_except_where_it_merges_identical_calls(shared):
    rows = list(map(json.loads, (shared / "datasets/tool-calls-deepeval-scores.jsonl").read_text().splitlines()))
    merged = 0
    for row in rows:
        calls = [ToolCall(**call) for call in row["tools_called"]]
        tools = [(tool["name"], tool["arguments"]) for tool in row["expected_tools"]]
        recall, ordered, exact = (check(calls, tools, mode=mode, arguments="ignore").score for mode in MODES[1:])
        assert ordered == pytest.approx(row["scores"]["should_consider_ordering"])
        assert exact == row["scores"]["should_exact_match"]
        if recall != pytest.approx(row["scores"]["default"]):
            assert recall > row["scores"]["default"] and any(calls.count(call) > 1 for call in calls)
            merged += 1
    assert (len(rows), merged) == (200, 23)


def test_subset_arguments_are_paired_among_thousands_of_calls():
    calls = tuple(ToolCall("tag", {"item": {"id": n, "kind": "boot"}, "note": "x"}) for n in range(5000))
    expected = Expected(tools=tuple(ExpectedTool("tag", {"item": {"id": n}}) for n in reversed(range(5000))))
    assert ToolCorrectness(arguments="subset").measure(Case(id="c", tools_called=calls, expected=expected)).passed
