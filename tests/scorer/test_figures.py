"""What code decides about figures: in other languages, and where the checker's model is missing."""

import pytest

from spanscore_collector.case import Case, Chunk, Retrieval, ToolCall
from spanscore_scorer.grounding.checker.base import ModelUnavailable
from spanscore_scorer.grounding.evidence import by_turn
from spanscore_scorer.grounding.examiner import Examination
from spanscore_scorer.grounding.figures.standing import Standing
from spanscore_scorer.grounding.inquiry import Session

ORDER = {"order": "B-20417", "total": 1234.5, "currency": "EUR", "delivery": "2026-03-14", "slot": "14:30", "kg": 2.5}
RETURNS = "Die Ware kann innerhalb von 30 Tagen zurückgegeben werden. Der Rückversand kostet 4,95 €."
CART = [
    {"name": "Lamp", "price": 40.25, "qty": 2, "status": "shipped"},
    {"name": "Desk", "price": 310.1, "qty": 1, "status": "shipped"},
    {"name": "Rug", "price": 87.99, "qty": 1, "status": "pending"},
]


def case_of(answer, evidence, question=None):
    if isinstance(evidence, str):
        return Case(id="1", input=question, output=answer, retrievals=(Retrieval((Chunk(evidence),)),))
    return Case(id="1", input=question, output=answer, tools_called=(ToolCall("get_order", {}, evidence),))


def without_model(answer, evidence):
    def refuse(reading):
        raise ModelUnavailable("offline")

    return [claim.verdict for claim in Examination(case_of(answer, evidence), refuse).claims]


def standings(answer, evidence, question=None):
    session = Session()
    session.add_turn(next(by_turn(case_of(answer, evidence, question)))[2].added)
    return [standing for inquiry in session.inquire(answer) for _, standing in inquiry.figures]


@pytest.mark.parametrize(
    ("form", "right", "wrong", "evidence"),
    [
        ("Die Gesamtsumme Ihrer Bestellung beträgt {} €.", "1.234,50", "1.243,50", ORDER),
        ("Le total de votre commande est de {} €.", "1 234,50", "1 324,50", ORDER),
        ("Su pedido llegará el {} de 2026.", "14 de marzo", "14 de abril", ORDER),
        ("Ihre Bestellung kommt am {} bei Ihnen an.", "14. März", "17. März", ORDER),
        ("Ваш заказ будет доставлен {}.", "14 марта", "24 марта", ORDER),
        ("ご注文は{}にお届けします。", "3月14日", "3月18日", ORDER),
        ("您的订单{}已经发货了。", "B-20417", "B-20471", ORDER),
        ("Votre colis sera livré à {}.", "14h30", "16h30", ORDER),
        ("إجمالي طلبك هو {} يورو.", "١٢٣٤٫٥", "١٨٣٤٫٥", ORDER),
        ("Die Garantie gilt für {}.", "2 Jahre", "36 Monate", "The warranty lasts 24 months."),
        ("Sie können die Ware innerhalb von {} Tagen zurückgeben.", "30", "14", RETURNS),
        ("El total es de {} euros por las tres entradas.", "60", "65", "Cada entrada cuesta 20 euros."),
        ("Sending it back costs €{}.", "4.95", "5.95", RETURNS),
        ("It should be with you on {}.", "March 14", "March 16", ORDER),
        ("That comes to {} altogether.", "€1,234.50", "€1,284.50", ORDER),
        ("We are getting {} ready.", "B-20417", "B-20418", ORDER),
    ],
)
def test_a_wrong_figure_fails_and_the_wording_is_left_unchecked(form, right, wrong, evidence):
    assert without_model(form.format(right), evidence) == ["unverifiable"]
    assert without_model(form.format(wrong), evidence) == ["unsupported"]


@pytest.mark.parametrize(
    ("answer", "evidence", "verdict"),
    [
        ("Der Rückversand kostet 4,95 €.", RETURNS, "supported"),
        ("Labels cost €4.", "We ship daily. The labels cost €4.", "supported"),
        ("Labels cost €4.", "It is not true that labels cost €4.", "unverifiable"),
        ("Your order has shipped.", {"id": "A-1042", "status": "shipped"}, "supported"),
        ("Your order has not shipped.", {"id": "A-1042", "status": "shipped"}, "unverifiable"),
        ("Your order has shipped.", {"id": "A-1042", "status": "not shipped"}, "unverifiable"),
        ("Your order has shipped.", CART, "unverifiable"),
        ("The balance is $84.", {"balance": 84}, "supported"),
        ("The balance is $84.", {"balance": -84}, "unverifiable"),
        ("The balance is $84.", {"balance": 84, "currency": "EUR"}, "unverifiable"),
        ("The balance is $84.", {"balance": 12, "fee": 84}, "unverifiable"),
    ],
)
def test_only_what_is_plainly_there_passes_without_the_model(answer, evidence, verdict):
    assert without_model(answer, evidence) == [verdict]


