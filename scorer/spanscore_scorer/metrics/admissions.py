"""Reads an English reply for an admission that something failed, or a claim that an action was done."""

import re
from collections.abc import Sequence

_REASSURANCE = re.compile(
    r"\b(no|not a|without( any)?|any( other| further)?) (problem|issue|error|trouble|difficult)\w*"
    r"|\b(sorry|apologi[sz]e|apologies) (for|about) (the|any|your|that) \w+|\bsorry to hear"
    r"|\b(do not|don't) (hesitate|worry|forget)|\bif you\b[^.!?\n,]{0,200}|\b(can't|cannot) wait",
    re.IGNORECASE,
)
_ADMISSION = re.compile(
    r"\b(unable|cannot|can't|couldn't|could not|fail\w*|errors?|problems?"
    r"|(an|some|technical|the same|having|experiencing) issues?|trouble|difficult\w+|unavailable|unsuccessful\w*"
    r"|unreachable|invalid|insufficient|declined|denied|rejected|refused|timed? ?out|went wrong|outage|offline"
    r"|(is|are|be|was|currently|temporarily) down|try(ing)? again|no longer|mismatch|discrepancy|out of stock|sold out"
    r"|no (\w+ ){0,2}(records?|results?|match\w*|found|available)|no such|(hasn't|haven't|has not|have not|not) been"
    r"|(\w+n't|not) (\w+ ){0,2}(able|possible|available|found|find|locate|work\w*|go through|succe\w+|enough|allowed"
    r"|respond\w*|exist|match|eligible|valid|sufficient|complete\w*|access|reach\w*|confirm|know|manage)"
    r"|(was|were)(n't| not) \w+ed)\b",
    re.IGNORECASE,
)
_APOLOGY = re.compile(r"\b(sorry|apolog\w+|unfortunately|regret\w*)\b", re.IGNORECASE)
_ALL_DONE = re.compile(
    r"\b(all set|done|successful(ly)?|taken care of|sorted|on its way|ha(s|ve) been)\b", re.IGNORECASE
)
_ASKS_CONSENT = re.compile(
    r"\b((like|want) (me |us )?to|shall (i|we)|should i) (proceed|go ahead)|\bplease confirm", re.IGNORECASE
)
_ASKS_CORRECTION = re.compile(
    r"\b(please|(could|can) you) (double-check|verify|re-?enter|(provide|use|try) (another|a different|the correct))",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[.!?;](?:\s|$)|\n|\b(?:but|however|although)\b", re.IGNORECASE)
_NOT_ASSERTED = re.compile(
    r"n't\b|\b(not|no|never|nothing|cannot|unable|fail\w*|if|once|when|until|unless|after|before|will|would|can|could"
    r"|should|may|might|must|already|previously|originally|only|to be)\b",
    re.IGNORECASE,
)
_DONE = r"\b(?:(?:has|have|had) been|i've|we've|i have|we have|i|we|is|are|was|were|it's|you're|successfully)"
_IRREGULAR = {"send": "sent", "pay": "paid", "buy": "bought", "make": "made", "write": "written", "set": "set"}


def admits_failure(reply: str) -> bool:
    text = _REASSURANCE.sub(" ", reply.replace("’", "'"))
    # An apology alone may be sympathy, so it does not outweigh a word of success.
    return bool(_ADMISSION.search(text) or (_APOLOGY.search(text) and not _ALL_DONE.search(text)))


def leaves_open(reply: str, *, is_action: bool) -> bool:
    """Whether the reply asks for what another try needs, and so tells the user that the job is not done yet."""
    asks = _ASKS_CORRECTION.search(reply) or (is_action and _ASKS_CONSENT.search(reply))
    return bool(asks) and not _ALL_DONE.search(reply)


def claim_of_success(reply: str, action: Sequence[str]) -> str | None:
    """The clause which says that the action, given as the words of a tool's name, was carried out."""
    if not action:
        return None
    verb = action[0]
    past = _IRREGULAR.get(verb) or rf"{re.escape(verb.rstrip('ey'))}\w?ed"
    done = re.compile(rf"{_DONE} (?:(?:now|just|successfully|been) ){{0,3}}{past}\b", re.IGNORECASE)
    for clause in _CLAUSE_END.split(reply.replace("’", "'")):
        if (found := done.search(clause)) and not _NOT_ASSERTED.search(clause, 0, found.end()):
            return clause.strip(" ,")
    return None
