"""Retrieved documents as the judge sees them.

The contextual metrics do not show the judge the answer, and a retrieval that found nothing scores 0.
"""

from collections.abc import Sequence

from spanscore_collector.case import Case, Chunk
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.questions import Finding, Question, decide
from spanscore_scorer.judging.transcript import numbered_turns, transcript
from spanscore_scorer.result import Result, not_applicable


def rankings(case: Case) -> list[list[Block]]:
    """The documents of each retrieval, best first. One that found nothing has a blank document, to carry the blame."""
    return [
        [
            Block("document", chunk.text or "", "", number, found.span_id, "retrieval")
            for chunk in found.chunks or [Chunk("")]
        ]
        for number, turn in numbered_turns(case)
        for found in turn.retrievals or ()
    ]


def unscorable(case: Case) -> Result | None:
    if case.retrievals is None:
        return not_applicable("no retrieval was recorded", evidence_missing=True)
    if not case.retrievals:
        return not_applicable("nothing was retrieved")
    unrecorded = any(found.chunks is None and not found.error for found in case.retrievals)
    if unrecorded or any(chunk.text is None for chunk in case.chunks):
        return not_applicable("the text of retrieved documents was not recorded", evidence_missing=True)
    return None


def documents_gap(case: Case) -> str | None:
    return "retrieved text was cut when it was recorded" if any(found.cut for found in case.retrievals or ()) else None


def requests(case: Case) -> list[Block]:
    """What the documents were retrieved for: the conversation up to each search or, failing that, the queries."""
    said = transcript(case, actions=False)
    last = max((index for index, block in enumerate(said) if block.tag == "user"), default=-1)
    return said[: last + 1] or [
        Block("user", found.query, "", number)
        for number, turn in numbered_turns(case)
        for found in turn.retrievals or ()
        if found.query
    ]


async def judge_documents(
    judge: Consultation, prompt: str, labels: tuple[str, str], documents: Sequence[Block], background: Sequence[Block]
) -> list[Finding]:
    """`labels` are the good verdict and the bad. A blank document gets the bad one without the judge being asked."""
    written = [document for document in documents if document.text.strip()]
    findings = iter(await decide(judge, Question(prompt, labels, written, background=background)))
    return [
        next(findings) if document.text.strip() else Finding(document, labels[1], "no text was retrieved")
        for document in documents
    ]
