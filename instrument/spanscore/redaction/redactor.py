"""Masks secrets, and on request personal data, with placeholders that are the same for the same value.

Anyone can hash guesses, so the easier a value is to guess, the shorter its tag, and the more often two values share
one:
- 8 bits for a secret under 20 characters, and 32 for a longer one;
- 16 bits for a phone, card or social security number, or a pattern's match;
- 48 bits, which can confirm a guess, for an e-mail address, and for anything in a user's, session's or golden's id.
A short tag still narrows a list of guesses. With $SPANSCORE_REDACTION_KEY, every tag is 48 bits of an HMAC.

The rule "card" takes every number of a card's length that passes the Luhn check. A phone number needs a + or its usual
grouping, so that order numbers stay. A function gets each text, possibly more than once and on another thread. The
names of operations, models, agents and tools are masked for secrets only.
"""

import copy
import hmac
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, Literal
from urllib.parse import quote

from spanscore import guard
from spanscore.redaction.commands import secret_items
from spanscore.redaction.names import names_secret
from spanscore.redaction.personal import ALWAYS, PERSONAL, names_a_reference
from spanscore.redaction.prefilter import finds
from spanscore.redaction.rule import Rule, is_stand_in
from spanscore.redaction.sensitive import SECRETS

RedactionRule = str | re.Pattern[str] | Callable[[str], str]

KEY_VARIABLE = "SPANSCORE_REDACTION_KEY"
WITHHELD = "[withheld:00]"
"""Stands for text that could not be checked."""

_PLACEHOLDER = re.compile(r"(\[(?:secret|email|phone|card|ssn|redacted|withheld):[0-9a-f]{2,12}\])")
_JSON_START = re.compile(r'\s*[\[{"]')
_IDENTIFIER = re.compile(r"(?i)(?:^|[._]|^end)(?:user|session|conversation|thread|chat)[_.-]?id$")
_FULL_TAG = 12
_LONG_SECRET = 20
_DISTINCT_LENGTH = 6  # any text may hold a shorter secret by chance
_LONG_NUMBER = 10**6  # below this, a number is a count and not an account or a card
_MAX_DEPTH = 100
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_SCHEMA_VALUES = ("default", "const", "enum", "example", "examples")


