"""No call, token or document counts twice, and none is lost."""

import pytest

from spanscore_collector.case import conversation
from support.otlp import span_id
from support.traces import ANSWER, DOCUMENTS, QUESTION, ask, at, case_of, chat, j, rebuild, retrieval, say, tell, tool

ROOT = at(1, None, 0, 1000)
USER = say("user", QUESTION)


def usage(*spans):
    case = case_of(*spans)
    return len(case.model_calls), case.input_tokens


@pytest.mark.parametrize("kind", ["invoke_agent", "chat"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_parents_total_is_not_added_to_its_childrens(kind, order):
    parent = at(1, None, 0, 99, chat(tokens=(30, 3), **{"gen_ai.operation.name": kind}))
    children = [at(2, 1, 1, 9, chat(tokens=(10, 1))), at(3, 1, 10, 19, chat(tokens=(20, 2)))]
    assert usage(*[parent, *children][::order]) == (2, 30)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        (chat(tokens=(500, 80)), chat(tokens=(500, 80))),
        (chat(tokens=None), chat(None, None, (500, 80))),
        (chat(None, None, (500, 80)), chat(tokens=None)),
        (chat(tokens=(480, 75)), chat(tokens=(500, 80))),  # the outer one estimates
        (chat(tokens=(0, 80)), chat(None, None, (500, 80))),
    ],
)
def test_nested_spans_of_one_model_call_are_one_call(outer, inner):
    rebuilt = rebuild([ROOT, at(2, 1, 1, 99, outer), at(3, 2, 2, 98), at(4, 3, 3, 97, inner)])
    case = rebuilt.case
    assert (len(case.model_calls), case.input_tokens + case.output_tokens, case.output) == (1, 580, ANSWER)
    assert rebuilt.kinds.count("llm") == 1


def test_a_model_span_with_usage_of_its_own_is_a_call_beside_those_inside_it():
    inner = [at(id, 1, id, 50, chat(f"Part {id}", f"Reply {id}", (id, 1))) for id in (2, 3)]
    assert usage(at(1, None, 0, 99, chat(tokens=(100, 9))), *inner) == (3, 105)


@pytest.mark.parametrize(
    "twin",
    [chat(), chat(None, None), chat(tokens=None), chat(None, None, None), chat(**{"gen_ai.response.id": "r-1"})],
)
def test_two_instrumentors_in_different_branches_record_one_call(twin):
    first = at(2, 1, 1, 99, chat(**{"gen_ai.response.id": "r-1"}), scope="framework")
    assert usage(ROOT, first, at(3, 1, 2, 98, twin, scope="client")) == (1, 100)


def test_parallel_calls_with_equal_usage_stay_apart():
    assert usage(ROOT, at(2, 1, 1, 99, chat()), at(3, 1, 2, 98, chat())) == (2, 200)


@pytest.mark.parametrize(
    "other",
    [
        chat(reply="Something else."),
        chat(**{"gen_ai.response.id": "r-1b"}),
        chat(**{"gen_ai.request.model": "claude-haiku-4-5"}),
        chat(tokens=(100, 11)),
    ],
)
def test_overlapping_calls_of_two_instrumentors_stay_apart_if_anything_differs(other):
    first = at(2, 1, 1, 99, chat(**{"gen_ai.response.id": "r-1a"}), scope="one")
    assert usage(ROOT, first, at(3, 1, 2, 98, other, scope="another")) == (2, 200)


def test_equal_calls_one_after_another_stay_apart():
    assert usage(ROOT, at(2, 1, 1, 9, chat(), scope="one"), at(3, 1, 10, 19, chat(), scope="another")) == (2, 200)


def test_many_parallel_calls_each_recorded_twice_are_each_one():
    outer = [at(100 + n, 1, n, 900, chat(), scope="framework") for n in range(50)]
    inner = [at(200 + n, 1, 100 + n, 800, chat(), scope="client") for n in range(50)]
    assert usage(ROOT, *outer, *inner) == (50, 5000)


def test_embeddings_are_no_model_calls_and_alone_no_case():
    embedding = at(2, 1, 1, 2, chat(reply=None, **{"gen_ai.operation.name": "embeddings"}))
    assert usage(ROOT, embedding, at(3, 1, 3, 9, chat())) == (1, 100)
    assert case_of(ROOT, embedding) is None


