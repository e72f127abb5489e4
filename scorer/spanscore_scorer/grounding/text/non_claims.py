"""The phrases by which an answer greets, offers, refuses or talks of itself rather than states a fact."""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)


_I_AM = r"(?:i|we)(?: ?['’]m| am| ?['’]re| are)"
_NOT = r"(?: not| ?n['’]t)"
_SOURCES = r"(?:passages?|context|documents?|sources?|articles?|text|(?:provided|given|available) (?:data|information))"

_INTERJECTION = _any_of(
    r"(?:hi|hello|hey|dear|thanks|thank you)(?: there| again| so much)?(?:,? (?-i:[A-Z])\w+(?=[,!.]))?",
    r"good (?:morning|afternoon|evening|news|question)|great(?: news| question)?",
    r"sure(?: thing)?|of course|certainly|absolutely|okay|ok|alright|all right|oh|ah|well|perfect",
    r"got it|all set|understood|no problem|no worries",
    rf"sorry|apologies|{_I_AM} (?:\w+ )?(?:sorry|afraid)|i apologi[sz]e|unfortunately",
    r"however|therefore|additionally|also|alternatively|otherwise|meanwhile",
    r"in that case|for now|first|next|now|(?:please )?note",
)
_LEAD_IN = _any_of(
    rf"[\W_]*?(?:{_INTERJECTION.pattern})\s?(?:[,!:.—–]+\s*|$)(?:but )?",
    rf"(?:please (?:note|be aware)|{_I_AM} (?:afraid|sorry)|i (?:can )?(?:see|confirm)) that\s+",
    rf"(?:{_I_AM} )?(?:happy|glad|pleased|sorry) to (?:say|confirm|report|(?:tell|inform) you|let you know)(?: that)? ",
    r"(?:(?:please )?(?:rest|be) assured|(?:i|we)(?:['’]d| would) like to (?:let you know|inform you))(?: that|,)? ",
    rf"{_I_AM} (?:happy|glad|pleased)(?: that)? (?=your\b)",
    r"it (?:seems|appears|looks)(?: that| like)?\s+(?=(?:i|we|there|the|your?)\b)",
    r"(?:but|and|so|because|since|as(?= (?:it|the|you|your|they|this)\b))\s+",
)
OPENER = re.compile(f"(?:{_LEAD_IN.pattern})*", re.I)
"""What may open a sentence without changing what it asserts."""

ANNOUNCEMENT = _any_of(r"(?:based on [^,]*, )?(?:here(?: ?['’]s| is| are)|below (?:is|are))\b[^:]*(?::|$)[\s*]*")

COURTESY = _any_of(
    r"(?:all )?(?:done|set)\W*$|i see\W*$",
    r"(?:thanks?|you(?: ?['’]re| are) (?:\w+ )?welcome|welcome|my pleasure|nice to|take your time)\b",
    r"(?:good ?bye|bye|take care|cheers|safe travels|good luck|wishing you|(?:best|kind|warm) (?:regards|wishes))\b",
    r"(?:have|enjoy) (?:a|an|your|the rest)\b|(?:i |we )?hope\b",
    rf"(?:{_I_AM} (?:\w+ )?)?(?:sorry|glad|happy to|here (?:to|for|if)|pleased)\b",
    r"(?:i |we |my |our )?(?:\w+ly )?apolog",
    r"(?:i|we) (?:\w+ly |do )?(?:understand|appreciate|wish|empathi[sz]e|sympathi[sz]e|regret)\b",
    r"(?:that|it)(?: ?['’]s| is| sounds| must be) (?:\w+ )?(?:frustrating|great|fine|a (?:good|great) question)\W*$",
    rf"{_I_AM} (?:an?|your) (?:\w+ ){{0,2}}assistant\b",
)