class Redactor:
    """Always masks secrets, card numbers and US social security numbers.

    Each rule adds "email", "phone", "card" (of any issuer), a regular expression or a function of the text.
    `identifiers` are attributes that hold a user's or a session's id, besides those whose names say so.
    """

    def __init__(self, rules: RedactionRule | Iterable[RedactionRule] = (), identifiers: Iterable[str] = ()) -> None:
        self._identifiers = frozenset(identifiers)
        self._place: Literal["text", "metadata", "identifier"] = "text"
        self.rules = given = listed_rules(rules)
        names = {rule for rule in given if isinstance(rule, str)}
        self._built_in = [*SECRETS, *ALWAYS, *(rule for name, rule in PERSONAL.items() if name in names)]
        self._built_in_hint = "|".join(dict.fromkeys(rule.hint for rule in self._built_in))
        self._patterns = [_user_rule(rule) for rule in given if not callable(rule) and rule not in list(PERSONAL)]
        self._functions = [rule for rule in given if callable(rule)]
        hints = [self._built_in_hint, *(rule.hint for rule in self._patterns)]
        self._any_hint = None if self._functions or "" in hints else "|".join(hints)
        self._key = os.fsencode(os.environ.get(KEY_VARIABLE, ""))
        self._originals: dict[str, str] | None = None

    def noting(self, originals: dict[str, str]) -> "Redactor":
        """A copy that writes down what each of its placeholders stands for."""
        twin = copy.copy(self)
        twin._originals = originals
        return twin

    @cached_property
    def secrets_only(self) -> "Redactor":
        """For the names of models, agents and tools, which the user's rules must leave readable."""
        return Redactor()

    def might_match(self, data: bytes) -> bool:
        """False only if nothing in this UTF-8 text, JSON or OTLP protobuf needs masking."""
        return self._any_hint is None or finds(self._any_hint, data)

    def text(self, text: str) -> str:
        """Masks a text. If it is JSON, it stays JSON, and values under secret names are masked too."""
        return self._string(text, 0)

    def value(self, data: Any) -> Any:
        """Masks JSON data, without changing the original."""
        return self._walk(data, 0, secret=False)

    def identifier(self, text: str) -> str:
        """Masks the id of a user or a session. Its tag is long, since two people who shared one would become one."""
        return self._within("identifier").text(text)

    def without_key(self) -> "Redactor":
        twin = copy.copy(self)
        twin._key = b""
        return twin

    def quotes_secret(self, text: str, arguments: str) -> bool:
        """Whether a text has a value that is masked in this JSON: as it is, as Python shows it, or as in a URL."""
        masked = self.secrets_only.text(arguments)
        return masked != arguments and any(
            spelling in text
            for secret in _replaced(json.loads(arguments), json.loads(masked))
            if len(secret) >= _DISTINCT_LENGTH
            for spelling in (secret, repr(secret)[1:-1], quote(secret, safe=""))
        )

    def _walk(self, data: Any, depth: int, *, secret: bool) -> Any:
        if data is None or isinstance(data, bool):
            return data
        if isinstance(data, str):
            return self._whole_secret(data) if secret else self._string(data, depth)
        if isinstance(data, bytes):
            return self._walk(data.decode("latin-1"), depth, secret=secret).encode("latin-1", "replace")
        if depth > _MAX_DEPTH:
            return WITHHELD
        if isinstance(data, dict):
            return self._record(data, depth + 1, secret=secret)
        if isinstance(data, list | tuple):
            named = secret_items(data)
            return [self._walk(item, depth + 1, secret=secret or at in named) for at, item in enumerate(data)]
        if secret:
            return self._whole_secret(str(data))
        if isinstance(data, int) and data >= _LONG_NUMBER and (masked := self._by_patterns(str(data))) != str(data):
            return masked
        return data

    def _record(self, record: dict[Any, Any], depth: int, *, secret: bool) -> dict[Any, Any]:
        # The schema of a secret parameter must stay readable. Only the values that it quotes are secret.
        is_schema = secret and _is_schema(record)
        masked = {}
        for key, item in record.items():
            inherits = secret and (not is_schema or key in _SCHEMA_VALUES)
            shown_key = self._by_patterns(key) if isinstance(key, str) else key
            is_secret = inherits or _holds_secret(record, key)
            rules = self._for_key(key, depth)
            masked[shown_key] = shown = rules._walk(item, depth, secret=is_secret)
            if shown is not item and not is_secret and rules._place != "identifier" and _is_a_reference(key, item):
                by_request = self._by_functions(rules._by_patterns(str(item), without=ALWAYS))
                masked[shown_key] = item if by_request == str(item) else by_request
        return masked

    def _for_key(self, key: object, depth: int) -> "Redactor":
        """An id among a tool's arguments is masked as in any text, so that metrics can compare it with the answer."""
        if isinstance(key, str) and (depth == 1 or self._place == "metadata"):
            if key in self._identifiers or _IDENTIFIER.search(key):
                return self._within("identifier")
            if key.endswith("metadata"):
                return self._within("metadata")
        return self

    def _within(self, place: Literal["metadata", "identifier"]) -> "Redactor":
        twin = copy.copy(self)
        twin._place = place
        return twin

    def _string(self, text: str, depth: int) -> str:
        if not self.might_match(_utf8(text)):
            return text
        if _JSON_START.match(text):
            try:
                data = json.loads(text)
            except (ValueError, RecursionError):
                pass
            else:
                masked = self._walk(data, depth + 1, secret=False)
                return text if masked == data else json.dumps(masked, ensure_ascii=False, separators=(",", ":"))
        return self._by_functions(self._by_patterns(text))

    def _by_patterns(self, text: str, without: tuple[Rule, ...] = ()) -> str:
        data = _utf8(text)
        if finds(self._built_in_hint, data):
            for rule in self._built_in:
                if finds(rule.hint, data) and rule not in without:
                    text = self._apply(rule, text)
        try:
            for rule in self._patterns:
                text = self._apply(rule, text)
        except TimeoutError:
            guard.warn_once(
                "pattern", "A redaction pattern backtracks too long on some texts; spanscore withholds them."
            )
            return WITHHELD
        return text

    def _by_functions(self, text: str) -> str:
        for function in self._functions:
            try:
                text = "".join([function(text)])  # refuses a result that is not text
            except Exception as error:
                guard.report("a redaction function", error)
                return WITHHELD
        return text

    def _apply(self, rule: Rule, text: str) -> str:
        # Rules never see placeholders, so masking twice changes nothing.
        pieces = _PLACEHOLDER.split(text)
        pieces[::2] = [rule.pattern.sub(partial(self._replace, rule), piece) for piece in pieces[::2]]
        return "".join(pieces)

    def _replace(self, rule: Rule, match: re.Match[str]) -> str:
        group = "value" if "value" in match.re.groupindex else 0
        value = rule.identify(match) if rule.identify else match[group]
        if not value or (rule.label == "secret" and is_stand_in(value)):
            return match[0]
        if self._place == "identifier" and rule.label == "phone":
            value = re.sub(r"\D", "", match[0])  # with its country code
        before, after = match.string[match.start() : match.start(group)], match.string[match.end(group) : match.end()]
        return before + self._noted(self._placeholder(rule.label, value), match[group]) + after

    def _whole_secret(self, value: str) -> str:
        if not value or _PLACEHOLDER.fullmatch(value) or is_stand_in(value):
            return value
        return self._noted(self._placeholder("secret", value), value)

    def _noted(self, placeholder: str, original: str) -> str:
        if self._originals is not None:
            self._originals.setdefault(placeholder, original)
        return placeholder

    def _placeholder(self, label: str, value: str) -> str:
        # Without a key anyone can hash guesses, so a guessable value gets a tag that many other values share.
        if self._key or label == "email" or self._place == "identifier":
            digits = _FULL_TAG
        elif label == "secret":
            digits = 8 if len(value) >= _LONG_SECRET else 2
        else:
            digits = 4
        return f"[{label}:{hmac.digest(self._key, _utf8(value), 'sha256').hex()[:digits]}]"