CACHE = {"gen_ai.usage.cache_read.input_tokens": 1000, "gen_ai.usage.cache_write.input_tokens": 100}
RAW = {"input_tokens": 5, "output_tokens": 0, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100}
SPLIT = {"input": 5, "output": 0, "input_cache_read": 1000, "input_cache_creation": 100}


@pytest.mark.parametrize(
    "reported",
    [
        chat(tokens=(1105, 0), **CACHE),
        chat(tokens=(5, 0), **CACHE),
        chat(tokens=None, **{"mlflow.spanType": '"LLM"', "mlflow.chat.tokenUsage": j(RAW)}),
        chat(
            tokens=None, **{"langfuse.observation.type": "generation", "langfuse.observation.usage_details": j(SPLIT)}
        ),
    ],
)
def test_cached_tokens_count_once_and_at_their_own_prices(tmp_path, reported):
    config = tmp_path / "spanscore.toml"
    config.write_text("[prices.gpt-4o-mini]\ninput = 10\noutput = 0\ncache_read = 1\ncache_write = 20")
    [call] = case_of(at(1, None, 0, 9, reported), config=config).model_calls
    assert (call.input_tokens, call.cache_read_tokens, call.cache_write_tokens) == (1105, 1000, 100)
    assert call.cost == pytest.approx((5 * 10 + 1000 * 1 + 100 * 20) / 1e6)


def test_parallel_tools_share_a_batch_and_keep_their_own_results():
    request = ask(("a", "find", {"n": 1}), ("b", "find", {"n": 2}))
    spans = [
        ROOT,
        at(2, 1, 1, 9, chat([USER], request)),
        at(3, 1, 10, 30, tool("find", {"n": 2}, "two")),
        at(4, 1, 11, 20, tool("find", {"n": 1}, "one")),
        at(5, 1, 40, 49, chat([USER, request, tell("b", "two"), tell("a", "one")], ask(("c", "close", {})))),
        at(6, 1, 50, 51, tool("close", {}, "closed")),
    ]
    with_spans = case_of(*spans)
    calls = [(call.call_id, call.result, call.batch, call.span_id) for call in with_spans.tools_called]
    assert calls == [("a", "one", 0, span_id(4)), ("b", "two", 0, span_id(3)), ("c", "closed", 1, span_id(6))]
    from_messages = case_of(spans[0], spans[1], spans[4]).tools_called
    assert [(call.result, call.start_ns) for call in from_messages] == [("one", None), ("two", None), (None, None)]
    assert [call.batch for call in conversation("s", [with_spans] * 2).tools_called] == [0, 0, 1, 2, 2, 3]


@pytest.mark.parametrize("call_id", ["call_0", None])
def test_results_find_their_requests_when_ids_repeat_or_are_absent(call_id):
    messages = [USER, ask((call_id, "find", {"n": 1})), tell(call_id, "Error: busy")]
    messages += [ask((call_id, "find", {"n": 2})), tell(call_id, "two"), say("assistant", ANSWER)]
    calls = [at(10 + n, 1, n * 10, n * 10 + 5, chat(messages[:n], messages[n])) for n in (1, 3, 5)]
    assert [(call.result, call.error) for call in case_of(ROOT, *calls).tools_called] == [
        ("Error: busy", True),
        ("two", False),
    ]


def test_replayed_calls_of_earlier_turns_are_history():
    earlier = [say("user", "Hello"), ask(("a", "find", {})), tell("a", {"n": 1}), say("assistant", "Found.")]
    case = case_of(at(1, None, 0, 9, chat([*earlier, USER])))
    assert (case.input, case.tools_called) == (QUESTION, ())
    assert [(p.role, p.text) for p in case.history] == [("user", "Hello"), ("tool", '{"n":1}'), ("assistant", "Found.")]


def test_a_tool_without_a_span_counts_if_it_was_answered():
    request = ask(("a", "traced", {}), ("b", "untraced", {}), ("c", "never_run", {}))
    case = case_of(
        ROOT,
        at(2, 1, 1, 9, chat([USER], request)),
        at(3, 1, 10, 11, tool("traced", {})),
        at(4, 1, 20, 29, chat([USER, request, tell("a", "x"), tell("b", "y")])),
    )
    assert [call.name for call in case.tools_called] == ["traced", "untraced"]


