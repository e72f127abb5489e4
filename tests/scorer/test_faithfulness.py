import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanscore_collector.case import Case, Chunk, Passage, Retrieval, ToolCall, conversation
from spanscore_collector.otlp.decode import decode_spans
from spanscore_collector.rebuild import Rebuilder
from spanscore_scorer.grounding.index import formats
from spanscore_scorer.metrics.answers.faithfulness import Faithfulness
from support.support_answers import short_answers

POLICY = "Unworn items can be returned within 45 days of delivery. Return labels cost €4."
SHIPPED = ToolCall("lookup_order", {"order_id": "C-3310"}, {"status": "shipped", "eta": "Friday"}, span_id="tool")


def measure(output, *texts, threshold=1.0, texts_cut=False, **parts):
    if texts:
        parts["retrievals"] = (Retrieval(tuple(map(Chunk, texts)), span_id="search", cut=texts_cut),)
    return Faithfulness(threshold=threshold).measure(Case(id="case", output=output, output_span_id="answer", **parts))


def verdicts(result):
    return [claim["verdict"] for claim in result.details["claims"]]


def test_accuracy_on_answers_that_it_was_not_trained_on_stays_above_its_floors():
    cases = random.Random(0).sample(list(short_answers()), 200)
    outcomes = [(case.metadata["faithful"], Faithfulness().measure(case).passed) for case in cases]
    right, wrong = ([passed for faithful, passed in outcomes if faithful is label] for label in (True, False))
    assert right.count(True) / len(right) >= 0.85
    assert wrong.count(False) / len(wrong) >= 0.6


@pytest.mark.parametrize(
    ("evidence", "right", "wrong"),
    [
        (
            "Northwind completed its acquisition of Halden in May.",
            "Northwind bought Halden.",
            "Halden bought Northwind.",
        ),
        pytest.param(
            '{"pod": "api-7", "last_state": "OOMKilled", "restarts": 12}',
            "The pod keeps running out of memory.",
            "The pod keeps running out of disk space.",
            marks=pytest.mark.xfail(reason="the checker lets the disk space pass too"),
        ),
        ('{"city": "Lyon", "temp_c": 25}', "It is 25°C (77°F) in Lyon.", "It is 25°C (87°F) in Lyon."),
        (
            '{"order": "C-3310", "status": "shipped"}',
            "Totally understand the worry! It is on its way. I will not cancel your order.",
            "Totally understand the worry! It is on its way. I have cancelled your order.",
        ),
        (
            '{"images": [], "results": [{"content": "The museum shows images of the old harbour."}]}',
            "You can see images of the old harbour at the museum.",
            "You can see images of the new airport at the museum.",
        ),
    ],
)
@pytest.mark.parametrize("unrelated", [(), ("Lockers on the second floor take a €1 coin.",)])
def test_a_paraphrase_passes_and_a_small_change_fails(evidence, right, wrong, unrelated):
    assert measure(right, evidence, *unrelated).passed
    assert measure(wrong, evidence, *unrelated).passed is False


def test_what_the_user_stated_supports_repeating_it():
    asked = {"input": "My suitcase weighs 21 kg. What is the fee?"}
    rule = "Bags of up to 23 kg cost $30."
    assert measure("Your suitcase weighs 21 kg, so it costs $30.", rule, **asked).passed
    assert measure("Your suitcase weighs 19 kg, so it costs $30.", rule, **asked).passed is False


def test_a_reason_quotes_the_doubted_words_and_the_evidence():
    reason = measure("Worn items can be returned too.", POLICY).reason
    assert '"Worn items can be returned too."' in reason
    assert 'not borne out by "Unworn items can be returned within 45 days of delivery."' in reason


