"""Cases from the real tracer."""

from dataclasses import dataclass
from itertools import accumulate

import openai
import pytest
from opentelemetry import trace
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse

import spanscore
from spanscore_collector.otlp.decode import decode_spans
from spanscore_scorer.scripted import ScriptedModel
from support.traces import ANSWER, DOCUMENTS, QUESTION, j, rebuild
from support.tracing import tracing  # noqa: F401


@pytest.fixture
def traced(tracing):  # noqa: F811
    return lambda: rebuild([span for request in tracing.requests() for span in decode_spans(request)])


@dataclass
class Turn:
    session: str
    message: str


@dataclass
class Reply:
    sources: list
    text: str


@pytest.mark.parametrize(
    "arguments",
    [
        {"user_id": "u1", "question": QUESTION},
        {"tenant": "acme", "words": QUESTION},
        {
            "messages": [
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": "Hello"},
                {"role": "user", "content": QUESTION},
            ]
        },
        {"history": [{"role": "user", "content": "Hi"}], "text": QUESTION},
        {"request": Turn("s1", QUESTION)},
        {"event": {"id": "e1", "query": QUESTION}},
        {"stream": iter([]), "question": QUESTION},
        {"event": {"headers": {"host": "shop"}, "body": j({"question": QUESTION})}, "context": None},
    ],
)
def test_the_question_is_plain_text(traced, arguments):
    spanscore.agent(lambda **arguments: ANSWER)(**arguments)
    case = traced().case
    assert (case.input, case.cut) == (QUESTION, ())


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        ({"sources": iter([]), "answer": ANSWER}, ANSWER),
        (Reply(["d1"], ANSWER), ANSWER),
        ((ANSWER, ["d1"]), ANSWER),
        ({"role": "assistant", "content": ANSWER}, ANSWER),
        ({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": ANSWER}]}, ANSWER),
        ({"label": "repair", "urgent": True}, '{"label":"repair","urgent":true}'),
        ('{"answer": "in JSON"}', '{"answer": "in JSON"}'),
        (JSONResponse({"answer": ANSWER}), ANSWER),
        (PlainTextResponse(ANSWER), ANSWER),
        ({"statusCode": 200, "body": j({"answer": ANSWER})}, ANSWER),
        ({"subject": "R-7", "body": "Ready."}, '{"subject":"R-7","body":"Ready."}'),
        (42, "42"),
        ("", ""),
        (None, None),
    ],
)
def test_the_answer_is_plain_text(traced, result, answer):
    spanscore.agent(lambda question: result)(QUESTION)
    case = traced().case
    assert (case.output, case.cut) == (answer, ())


def test_a_method_that_yields_tokens(traced):
    class Bot:
        @spanscore.agent
        def answer(self, text):
            yield from ["Yes", ",", " ready"]

    list(Bot().answer(QUESTION))
    assert (traced().case.input, traced().case.output) == (QUESTION, "Yes, ready")


TOKENS = ["Yes", ", it", " is", " ready"]


@pytest.mark.parametrize(
    "items",
    [
        [{"role": "assistant", "content": token} for token in TOKENS],
        [*TOKENS, {"sources": ["d1"]}],
        list(accumulate(TOKENS)),
    ],
    ids=["message chunks", "sources last", "all so far"],
)
def test_a_yielded_answer_is_joined(traced, items):
    list(spanscore.agent(lambda question: (yield from items))(QUESTION))
    assert traced().case.output == "Yes, it is ready"


def test_a_long_answer_that_repeats_all_so_far_is_whole(traced):
    list(spanscore.agent(lambda question: (yield from accumulate(["word "] * 2000)))(QUESTION))
    assert (traced().case.output, traced().case.cut) == ("word " * 2000, ())


def test_an_answer_that_the_user_stopped_is_marked(traced):
    next(spanscore.agent(lambda question: (yield from ["It costs 1", "2 euros."]))(QUESTION))
    assert (traced().case.output, traced().case.cut) == ("It costs 1", ("output",))


