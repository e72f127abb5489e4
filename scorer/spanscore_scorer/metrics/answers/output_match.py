"""The application's reply against an expected text, a pattern or expected JSON.

In a conversation a pattern must match the last reply or, with `forbid`, none. Masking may have hidden a match, so when
none is found in a partly masked reply, evidence is missing, unless the pattern is made of plain words and only the
built-in rules masked the reply. JSON may be bare or fenced.
"""

import re
import unicodedata
from typing import Any, ClassVar

from msgspec import DecodeError, json
from pydantic import field_serializer, field_validator

from spanscore_collector.case import Case
from spanscore_scorer.matching.json_schemas import MaskedValue, violations
from spanscore_scorer.matching.json_values import brief, differences
from spanscore_scorer.matching.masks import masked_kinds
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.metrics.turns import each_turn, whole_and_turns
from spanscore_scorer.result import Result, errored, not_applicable, scored
from spanscore_scorer.wording import listed

_NO_EXPECTATION = not_applicable("The case has no expected output.")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_ONLY_WORDS = re.compile(r"(?:\\[bs]|[^\W\d_]|[ '’,:|()?+^$])*")


class ExactMatch(LocalMetric):
    """The reply is the golden's `expected_output`, apart from space at its ends and Unicode normalisation."""

    name: str = "exact_match"
    ignore_case: bool = False

    def measure(self, case: Case) -> Result:
        return whole_and_turns(case, self._check)

    def _check(self, case: Case) -> Result:
        if case.expected.output is None:
            return _NO_EXPECTATION
        if case.output is None or "output" in case.cut:
            return _unread(case)
        if self._plain(case.output) == self._plain(case.expected.output):
            return _verdict(case, True, "The reply is the expected output.")
        return _verdict(case, False, f"The reply is {brief(case.output)}, expected {brief(case.expected.output)}.")

    def _plain(self, text: str) -> str:
        return unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text).strip()


class RegexMatch(LocalMetric):
    """The pattern is found in the reply: in a conversation, in the last one."""

    version: ClassVar[int] = 2

    name: str = "regex_match"
    pattern: re.Pattern[str]
    forbid: bool = False
    """Passes only if the pattern is found in no reply."""

    @field_serializer("pattern")
    def _with_flags(self, pattern: re.Pattern[str]) -> str:
        """The settings identify a score, so they must tell a compiled pattern's flags."""
        return pattern.pattern if pattern == re.compile(pattern.pattern) else repr(pattern)

    def measure(self, case: Case) -> Result:
        if self.forbid:
            return each_turn(case, self._check)
        return self._check(case)

    def _check(self, case: Case) -> Result:
        found = None if case.output is None else self.pattern.search(case.output)
        if found:
            return _verdict(case, not self.forbid, f"The reply contains {brief(found.group())}.")
        if case.output is None or "output" in case.cut:
            return _unread(case)
        if self._may_be_masked(case.output):
            return not_applicable("Part of the reply was masked, and a match may lie in it.", evidence_missing=True)
        return _verdict(case, self.forbid, f"Nothing in the reply matches {brief(self.pattern.pattern)}.")

    def _may_be_masked(self, reply: str) -> bool:
        """Plain words are no key, address or number. The application's own rules may mask anything."""
        kinds = masked_kinds(reply)
        return bool(kinds & {"redacted", "withheld"} or (kinds and not _ONLY_WORDS.fullmatch(self.pattern.pattern)))


class JsonMatch(LocalMetric):
    """The reply is JSON, bare or in a code fence, that means the same as `expected_output` and fits `json_schema`."""

    version: ClassVar[int] = 2

    name: str = "json_match"
    extra_keys: bool = False
    """Objects in the reply may hold keys that the expected output lacks."""
    json_schema: dict[str, Any] | None = None

    @field_validator("json_schema")
    @classmethod
    def _usable(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is not None:
            violations(schema, None)
        return schema

    def measure(self, case: Case) -> Result:
        if case.expected.output is None:
            return each_turn(case, self._check)
        return whole_and_turns(case, self._check)

    def _check(self, case: Case) -> Result:
        if case.expected.output is None and self.json_schema is None:
            return _NO_EXPECTATION
        if case.output is None or "output" in case.cut:
            return _unread(case)
        try:
            reply = _decode(case.output)
        except ValueError as error:
            return _verdict(case, False, f"The reply is not JSON: {error}.")
        try:
            faults = [] if self.json_schema is None else violations(self.json_schema, reply)
        except MaskedValue as error:
            return not_applicable(f"In the reply, {error}.", evidence_missing=True)
        if case.expected.output is not None:
            try:
                faults += differences(_decode(case.expected.output), reply, extra_keys=self.extra_keys)
            except ValueError as error:
                return errored(f"The golden's expected output is not JSON: {error}.")
        return _verdict(case, not faults, f"In the reply, {listed(faults, '; ')}." if faults else "The JSON matches.")


def _decode(text: str) -> Any:
    fenced = _FENCED.fullmatch(text.strip())
    try:
        return json.decode(fenced[1] if fenced else text)
    except (DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def _unread(case: Case) -> Result:
    if case.output is None and case.error:
        return _verdict(case, False, f"The application failed and gave no reply: {brief(case.error)}.")
    return not_applicable(f"The reply was {'not recorded' if case.output is None else 'cut'}.", evidence_missing=True)


def _verdict(case: Case, passed: bool, reason: str) -> Result:
    return scored(
        passed,
        passed=passed,
        reason=reason,
        span_ids=[case.answer_span_id],
        stage="generation",
        turn=len(case.turns) or None,
    )