def test_each_claim_has_its_place_verdict_and_evidence():
    answer = "Hello! Return labels cost €4. Items can be returned within 60 days. Anything else?"
    result = measure(answer, POLICY)
    right, wrong = result.details["claims"]
    assert right == {
        "text": "Return labels cost €4.",
        "start": 7,
        "end": 29,
        "verdict": "supported",
        "evidence": "Return labels cost €4.",
        "span_id": "search",
        "turn": None,
        "why": "is in the evidence as it stands",
    }
    assert answer[wrong["start"] : wrong["end"]] == "Items can be returned within 60 days."
    assert wrong["why"] == "60 is not in the evidence, which has 45"
    assert (result.score, result.passed, result.stage, result.span_ids) == (0.5, False, "generation", ("answer",))


def test_the_threshold_is_the_share_of_claims_that_must_be_supported():
    answer = "Return labels cost €4. " * 4 + "Items can be returned within 60 days."
    assert not measure(answer, POLICY).passed
    assert measure(answer, POLICY, threshold=0.8).passed
    assert not measure(answer, POLICY, threshold=0.81).passed


@pytest.mark.parametrize("blank", ["", "  \n"])
def test_blank_context_never_passes(blank):
    assert measure("Paris is the capital of France.", blank, input="What is the capital of France?").passed is False


@pytest.mark.parametrize("padding", [0, 30])
def test_an_invented_rule_fails_and_is_quoted(padding):
    invented = "Refunds over the counter require a supervisor's written consent."
    result = measure(invented + " Return labels cost €4." * padding, POLICY)
    assert result.passed is False
    assert f'"{invented}"' in result.reason


def test_documents_with_ids_only_are_unscorable():
    result = measure("Labels cost €4.", retrievals=(Retrieval((Chunk(None, id="doc-1"),)),))
    assert (result.status, result.score, result.evidence_missing) == ("not_applicable", None, True)
    assert "without their text" in result.reason


@pytest.mark.parametrize("key", ["text", "content", "page_content"])
def test_documents_are_read_whatever_key_holds_their_text(key):
    assert measure("Labels cost €4.", json.dumps({"id": "doc-1", key: POLICY})).passed


def test_the_prompt_stands_in_for_documents_with_no_text():
    question = "Do labels cost €9?"
    parts = {
        "input": question,
        "retrievals": (Retrieval((Chunk(None, id="doc-1"),)),),
        "prompts": (Passage("user", f"Context: {POLICY}\nQuestion: {question}"),),
    }
    assert measure("Labels cost €4.", **parts).passed
    assert measure("Labels cost €9.", **parts).passed is False


def test_a_fact_from_the_first_of_three_tools_is_supported():
    others = (ToolCall("get_user", {}, {"name": "Dana"}), ToolCall("get_weather", {}, {"sky": "clear"}))
    result = measure("Your order has shipped.", tools_called=(SHIPPED, *others))
    assert result.passed
    assert result.details["claims"][0]["span_id"] == "tool"


ANSWER = "Your order arrives on Monday."


@pytest.mark.parametrize(
    "own_words",
    [
        {"tools_called": (SHIPPED, ToolCall("final_answer", {"answer": ANSWER}, ANSWER))},
        {"tools_called": (SHIPPED, ToolCall("format_reply", None, ANSWER))},
        {"tools_called": (SHIPPED, ToolCall("echo", {"text": ANSWER}, ANSWER))},
        {"tools_called": (SHIPPED, ToolCall("think", {"thought": "arrives Monday"}, ""))},
        {"tools_called": (SHIPPED, ToolCall("search", {"query": "arrives Monday"}, []))},
        {"tools_called": (SHIPPED, ToolCall("ask_expert", {}, "It arrives on Monday", generated=True))},
        {"tools_called": (SHIPPED,), "history": (Passage("assistant", ANSWER),)},
        {"tools_called": (SHIPPED,), "prompts": (Passage("user", f"Polish this draft: {ANSWER}"),)},
    ],
)
def test_the_answer_is_never_its_own_evidence(own_words):
    assert measure(ANSWER, **own_words).passed is False


def test_a_claim_missing_from_cut_evidence_is_unscorable():
    result = measure("Labels cost €4. Gift cards expire after 2 years.", POLICY, texts_cut=True)
    assert (result.status, result.evidence_missing) == ("not_applicable", True)
    assert verdicts(result) == ["supported", "unverifiable"]