def unmasked(text: str, originals: dict[str, str]) -> str:
    """Undoes what `Redactor.noting(originals)` did."""
    return _PLACEHOLDER.sub(lambda found: originals.get(found[0], found[0]), text)


def listed_rules(rules: RedactionRule | Iterable[RedactionRule]) -> list[RedactionRule]:
    return list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]


def _replaced(data: Any, masked: Any) -> Iterator[str]:
    if isinstance(data, dict) and isinstance(masked, dict):
        data, masked = list(data.values()), list(masked.values())
    if isinstance(data, list) and isinstance(masked, list):
        for item, shown in zip(data, masked, strict=False):
            yield from _replaced(item, shown)
    elif data != masked:
        yield str(data)


def _holds_secret(record: dict[Any, Any], key: object) -> bool:
    """Form fields and variables come as {"name": "password", "value": ...}."""
    name = record.get("name", record.get("key")) if key == "value" else key
    return isinstance(name, str) and names_secret(name, record[key])


def _is_a_reference(key: object, item: object) -> bool:
    """An order's number, which may look like a card's by chance."""
    is_number = isinstance(item, int) or (isinstance(item, str) and item.replace("-", "").isdigit())
    return is_number and isinstance(key, str) and names_a_reference(key)


def _is_schema(record: dict[Any, Any]) -> bool:
    kinds = record.get("type")
    is_typed = (kinds[0] if isinstance(kinds, list) and kinds else kinds) in _SCHEMA_TYPES
    return "value" not in record and (is_typed or not record.keys().isdisjoint(("anyOf", "oneOf", "allOf", "$ref")))


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _user_rule(rule: object) -> Rule:
    from spanscore.redaction.user_patterns import UserPattern  # here, since it loads a second engine

    pattern = UserPattern(rule)
    return Rule("redacted", pattern, pattern.hint)