@pytest.mark.parametrize(
    "run",
    [tool("_find_impl", {"n": 1}), tool("run_tool", {"name": "find", "arguments": {"n": 1}})],
    ids=["alias", "dispatcher"],
)
def test_a_function_under_another_name_is_the_call_that_was_asked_for(run):
    request = ask(("a", "find", {"n": 1}))
    first, second = at(2, 1, 1, 9, chat([USER], request)), at(4, 1, 20, 29, chat([USER, request, tell("a", "x")]))
    [call] = case_of(ROOT, first, at(3, 1, 10, 11, run), second).tools_called
    assert (call.name, call.arguments, call.span_id) == ("find", {"n": 1}, span_id(3))


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        (tool(), at(4, 3, 3, 7, tool(arguments=None, result=None))),
        (tool(), at(4, 1, 3, 7, tool(), scope="another")),
        (tool(**{"spanscore.kind": "tool"}), at(4, 3, 3, 7, tool("remote_name", {"id": "R-7"}))),
    ],
)
def test_two_spans_of_one_tool_call_are_one_call(outer, inner):
    assert len(case_of(ROOT, at(2, 1, 1, 9, outer), at(3, 2, 2, 8), inner).tools_called) == 1


def test_a_tool_that_calls_tools_and_equal_parallel_tools_are_all_calls():
    assert (
        len(case_of(ROOT, at(2, 1, 1, 9, tool("walk", {"n": 1})), at(3, 2, 2, 8, tool("walk", {"n": 2}))).tools_called)
        == 2
    )
    assert len(case_of(ROOT, at(2, 1, 1, 9, tool()), at(3, 1, 2, 8, tool())).tools_called) == 2


def test_a_sub_agent_adds_its_calls_but_not_its_words():
    request = ask(("a", "expert", {"task": "Check R-7"}))
    finding = "The expert thinks that it is ready."
    case = case_of(
        ROOT,
        at(2, 1, 1, 9, chat([USER], request)),
        at(3, 1, 10, 500, tool("expert", {"task": "Check R-7"}, finding)),
        at(4, 3, 11, 19, chat([say("system", "Be exact."), say("user", "Check R-7")], ask(("b", "find", {})))),
        at(5, 3, 20, 29, tool("find", {})),
        at(6, 3, 30, 990, chat("Check R-7", finding)),
        at(7, 1, 600, 700, chat([USER, request, tell("a", finding)])),
    )
    assert (case.input, case.output, case.prompts, len(case.model_calls)) == (QUESTION, ANSWER, (), 4)
    assert [(call.name, call.generated) for call in case.tools_called] == [("expert", True), ("find", False)]
    assert [passage.text for passage in case.instructions] == ["Be exact."]


def test_after_a_hand_off_the_second_agent_answers():
    agent, request = {"gen_ai.operation.name": "invoke_agent"}, ask(("a", "transfer_to_repairs", {}))
    case = case_of(
        ROOT,
        at(2, 1, 1, 20, agent),
        at(3, 2, 2, 9, chat([say("system", "Route."), USER], request)),
        at(4, 2, 10, 11, {"openinference.span.kind": "TOOL", "input.value": "triage"}, "handoff to repairs"),
        at(5, 1, 21, 40, agent),
        at(6, 5, 22, 39, chat([say("system", "Mend."), USER, request, tell("a", "ok")])),
    )
    assert (case.output, case.output_span_id) == (ANSWER, span_id(6))
    assert case.tools_called == ()
    assert [(handoff.source, handoff.target) for handoff in case.handoffs] == [("triage", "repairs")]
    assert [passage.text for passage in case.instructions] == ["Route.", "Mend."]


def test_several_retrievals_keep_their_order_and_an_empty_one_is_empty():
    case = case_of(
        ROOT, at(3, 1, 5, 6, retrieval(["c"])), at(2, 1, 1, 2, retrieval(["b", "a"])), at(4, 1, 7, 8, retrieval([]))
    )
    assert case.retrieval_context == ["b", "a", "c"]
    assert case_of(ROOT, at(4, 1, 7, 8, retrieval([]))).retrieval_context == []


@pytest.mark.parametrize(
    ("outer", "inner", "parent"),
    [
        (retrieval(), retrieval([*DOCUMENTS, "filtered out"]), 2),
        (retrieval(), {"gen_ai.operation.name": "retrieval"}, 2),
        ({"gen_ai.operation.name": "retrieval"}, retrieval(), 2),
        (retrieval(), retrieval(), 1),
    ],
)
def test_two_spans_of_one_retrieval_give_what_the_application_got(outer, inner, parent):
    case = case_of(ROOT, at(2, 1, 1, 9, outer), at(3, parent, 2, 8, inner, scope="store"))
    assert (len(case.retrievals), case.retrieval_context) == (1, DOCUMENTS)