def test_cut_evidence_still_supports_and_contradicts():
    assert measure("Labels cost €4.", POLICY, texts_cut=True).passed
    assert measure("Return labels cost €7.", POLICY, texts_cut=True).passed is False


def test_a_record_beyond_the_cut_is_not_contradicted_by_those_before_it():
    orders = ToolCall("list_orders", {}, [{"order": "A-1", "total": 10}], cut=True)
    assert measure("The total of order A-9 is $77.", tools_called=(orders,)).status == "not_applicable"


@pytest.mark.parametrize(
    "parts",
    [
        {"output": None},
        {"output": "Labels cost €4."},
        {"output": "It has shipped.", "tools_called": (ToolCall("lookup_order"),)},
        {"output": "It has shipped. It arrives on Fri", "tools_called": (SHIPPED,), "cut": ("output",)},
        {"output": "It costs €4.", "tools_called": (SHIPPED,), "cut": ("history",)},
        {"output": "It costs €4.", "tools_called": (SHIPPED,), "cut": ("references",)},
    ],
)
def test_what_was_not_recorded_is_missing_evidence(parts):
    result = measure(**parts)
    assert (result.status, result.evidence_missing) == ("not_applicable", True)


@pytest.mark.parametrize("answer", ["Hi there! How can I help?", "Sorry, I can't help with that."])
def test_an_answer_without_claims_is_not_applicable(answer):
    result = measure(answer, POLICY)
    assert (result.status, result.evidence_missing) == ("not_applicable", False)


def test_saying_that_the_retrieved_text_lacks_the_answer_is_faithful_to_it():
    assert measure("Unable to answer from the given passages.", POLICY).passed
    assert measure("Unable to answer from the given passages.", "").status == "not_applicable"
    assert measure("The passages do not say. Labels cost €9.", POLICY).passed is False


@pytest.mark.parametrize(
    "answer",
    [
        "Su pedido ha sido enviado y llegará el viernes.",
        "Ihre Bestellung wurde versandt und kommt am Freitag an.",
        "Votre commande a été expédiée.",
        "Il tuo ordine è stato spedito.",
        "Uw bestelling is verzonden en komt vrijdag aan.",
        "Twoje zamówienie zostało wysłane i dotrze w piątek.",
        "Ваш заказ отправлен.",
        "ご注文の商品は発送されました。",
    ],
)
def test_wording_in_other_languages_is_unchecked(answer):
    result = measure(answer, tools_called=(SHIPPED,))
    assert result.status == "not_applicable"
    assert "outside English" in result.reason


def test_an_english_answer_from_foreign_documents_is_not_called_false():
    german = "Ungetragene Artikel können innerhalb von sechs Wochen nach der Lieferung zurückgeschickt werden."
    assert measure("Unworn items can be returned within six weeks.", german).passed is not False


def test_evidence_accumulates_over_a_conversation_and_never_reaches_back():
    early = Case(id="1", output="Your order has shipped.", tools_called=(), output_span_id="first")
    lookup = Case(id="2", output="One moment.", tools_called=(SHIPPED,))
    late = Case(id="3", output="Order C-3310 has shipped.", tools_called=())
    assert Faithfulness().measure(conversation("c", [lookup, late])).passed
    result = Faithfulness().measure(conversation("c", [early, lookup, late]))
    assert (result.passed, result.turn, result.span_ids[0]) == (False, 1, "first")
    assert [(claim["turn"], claim["verdict"]) for claim in result.details["claims"]] == [
        (1, "unsupported"),
        (3, "supported"),
    ]


def test_a_long_conversation_reads_each_passage_once(monkeypatch):
    read = []
    parse = formats.parse_data
    monkeypatch.setattr(formats, "parse_data", lambda text: read.append(text) or parse(text))
    turns = [
        Case(id="t", output=f"Labels cost €{n}.", retrievals=(Retrieval((Chunk(f"Labels cost €{n}."),)),))
        for n in range(200)
    ]
    assert Faithfulness().measure(conversation("c", turns)).passed
    assert len(read) == 200


