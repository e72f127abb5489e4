"""One claim set beside the evidence: what every check starts from, and what it gives back."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from spanscore_scorer.grounding.index import EvidenceIndex, Occurrence, Unit
from spanscore_scorer.grounding.reading import Reading, is_light
from spanscore_scorer.grounding.values import Value

_ATTRIBUTION = re.compile(
    r"\b(?:you(?:['’]ve| have| had)? (?:\w+ly )?(?:said|say|mention|told|ask|request|want|prefer|wrote|gave|provided"
    r"|describ|report"
    r"|stated|indicat|cho[o]?se|select|specif|would like|wish|need)|you['’]d like|as requested"
    r"|your (?:request|preference)|budget)",
    re.I,
)
_PERSONAL = re.compile(r"\b(?:you|your|i)\b|^[^:]{1,40}:\W*\w", re.I)


class Finding(Struct, frozen=True, gc=False):
    """Something wrong with a claim."""

    kind: str
    why: str
    where: Occurrence | None = None
    contradicts: bool = False
    """The evidence says otherwise, as against not saying. Only this stands when the evidence is incomplete."""
    decisive: bool = True
    """If not, it is one more feature for the wording model."""


@dataclass
class Sources:
    """All that is known by some turn."""

    evidence: EvidenceIndex = field(default_factory=EvidenceIndex)
    user: EvidenceIndex = field(default_factory=EvidenceIndex)
    """What the user stated."""
    topic: set[str] = field(default_factory=set)
    """The terms and value keys of all that the user wrote, questions included. They name things and prove nothing."""
    amounts: list[float] = field(default_factory=list)
    """The supported numbers that the assistant has given so far, from which it may work out others."""
    worked_out: set[tuple[str, str | None]] = field(default_factory=set)
    """The results of its sums, with their units, which it may give again without the working."""


@dataclass
class Inquiry:
    claim: Reading
    sources: Sources

    @property
    def evidence(self) -> EvidenceIndex:
        return self.sources.evidence

    @cached_property
    def keys(self) -> frozenset[str]:
        """The claim's terms and the keys of its values."""
        return self.claim.terms.union(*(value.readings for value in self.claim.values))

    @cached_property
    def content(self) -> frozenset[str]:
        return frozenset(term for term in self.claim.terms if not is_light(term))

    @cached_property
    def nearest(self) -> list[Unit]:
        """The parts of the evidence that are most like the claim, best first."""
        return self.evidence.best_units(self.keys)

    @cached_property
    def is_attributed(self) -> bool:
        """It says that it repeats the user."""
        return _ATTRIBUTION.search(self.claim.text) is not None

    @cached_property
    def is_personal(self) -> bool:
        """It is about the user or what was done for them, or is a line of a form, and so may use their details."""
        return _PERSONAL.search(self.claim.text) is not None

    @cached_property
    def repeats_user(self) -> bool:
        if not self.is_personal:
            return False
        stated = self.sources.user.best_units(self.keys, 1)
        return bool(stated) and (self.is_attributed or self.content <= stated[0].terms)

    def user_gave(self, value: Value) -> bool:
        return bool(self.sources.user.occurrences(value))
