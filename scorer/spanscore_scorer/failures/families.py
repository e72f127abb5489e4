"""The ids that follow from a failure's facts alone."""

from functools import lru_cache

from spanscore_collector.case import digest
from spanscore_scorer.failures.symptoms import Symptom

ID_LENGTH = 8


def family_of(symptom: Symptom, *, conversation: bool) -> str:
    """Also the id of the cause, if the family has only one."""
    is_compared = bool(symptom.subject) or symptom.kind == "thumbs_down"
    return _id(symptom.kind, symptom.stage, symptom.agent, symptom.tool, symptom.detail, is_compared, conversation)


def assorted_id(family: str) -> str:
    """That of the failures of a family which are like too few others to make a cause."""
    return _id(family, "assorted")


@lru_cache(maxsize=4096)
def _id(*facts: object) -> str:
    return digest(ascii(facts).encode())[:ID_LENGTH]