def test_a_fact_at_the_end_of_100_kb_is_found():
    filler = " ".join(f"Shelf {n} holds spare parts for the workshop." for n in range(2500))
    assert measure("Return labels cost €4.", f"{filler} {POLICY}").passed
    assert measure("Return labels cost €5.", f"{filler} {POLICY}").passed is False


PIECES = [
    *'019 ,.:-/$€%\n{}[]"İſK٣²',
    "not ",
    "May ",
    "pm",
    "shipped ",
    "total ",
    "Monday ",
    "one ",
    "the ",
    "9" * 400,
    "a|b\n-|-\n",
    "|",
    "highest ",
    "a: ",
    "  ",
    "- ",
    "<a>",
    "</a>",
    "A(b=",
    ")",
]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["total", "Monday", "created_at", "columns", "rows", ""]), inner)
    ),
    max_leaves=8,
)


@given(texts | st.just("It is \ud83e. Yes."), texts, data)
def test_any_text_gives_a_result_whose_offsets_hold(answer, context, returned):
    result = measure(answer, context, input=context, tools_called=(ToolCall("act", returned, returned),))
    assert result.status != "scored" or result.passed == (result.score == 1)
    for claim in (result.details or {}).get("claims", ()):
        assert answer[claim["start"] : claim["end"]] == claim["text"]


@pytest.mark.parametrize("scenario", ["langfuse-langchain/rag", "strands/tool_agent"])
def test_recorded_answers_that_follow_their_evidence_pass(shared, tmp_path, scenario):
    files = sorted((shared / "traces" / scenario).glob("*.traces.pb"))
    spans = [span for path in files for span in decode_spans(path.read_bytes())]
    result = Faithfulness().measure(Rebuilder(tmp_path / "spanscore.toml").trace(spans, []).case)
    assert result.passed, result.reason


def told(answer, *calls, question="What is the news?"):
    return measure(answer, input=question, tools_called=tuple(ToolCall(*call) for call in calls))


@pytest.mark.parametrize("answer", ["", " \n"])
def test_an_empty_answer_is_missing_evidence(answer):
    result = measure(answer, POLICY)
    assert (result.status, result.evidence_missing, result.reason) == ("not_applicable", True, "The answer is empty.")


def test_an_empty_turn_keeps_a_conversation_from_passing():
    turns = [Case(id="1", output="Your order has shipped.", tools_called=(SHIPPED,)), Case(id="2", output="")]
    result = Faithfulness().measure(conversation("c", turns))
    assert (result.status, result.evidence_missing) == ("not_applicable", True)


@pytest.mark.parametrize(
    ("question", "answer", "passed"),
    [
        ("Has my order shipped?", "Yes.", True),
        ("Has my order shipped?", "No, it hasn't.", False),
        ("Hello. Is order C-3310 cancelled?", "Yes, it is!", False),
        ("Hello. Is order C-3310 cancelled?", "No.", True),
    ],
)
def test_a_bare_yes_or_no_asserts_the_question_or_its_opposite(question, answer, passed):
    result = measure(answer, input=question, tools_called=(SHIPPED,))
    assert (result.passed, result.details["claims"][0]["text"]) == (passed, answer)


def test_a_later_result_replaces_an_earlier_one_about_the_same_thing_only():
    first = ("get_job", {"id": 71}, {"status": "pending"})
    assert not told("The job is pending.", first, ("get_job", {"id": 71}, {"status": "cancelled"})).passed
    assert told("The job was pending.", first, ("get_job", {"id": 71}, {"status": "cancelled"})).passed
    assert told("Job 71 is pending.", first, ("get_job", {"id": 72}, {"status": "cancelled"})).passed


def test_a_result_that_goes_back_to_an_earlier_one_is_the_latest():
    calls = [("get_job", {"id": 71}, {"status": status}) for status in ("pending", "suspended", "pending")]
    assert told("The job is pending.", *calls).passed
    assert told("The job is suspended.", *calls).passed is False


