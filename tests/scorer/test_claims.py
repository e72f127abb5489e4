import pytest

from spanscore_scorer.grounding.text.claims import split_statements
from spanscore_scorer.grounding.text.language import is_english
from spanscore_scorer.grounding.text.notation import in_english_notation
from spanscore_scorer.grounding.text.values import find_values


@pytest.mark.parametrize(
    "answer",
    [
        "Hi Dana! Thanks for reaching out.",
        "You're welcome, have a great day!",
        "I'm so sorry to hear that. I understand your frustration.",
        "Could you give me your order number?",
        "If you need anything else, just let me know.",
        "To look that up, I'll need your user ID.",
        "I can transfer you to a colleague. Would you like that?",
        "Sorry, I couldn't confirm where order B-2077 is.",
        "I don't have enough information to answer that.",
        "Here is a summary in 80 words:",
        "I can see why you are upset. I can see if it is in stock.",
        "## Delivery\n**Details:**",
        "```python\nprint(41 + 1)\n```",
    ],
)
def test_courtesy_questions_offers_and_refusals_are_not_claims(answer):
    assert not any(statement.is_claim for statement in split_statements(answer))


@pytest.mark.parametrize(
    "answer",
    [
        "Sorry, I can't cancel it because it has shipped.",
        "Good news, your refund was approved!",
        "Your order has shipped, anything else?",
        "I'm sorry, but the offer has expired.",
        "Please note that labels cost €4.",
        "Please allow 5 days.",
        "I can offer you a $50 voucher.",
        "We can't ship to Iceland.",
        "If it is faulty, the label is free.",
        "I can see your order has shipped.",
        "I can confirm the refund went through.",
        "Please rest assured that it is insured.",
        "I'd like to let you know your card was charged.",
    ],
)
def test_a_claim_is_found_among_the_courtesy(answer):
    assert [statement.is_claim for statement in split_statements(answer)] == [True]


def test_a_statement_is_read_with_its_headings_and_its_columns():
    answer = (
        "Orders:\n1. **A-1**\n   - Total: `$4`\n\nPlans:\n| Plan | Seats | Price |\n|---|---|---|\n| Pro | 5 | $9 |"
    )
    read = [(each.text, [heading.text for heading in each.headings]) for each in split_statements(answer)]
    assert read[2] == ("Total: $4", ["Orders:", "A-1"])
    assert read[-1] == ("Pro; Seats: 5; Price: $9", ["Plans:"])


@pytest.mark.parametrize("text", ["TL;DR: rates rose", "TL;DR", "LA to DC via SFO", "42", "See `de_la_es` or a@el.es"])
def test_abbreviations_and_code_are_no_sign_of_another_language(text):
    assert is_english(text)


@pytest.mark.parametrize(
    ("english", "other"),
    [
        ("Order cancelled.", "Pedido cancelado."),
        ("Couldn't cancel, sorry.", "No pude cancelar el pedido."),
        ("Refund issued to Oluwaseun Adeyemi.", "Stornierung leider fehlgeschlagen."),
        ("Take ibuprofen twice daily.", "Sipariş iptal edilemedi."),
    ],
)
def test_a_short_reply_s_language_is_told(english, other):
    assert (is_english(english), is_english(other)) == (True, False)


@pytest.mark.parametrize(
    ("english", "spellings"),
    [
        ("1234.5", ["1.234,50", "1 234,50", "1\u202f234,5", "1'234.50", "١٢٣٤٫٥", "１，２３４．５"]),
        ("123456", ["1,23,456", "123.456", "12万3456", "12만 3456"]),
        ("2026-03-14", ["14. März 2026", "14 de marzo de 2026", "14 марта 2026", "2026年3月14日", "14.03.26"]),
        ("14:30", ["14h30", "14.30 Uhr", "14時30分", "14点半"]),
    ],
)
def test_other_languages_notations_give_the_same_value(english, spellings):
    wanted = next(find_values(english)).readings[0]
    assert [next(find_values(in_english_notation(each))).readings[0] for each in spellings] == [wanted] * len(spellings)


@pytest.mark.parametrize(
    "spellings",
    [
        ["1234.5", "$1,234.50", "1.234,50 €", "USD 1234.50"],
        ["2500000", "2.5 million", "$2.5M", "two million five hundred thousand"],
        ["145", "one hundred and forty-five"],
        ["1.5", "1 1/2", "one and a half"],
        ["2025-03-14", "March 14th, 2025", "14 Mar 2025", "03/14/2025", "14.03.2025", "2025-03-14T09:00:00Z"],
        ["17:00", "5 pm", "5:00 P.M.", "17:0"],
        ["0:00", "midnight", "12 am"],
        ["A-1042", "#a1042"],
        ["(555) 010-2233", "+1 555 010 2233"],
        ["https://www.example.com/help/", "www.example.com/help"],
    ],
)
def test_a_value_reads_the_same_however_written(spellings):
    assert len({next(find_values(spelling)).readings[0] for spelling in spellings}) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [("5 am", "5 pm"), ("A-1042", "B-1042"), ("1.50", "150"), ("12345678901234567891", "12345678901234567892")],
)
def test_values_that_differ_share_no_reading(one, other):
    assert set(next(find_values(one)).readings).isdisjoint(next(find_values(other)).readings)
