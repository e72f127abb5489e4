import dataclasses
import datetime
import decimal
import enum
import io
import json
from collections import deque, namedtuple
from types import SimpleNamespace

import httpx
import numpy as np
import pydantic
import pydantic.v1
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace

import spanscore
from spanscore.capture.documents import read_documents
from spanscore.capture.values import MAX_CHARS, to_json

ARGUMENTS = "gen_ai.tool.call.arguments"


@spanscore.tool
def take(**arguments):
    return "ok"


@dataclasses.dataclass
class Node:
    name: str
    other: object = None
    hidden: str = dataclasses.field(default="not for logs", repr=False)


class Order(pydantic.BaseModel):
    number: int
    pin_code: pydantic.SecretStr


class Hostile:
    def __repr__(self):
        raise RuntimeError


class Plain:
    def __init__(self):
        self.total, self._cache = 5, {}


def captured(value, limit=MAX_CHARS):
    text, is_cut = to_json(value, limit, str)
    assert len(text) <= limit
    return json.loads(text.encode()), is_cut


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Node("a"), {"name": "a", "other": None}),
        (Order(number=1, pin_code="1234"), {"number": 1, "pin_code": "SecretStr('**********')"}),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        ([np.float32(0.5), np.bool_(True), np.str_("a")], [0.5, True, "a"]),
        (enum.Enum("Colour", {"RED": "red"}).RED, "red"),
        ({3, 1, 2}, [1, 2, 3]),
        (deque([1]), [1]),
        ({"a": 1}.values(), [1]),
        (pydantic.v1.create_model("Old", number=1)(), {"number": 1}),
        (namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
        ([datetime.date(2027, 1, 2), decimal.Decimal("1.10")], ["2027-01-02", "1.10"]),
        ({(1, 2): float("nan"), None: b"text"}, {"[1, 2]": None, "None": "text"}),
        ([Plain(), object(), SimpleNamespace(a=1)], [{"total": 5}, "<object>", {"a": 1}]),
        ({"half \ud83e": "\ud83e\udd16"}, {"half \ufffd": "🤖"}),
    ],
)
def test_ordinary_values_are_captured_whole(value, expected):
    assert captured(value) == (expected, False)


def nested(depth, width):
    value = []
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    "make",
    [
        Hostile,
        lambda: b"\xff" * 1000,
        lambda: 10**5000,
        lambda: range(10**12),
        lambda: np.zeros((3000, 3000)),
        lambda: nested(5000, 1),
        lambda: nested(300, 1),
        lambda: nested(30, 10),
        lambda: ["x" * 1_000_000] * 5000,
        lambda: {"k" * 1_000_000: 1},
        lambda: "\0" * 200_000,
        lambda: dict.fromkeys(range(100_000), 1 / 3),
    ],
)
def test_what_cannot_be_held_is_bounded_and_marked(make):
    value, is_cut = captured(make())
    assert is_cut
    assert value is not None


def test_cycles_and_clients_are_captured_briefly(tracing):
    mapping, node = {}, Node("a")
    mapping["self"], node.other = mapping, node
    with httpx.Client(headers={"x-key": "canary"}) as client:
        take(mapping=mapping, node=node, client=client)
    take(mapping=mapping)
    assert [span.json(ARGUMENTS) for span in tracing.spans()] == [
        {"mapping": {"self": "<cycle>"}, "node": {"name": "a", "other": "<cycle>"}, "client": "<Client>"},
        {"mapping": {"self": "<cycle>"}},
    ]


def test_iterators_are_never_consumed(tracing):
    numbers, file = iter([1, 2]), io.StringIO("text")
    assert spanscore.retriever(lambda rows, source: rows)(numbers, file) is numbers
    assert (list(numbers), file.read()) == ([1, 2], "text")
    assert "gen_ai.retrieval.documents" in tracing.one().attributes["spanscore.cut"]


def test_a_huge_argument_does_not_crowd_out_the_others():
    value, _ = captured({"blob": "x" * 10**7, "rows": list(range(10**6)), "order": {"id": "48213"}})
    assert value["order"] == {"id": "48213"}
    assert value["blob"].endswith("[cut]") and len(value["blob"]) > 100_000
    assert value["rows"][:2] == [0, 1]


def test_half_an_emoji_costs_no_span(tracing):
    for number in range(99):
        take(text="\ud83e" if number == 50 else "fine")
    with trace.get_tracer("other").start_as_current_span("\ud83e", attributes={"\ud83e": ["\ud83e"]}) as span:
        span.add_event("\ud83e", {"text": "\ud83e"})
    spans = tracing.spans()
    assert len(spans) == 100
    assert spans[50].json(ARGUMENTS) == {"text": "\ufffd"}
    assert spans[99].attributes == {"\ufffd": ["\ufffd"]}