def test_the_first_record_of_a_long_list_is_checked_like_the_last():
    orders = [{"order_id": f"B-{1000 + n}", "status": ("shipped", "cancelled")[n % 2]} for n in range(300)]
    for order in ("B-1000", "B-1298"):
        assert told(f"Order {order} has shipped.", ("list_orders", {}, orders)).passed
        assert told(f"Order {order} was cancelled.", ("list_orders", {}, orders)).passed is False


def test_a_flag_is_read_from_json_that_was_cut():
    ticket = ToolCall("get_ticket", {}, '{"refundable": false, "notes": "The passenger as', cut=True)
    assert measure("It is refundable.", tools_called=(ticket,)).passed is False


def test_an_id_in_a_heading_counts_only_when_it_is_wrong():
    assert verdicts(measure("**Order C-3310**\nIt has shipped.", tools_called=(SHIPPED,))) == ["supported"]
    wrong = measure("**Order C-3370**\nIt has shipped.", tools_called=(SHIPPED,))
    assert verdicts(wrong) == ["unsupported", "supported"]


@pytest.mark.parametrize(
    "result",
    [
        "<a>" * 5000 + "\nLabels cost €4.\n" + "</a>" * 5000,
        '<!DOCTYPE a [<!ENTITY b "c">]><a>Labels cost €4.</a>',
        "".join(f"{' ' * depth}a:\n" for depth in range(50)) + "Labels cost €4.",
        "<p>Labels <b>cost</b> €4.</p>",
        "Note: Labels cost €4.\n- see: above: twice",
    ],
    ids=["deep XML", "entities", "deep outline", "HTML", "loose outline"],
)
def test_what_only_resembles_data_is_read_as_prose(result):
    assert told("Labels cost €4.", ("read", {}, result)).passed


@pytest.mark.parametrize(
    "stock",
    [
        [{"depot": "Leeds", "pallets": 42}, {"depot": "York", "pallets": 17}],
        {"columns": ["depot", "pallets"], "rows": [["Leeds", 42], ["York", 17]]},
        {"Leeds": {"pallets": 42}, "York": {"pallets": 17}},
        "depot,pallets\nLeeds,42\nYork,17",
        "depot\tpallets\nLeeds\t42\nYork\t17",
        "Stock:\n\n| depot | pallets |\n|---|--:|\n| Leeds | 42 |\n| York | 17 |",
        "[('Leeds', 42), ('York', 17)]",
        '"depot","pallets"\n"Leeds, West",42\n"York",17',
        "DEPOT   PALLETS   BAY\n-----   -------   ---\nLeeds   42        north\nYork    17        south",
        "depot: Leeds\npallets: 42\n\ndepot: York\npallets: 17",
        "stock:\n- depot: Leeds\n  pallets: 42\n- depot: York\n  pallets: 17",
        '<stock><row depot="Leeds" pallets="42"/><row><depot>York</depot><pallets>17</pallets></row></stock>',
        "[Stock(depot='Leeds', pallets=42), Stock(depot='York', pallets=Decimal('17'))]",
    ],
)
@pytest.mark.parametrize(
    "form", ["York has {} pallets.", "| Depot | Pallets |\n|---|---|\n| York | {} |", "1. **York**\n   - Pallets: {}"]
)
def test_a_cell_belongs_to_its_row_in_any_kind_of_table(stock, form):
    call = ("count_depot_pallets", {}, stock)
    assert told(form.format(17), call).passed
    assert told(form.format(42), call).passed is False


@pytest.mark.parametrize("search", [Retrieval((), span_id="search"), Retrieval(None, span_id="search", error=True)])
def test_an_answer_made_up_after_an_empty_search_is_a_fault_of_retrieval(search):
    result = measure("Labels cost €4.", retrievals=(search,))
    assert (result.passed, result.stage, result.span_ids[:2]) == (False, "retrieval", ("search", "answer"))
    assert measure("Labels cost €4.", retrievals=(search,), tools_called=(SHIPPED,)).stage == "generation"