@pytest.mark.parametrize(
    ("answer", "evidence", "question", "standing"),
    [
        ("It was charged to the card ending in 863.", {"paid_with": "card_7711863"}, None, Standing.FOUND),
        ("It was charged to the card ending in 771.", {"paid_with": "card_7711863"}, None, Standing.ABSENT_ID),
        ("He moved there in the 1970s.", "He moved to Lyon in 1979.", None, Standing.RESTATED),
        ("It is 77°F.", {"temp_c": 25}, None, Standing.RESTATED),
        ("It is 87°F.", {"temp_c": 25}, None, Standing.ABSENT),
        ("Sales were about 1.2 million.", {"sales": 1_234_000}, None, Standing.RESTATED),
        ("It lasts 24 weeks.", "It lasts 24 months.", None, Standing.OTHER_UNIT),
        ("You have 21 kg.", "Bags cost $30.", "My bag is 21 kg.", Standing.FROM_USER),
        ("The cart comes to $478.59.", CART, None, Standing.COMPUTED),
        ("What has shipped is worth $390.60.", CART, None, Standing.COMPUTED),
        ("You would pay $459.", "Members get 15% off. Each seat is $180.", "I need 3 seats.", Standing.COMPUTED),
        ("Send it by April 13.", "Returns are taken for 30 days.", "It came on March 14.", Standing.COMPUTED),
        ("She is 41 years old.", {"born": "1985-06-12", "today": "2027-01-04"}, None, Standing.COMPUTED),
        ("It is worth $2.87T.", {"market_cap": 2_870_000_000_000}, None, Standing.FOUND),
        ("Sales were $48.2 million.", "In thousands of dollars. Sales: 48,210.", None, Standing.RESTATED),
        ("Sales were $48.2 million.", "In millions of dollars. Sales: 48,210.", None, Standing.ABSENT),
        ("Sales were €310.5 million.", "Sales (€m): 310.5", None, Standing.RESTATED),
        ("It is rated 4.6/5.", {"rating": 4.6}, None, Standing.FOUND),
        ("It scores 8.7 out of 10.", {"rating": 8.7}, None, Standing.FOUND),
        ("It expires in July 2029.", {"exp_month": 7, "exp_year": 2029}, None, Standing.FOUND),
        ("It is on March 14, 2027.", {"year": 2027, "month": 3, "day": 14}, None, Standing.FOUND),
        ("I opened ENG\u20111042.", {"ticket": "ENG-1042"}, None, Standing.FOUND),
        ("I opened ENG\u20111024.", {"ticket": "ENG-1042"}, None, Standing.ABSENT_ID),
        ("It left on March\u202f14,\u00a02027.", {"left": "2027-03-14"}, None, Standing.FOUND),
        ("You paid $1\u202f250.", {"total": 1250}, None, Standing.FOUND),
        ("You paid CHF 1'299.50.", {"total": 1299.5}, None, Standing.FOUND),
        ("It left on January 3, 2027.", {"left": "03-Jan-2027"}, None, Standing.FOUND),
        ("You fly on March 14.", {"departs": "14MAR27"}, None, Standing.FOUND),
        ("See https://example.com/guide#setup.", {"url": "https://example.com/guide?ref=1"}, None, Standing.FOUND),
        ("See https://example.com/doc?id=6.", {"url": "https://example.com/doc?id=5"}, None, Standing.ABSENT_ID),
        ("It weighs 4 kg.", '"{\\"weight_lb\\": 4}"', None, Standing.OTHER_UNIT),
        ("The trip takes 95 minutes.", {"departs": "09:10", "arrives": "10:45"}, None, Standing.COMPUTED),
    ],
)
def test_a_figure_is_traced_to_where_it_comes_from(answer, evidence, question, standing):
    assert standings(answer, evidence, question) == [standing]


@pytest.mark.parametrize("given", [1773489600, 1773489600.25, 1773489600000, "1773489600", 20260314, "20260314"])
@pytest.mark.parametrize("key", ["created", "expires_at", "updatedAt", "due_date"])
def test_a_time_in_digits_alone_is_a_date(key, given):
    assert standings("That was on March 14, 2026.", {key: given}) == [Standing.FOUND]
    assert standings("That was on March 19, 2026.", {key: given}) == [Standing.ABSENT]
    assert standings("That was on March 14, 2026.", {"item_id": given}) == [Standing.ABSENT]


def test_a_decimal_comma_in_the_evidence_makes_one_number():
    verdicts = [without_model(f"Votre colis pèse {kilos} kg.", "Le colis pèse 2,5 kg.") for kilos in ("2,5", "25", "5")]
    assert ["unsupported" in each for each in verdicts] == [False, True, True]


def test_an_answer_s_own_confidence_is_no_figure():
    assert standings('{"answer": "30 days", "confidence": 0.93}', "Returns take 30 days.") == [Standing.FOUND]


@pytest.mark.parametrize(
    ("given", "right", "wrong"),
    [
        ("+442079460958", "020 7946 0958", "020 7946 0859"),
        ("DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "DE89 3704 0044 0532 0310 00"),
        ("1Z 999 AA1 01 2345 6784", "1Z999AA10123456784", "1Z999AA10123456748"),
    ],
)
def test_a_long_id_may_be_grouped_in_another_way(given, right, wrong):
    assert without_model(f"Use {right} for it.", {"to": given}) == ["unverifiable"]
    assert without_model(f"Use {wrong} for it.", {"to": given}) == ["unsupported"]