def test_a_handler_that_reads_its_request_takes_the_question_from_the_model_call(tracing, traced):  # noqa: F811
    request = Request({"type": "http", "headers": [(b"x-account", b"private")]})
    spanscore.agent(lambda tenant, request: spanscore.llm(lambda prompt: ANSWER)(QUESTION))("acme", request)
    assert traced().case.input == QUESTION
    assert b"private" not in b"".join(tracing.requests())


def test_steps_beside_the_agent_give_neither_question_nor_answer(traced):
    with trace.get_tracer("http").start_as_current_span("POST /chat"):
        spanscore.step(lambda user: "pro")("Al Smith")
        spanscore.agent(lambda question: ANSWER)(QUESTION)
        spanscore.step(lambda text: "saved")(ANSWER)
    assert (traced().case.input, traced().case.output) == (QUESTION, ANSWER)


def test_arguments_with_no_text_are_given_as_json(traced):
    spanscore.step(lambda ticket_id, days: "ok")("R-7", 3)
    assert traced().case.input == '{"ticket_id":"R-7","days":3}'


def test_a_decorated_model_function_and_its_client_are_one_call(traced):
    with ScriptedModel(lambda request: ANSWER) as model, openai.OpenAI(base_url=model.base_url, api_key="x") as client:

        @spanscore.llm
        def complete(question):
            messages = [{"role": "user", "content": f"Be brief.\n{question}"}]
            return client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content

        complete(QUESTION)
    case = traced().case
    assert (case.input, case.output, [call.model for call in case.model_calls]) == (QUESTION, ANSWER, ["gpt-4o"])
    assert case.cost > 0


@spanscore.retriever
def search(query):
    return DOCUMENTS


@spanscore.tool
def notify(ticket, fail=False):
    if fail:
        raise TimeoutError("no reply")


@spanscore.llm
def write(question, context):
    return ANSWER


@spanscore.agent
def answer(question):
    notify("R-7")
    with pytest.raises(TimeoutError):
        notify("R-8", True)
    spanscore.feedback(False, comment="slow")
    return write(question, " ".join(search(question)))


def test_a_whole_run_with_its_context(traced):
    with spanscore.session("s1", user_id="u1", version="v2", metadata={"plan": "pro"}):
        answer(QUESTION)
    rebuilt = traced()
    case = rebuilt.case
    assert (case.input, case.output, case.retrieval_context) == (QUESTION, ANSWER, DOCUMENTS)
    assert [(call.arguments["ticket"], call.result, call.error_message) for call in case.tools_called] == [
        ("R-7", "", None),
        ("R-8", None, "TimeoutError: no reply"),
    ]
    assert (rebuilt.session_id, rebuilt.user_id, rebuilt.version, rebuilt.error) == ("s1", "u1", "v2", False)
    assert rebuilt.metadata == {"plan": "pro", "feedback": {"user": False, "user.comment": "slow"}}


def test_with_capture_off_nothing_looks_empty(tracing, traced):  # noqa: F811
    tracing.init(capture_content=False)
    answer(QUESTION)
    case = traced().case
    assert (case.input, case.output, case.retrieval_context) == (None, None, None)
    assert [(call.name, call.arguments, call.result, call.error) for call in case.tools_called] == [
        ("notify", None, None, False),
        ("notify", None, None, True),
    ]


def test_what_the_tracer_cut_is_marked(traced):
    huge = "word " * 100_000

    @spanscore.agent
    def run(question):
        spanscore.tool(lambda name: huge)("a")
        spanscore.retriever(lambda query: [huge])("a")
        return huge

    run(QUESTION)
    case = traced().case
    [call] = case.tools_called
    assert (case.cut, call.cut, call.arguments_cut, case.retrievals[0].cut) == (("output",), True, False, True)