def test_a_20_mb_input_is_cut_and_the_rest_arrive(tracing):
    blob = "QUJD" * 5_000_000
    take(small=1)
    take(file=blob)
    trace.get_tracer("other").start_span("foreign", attributes={"input.value": json.dumps({"file": blob})}).end()
    small, ours, foreign = tracing.spans()
    assert "spanscore.cut" not in small.attributes
    for span, name in [(ours, ARGUMENTS), (foreign, "input.value")]:
        assert span.attributes["spanscore.cut"] == [name]
        assert span.json(name)["file"].endswith("[cut]")
    assert sum(map(len, tracing.requests())) < 1_000_000


def test_a_long_history_loses_neither_usage_nor_output_nor_session(tracing):
    history = [{"role": "user", "content": f"message {number}"} for number in range(200)]
    with spanscore.session("c1"):
        with spanscore.span("ours", kind="llm", input={"messages": history}) as block:
            block.set_output("answer")
            block.set_usage(input_tokens=9)
        with trace.get_tracer("other").start_as_current_span("flattened") as span:
            span.set_attributes({f"llm.input_messages.{n}.{key}": "x" for n in range(200) for key in ("role", "text")})
            span.set_attribute("gen_ai.usage.input_tokens", 9)
    ours, flattened = tracing.spans()
    assert len(ours.json("gen_ai.input.messages")) == 200
    assert "answer" in ours.attributes["gen_ai.output.messages"]
    for span in (ours, flattened):
        assert (span.attributes["gen_ai.usage.input_tokens"], span.attributes["gen_ai.conversation.id"]) == (9, "c1")


def test_the_sdks_limits_are_honoured_and_their_losses_flagged(tracing, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "100")
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "10")
    tracing.init()
    take(text="word " * 100)
    trace.get_tracer("other").start_span("foreign", attributes={f"a{n}": n for n in range(12)}).end()
    ours, foreign = tracing.spans()
    assert len(ours.attributes[ARGUMENTS]) <= 100
    assert ours.json(ARGUMENTS)["text"].startswith("word word")
    assert (ours.attributes["spanscore.cut"], foreign.raw.dropped_attributes_count) == ([ARGUMENTS], 2)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=60),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=8), inner),
)


@given(JSON, st.integers(4, 400))
def test_a_value_is_either_whole_or_marked(value, limit):
    result, is_cut = captured(value, limit)
    assert is_cut == (result != value) or (is_cut and result is None)


def test_documents_of_other_libraries_are_read():
    from langchain_core.documents import Document
    from llama_index.core.schema import NodeWithScore, TextNode

    langchain = Document("Text.", id="d1")
    expected = [{"id": "d1", "score": 0.5, "content": "Text."}]
    assert read_documents([(langchain, 0.5)]) == expected
    assert read_documents([NodeWithScore(node=TextNode(text="Text.", id_="d1"), score=0.5)]) == expected
    assert read_documents(langchain) == [{"id": "d1", "content": "Text."}]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (None, []),
        ("Text.", [{"content": "Text."}]),
        ({"documents": [["a", "b"]]}, [{"content": "a"}, {"content": "b"}]),
        ({"matches": [{"id": 1, "metadata": {"text": "a"}}]}, [{"id": "1", "content": "a"}]),
        ([{"title": "Refunds", "text": "a"}], [{"content": "a", "metadata": {"title": "Refunds"}}]),
        ([{"sku": "A1", "price": 5}], [{"content": {"sku": "A1", "price": 5}}]),
        ([{"id": "d1", "score": 1}], [{"id": "d1", "score": 1}]),
        ([("a", np.float32(0.5)), (0.25, "b")], [{"content": "a", "score": 0.5}, {"content": "b", "score": 0.25}]),
        ((["a", "b"], [2, 1]), [{"content": "a", "score": 2}, {"content": "b", "score": 1}]),
        (np.array(["a", "b"]), [{"content": "a"}, {"content": "b"}]),
        ({"d1": "a"}.values(), [{"content": "a"}]),
        ({"hits": {"hits": [{"_id": "d1", "_source": {"text": "a"}}]}}, [{"id": "d1", "content": "a"}]),
        ({"objects": [{"uuid": "d1", "properties": {"text": "a"}}]}, [{"id": "d1", "content": "a"}]),
        ({"retrievalResults": [{"content": {"text": "a"}}]}, [{"content": "a"}]),
        ({"data": [{"content": [{"type": "text", "text": "a"}]}]}, [{"content": "a"}]),
    ],
)
def test_plain_results_are_read_as_documents(result, expected):
    assert read_documents(result) == expected