_OFFER = _any_of(
    r"please|kindly|specify|tell me|let me|let us|let['’]s|feel free|just (?:let|tell|say|ask)",
    r"do(?: not|n['’]t) hesitate|(?:one|just a) moment",
    r"(?:i|we)(?: can| could| may|['’]d| would)"
    r"(?! (?:also |now )?(?:see|confirm|tell you|assure you|say)\b(?! (?:if|whether|wh\w+|how|more|it|this)\b))",
    r"(?:i|we) (?:\w+ly )?(?:recommend|suggest|encourage|advise)",
    r"(?:i|we)(?:['’]ll| will)? (?:\w+ )?need",
    r"(?:i|we)(?:['’]ll| will) (?:now |then |first )?(?:check|look|help|assist|proceed|go ahead|be (?:happy|glad|here)"
    r"|do my|find|search|try|get back|see|calculate|retrieve|verify|take care|transfer|connect)",
    r"i(?:['’]ve| have)? (?:just |now |successfully )?(?:checked|retrieved|looked (?:up|into|at)|reviewed|pulled up)"
    r" (?:your|the|that|it)[\w ]{0,30}\W*$",
    r"(?:this|that|they) (?:will|would|may|can|should) (?:be able to )?(?:help|assist|allow) (?:me|us|you)",
    r"you (?:can|may|might) (?:also |always )?(?:want to |need to |consider )?"
    r"(?:contact(?:ing)?|reach out|ask|let me|get in touch)",
)
OFFER_OR_REQUEST = _any_of(rf"(?:[\w* ]{{1,40}}:[* ]*)?(?:{_OFFER.pattern})\b")

REFUSAL = _any_of(
    rf"(?:i|we) (?:\w+ly |still )?(?:cannot|ca ?n['’]t|could{_NOT})(?! believe| wait)",
    rf"(?:i|we) (?:\w+ly |still )?(?:won['’]t be able|do{_NOT} (?:know|see))",
    rf"(?:i|we) (?:\w+ly |still )?(?:do{_NOT} have (?:\w+ ){{0,2}}|have no )"
    r"(?:access|information|details|ability|authority|permission|way|answer)",
    rf"(?:{_I_AM}|i was|we were)(?: \w+ly)?(?: unable|{_NOT} (?:able|sure|certain|allowed|permitted|authori[sz]ed))",
    r"unable to",
)

POLICY = _any_of(
    r"we (?:cannot|can['’]t|can|are unable to) (?!help|assist|answer|find|confirm|check|look|provide|share)"
)
"""Worded as an offer or a refusal, but a fact about the business: "We can't ship to Iceland"."""

SOURCES_ARE_SILENT = _any_of(
    rf"\b(?:unable|not possible|impossible|cannot|can['’]t) (?:to |be )?(?:answer|determine|provide|say).*\b{_SOURCES}",
    rf"\b{_SOURCES}\b.*\b(?:unable|not possible|cannot) to (?:answer|determine|provide)",
    rf"\b{_SOURCES}(?: \w+){{0,3}} do(?:es)?{_NOT} (?:\w+ly )?"
    r"(?:contain|provide|mention|say|specify|include|give|state|address|offer)",
    r"\b(?:no|not enough|insufficient) (?:\w+ )?(?:information|mention|details)\b",
    rf"(?:{_NOT}|\bnot) (?:\w+ly )?(?:mentioned|specified|stated)\b",
    rf"(?:{_NOT}|\bnot) (?:\w+ly )?(?:provide|have|include) (?:\w+ )?(?:information|details)\b",
    rf"\binformation\b.*{_NOT} (?:available|provided)",
    rf"\bnot (?:provided|given|found|available) in the (?:\w+ )?{_SOURCES}",
)

ABOUT_THE_ANSWER = _any_of(
    r"\b(?:th(?:e|is)|my) (?:answer|summary|response)(?: \w+){0,4} (?:is|was) (?:\w+ly )?based\b",
    r"\b(?:additional|more|further) (?:information|context|details|research) (?:\w+ )?(?:be|is|are)"
    r" (?:needed|required|necessary)",
)
