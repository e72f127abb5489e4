"""Masking must not turn two users, or two conversations, into one."""

import json
from pathlib import Path

import pytest

from spanscore.redaction.config import read_redactor
from spanscore.redaction.redactor import Redactor

PHONES = [f"+1415555{number:04d}" for number in range(2000)] + ["+44 7700 900123", "+49 1700 900123"]


@pytest.mark.parametrize("key", ["user.id", "enduser.id", "gen_ai.conversation.id", "langsmith.metadata.user_id"])
def test_masked_ids_stay_distinct(key):
    redactor = Redactor("phone")
    masked = {redactor.value({key: phone})[key] for phone in PHONES}
    assert len(masked) == len(PHONES)
    assert all(name.startswith("[phone:") for name in masked)


def test_an_id_is_masked_alike_in_metadata_and_under_a_mapped_name():
    Path("spanscore.toml").write_text('[mapping]\nuser_id = "caller"\n[redact]\nrules = ["phone"]\n')
    redactor, phone = read_redactor(Path("spanscore.toml")), PHONES[0]
    masked = redactor.value({"caller": phone, "metadata": json.dumps({"userId": phone, "note": phone})})
    assert masked["caller"] == redactor.identifier(phone) != redactor.text(phone)
    assert json.loads(masked["metadata"]) == {"userId": masked["caller"], "note": redactor.text(phone)}
    assert redactor.value(masked) == masked


def test_an_id_among_a_tools_arguments_is_masked_as_the_answer_that_quotes_it():
    redactor = Redactor("phone")
    masked = redactor.value({"gen_ai.tool.call.arguments": json.dumps({"user_id": PHONES[0]})})
    assert json.loads(masked["gen_ai.tool.call.arguments"]) == {"user_id": redactor.text(PHONES[0])}


@pytest.mark.parametrize("key", ["user.id", "session.id", "enduser.id", "spanscore.metadata.user_id"])
@pytest.mark.parametrize("number", ["4111111111111111", 4111111111111111, "123-45-6789"])
def test_a_card_or_social_security_number_is_masked_as_an_id(key, number):
    assert Redactor().value({key: number})[key] == Redactor().identifier(str(number)) != str(number)
