"""What personal data looks like."""

import re

from spanscore.redaction.rule import LazyPattern, Rule, ascii_pattern

_ISSUED = (
    r"4\d{15}(?:\d{3})?"  # Visa. Its 13-digit numbers are long gone, and barcodes look like them.
    r"|5[1-5]\d{14}|2(?:22[1-9]|2[3-9]\d|[3-6]\d\d|7[01]\d|720)\d{12}"  # Mastercard
    r"|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}|35(?:2[89]|[3-8]\d)\d{12}"  # American Express, Diners Club, JCB
    r"|6(?:011|4[4-9]\d|5\d\d)\d{12}|62\d{14,17}|220[0-4]\d{12}"  # Discover, UnionPay, Mir
    r"|(?:5018|5020|5038|5893|6304|6759|676[1-3])\d{12,15}|(?:6011|65\d\d)\d{15}"  # Maestro, and Discover's long ones
)
# A web page or a model groups digits with a no-break or thin space or a typographic dash, which JSON may escape.
_DASH = r"(?:[\u2010-\u2013-]|\\u201[0-3])"
_DASH_BYTES = r"(?:-|\xe2\x80[\x90-\x93]|\\u201[0-3])"
_GAP = rf"[ .\xa0\u2009\u202f]|\\u(?:00a0|2009|202f)|{_DASH}"
_GAP_BYTES = rf"(?:[ .]|\xc2\xa0|\xe2\x80[\x89\xaf]|\\u(?:00a0|2009|202f)|{_DASH_BYTES})"
_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4}))"
_GROUPED = rf"({_GAP})\d{{4}}\1\d{{4}}\1\d{{4}}|({_GAP})\d{{6}}\2\d{{4,5}}"
_NUMBERED_THINGS = "order|tracking|invoice|shipment|parcel|booking|ticket|serial|sku|part|imei|barcode|isbn"
_REFERENCE = (
    rf"(?:(?<![a-z])(?:{_NUMBERED_THINGS})s?(?:[ _.-]?(?:number|num|no|id|code)s?)?"
    r"|(?:reference|confirmation|transaction|item|product|account|user|customer|session|trace|span)[ _.-]?ids?"
    r"""|(?:reference|confirmation|transaction|item|product)[ _.-]?(?:number|no|code))(?: is)?"""
    r"""[\s:=#.*\\"'`(>/]{0,8}$"""
)
_LEAD = 40
# The byte before a number: no part of a word or a fraction, unless it is a protobuf length or ends an escape.
_BEFORE = r"(?:^|[^\w.-]|\D\.|[\n\x12\x1a*\\\x80-\xff](?s:.)|\\u\w{4})"


def names_a_reference(lead: str) -> bool:
    """Whether a key, or the text before a number, says that it is an order's number or the like."""
    return re.search(_REFERENCE, lead[-_LEAD:].lower()) is not None


def _follows_a_reference(match: re.Match[str]) -> bool:
    return names_a_reference(match.string[max(0, match.start() - _LEAD) : match.start()])


def _card_digits(match: re.Match[str]) -> str | None:
    digits = re.sub(_GAP, "", match[0])
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    passes_luhn = sum(number // 10 + number % 10 for number in doubled) % 10 == 0
    return digits if passes_luhn else None


def _issued_card(match: re.Match[str]) -> str | None:
    """One in ten numbers passes the Luhn check by chance, so the issuer and the words before it count too."""
    digits = _card_digits(match)
    is_card = digits and re.fullmatch(_ISSUED, digits) and (" " in match[0] or not _follows_a_reference(match))
    return digits if is_card else None


def _social_security_number(match: re.Match[str]) -> str | None:
    return None if _follows_a_reference(match) else re.sub(_DASH, "-", match[0])


def _phone_digits(match: re.Match[str]) -> str | None:
    digits = re.sub(r"\D", "", match[0])
    # The last nine digits are the same with and without a country or trunk code.
    return digits[-9:] if 9 <= len(digits) <= 15 else None


_FIRST_DIGIT = rf"[2-6](?<={_START}(?<!\d\.).)"  # the digit comes first, so that `re` can skip to it
_CARD = ascii_pattern(rf"{_FIRST_DIGIT}\d{{3}}(?:\d{{9,15}}|{_GROUPED})(?!\w|[.-]\d)")
# A rule of its own, since the last three digits may instead be the security code of a shorter number.
_FIVE_GROUPS = ascii_pattern(rf"{_FIRST_DIGIT}\d{{3}}({_GAP})(?:\d{{4}}\1){{3}}\d{{3}}(?!\w|[.-]\d)")
_CARD_HINT = (
    rf"{_BEFORE}[2-6]\d{{3}}(?:\d{{10}}|{_GAP_BYTES}(?:\d{{4}}{_GAP_BYTES}\d{{4}}|\d{{6}}){_GAP_BYTES}\d)"
    r"|[\n\x12][\x08-\x0a]\x18[\x80-\xff]{6}"  # so long an integer in protobuf
)

ALWAYS = (
    Rule("card", _FIVE_GROUPS, _CARD_HINT, _issued_card),
    Rule("card", _CARD, _CARD_HINT, _issued_card),
    Rule(
        "ssn",
        ascii_pattern(rf"{_START}(?!000|666|9)\d{{3}}{_DASH}(?!00)\d\d{_DASH}(?!0000)\d{{4}}(?!\w|-\w|\.\d)"),
        rf"\d{{3}}{_DASH_BYTES}\d\d{_DASH_BYTES}\d{{4}}",
        _social_security_number,
    ),
)
"""Masked whatever the user's rules are."""

PERSONAL = {
    "email": Rule(
        "email",
        LazyPattern(r"(?:(?<![\w.%+\\-])|(?<=\\[nrt]))[\w.%+-]++@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}"),
        r"@[^\s.@]+\.",
        lambda match: match[0].lower(),
    ),
    "card": Rule(  # of any issuer, and whatever the text calls it
        "card",
        _CARD,
        rf"\d{{4}}{_GAP_BYTES}?\d{{4}}{_GAP_BYTES}?\d\d|[\n\x12][\x07-\x0b]\x18",  # or so long an integer in protobuf
        _card_digits,
    ),
    # A bare run of digits is more often an order number, so a phone number needs a plus sign or its usual grouping.
    "phone": Rule(
        "phone",
        ascii_pattern(
            r"(?<![\w+-])(?<!\d\.)(?:\+\d(?:[ .()-]{0,2}\d){8,14}"
            r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
            r"|\(?0[1-9]\d{0,3}\)?(?:[ .-]\d{3,4}[ .-]?\d{3,4}|(?:[ .]\d\d){4}))(?!\w|[.-]\d)"
        ),
        r"\d(?:[ .()-]{0,2}\d){8}",
        _phone_digits,
    ),
}
"""Masked on request."""
