"""Has a model write goldens for each source, and then check them against it in a call of its own.

A source is a passage of up to 2,400 characters, from a document or from the latest 20,000 traces; the application's own
answers are never one. A draft is dropped unless the judge's quote is really there and the answer has no figure from
elsewhere, and if it is unclear without the passage or repeats another golden. One from a document has the quoted words
as its `context`. Another run takes passages not yet used, and what was written before a spend cap is kept.

    generate_goldens(sources_in_documents(folder), 50, judge=...).goldens
"""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore_scorer.calling.blocking import run_blocking
from spanscore_scorer.generating.duplicates import Seen
from spanscore_scorer.generating.sources import Source
from spanscore_scorer.goldens import AnyGolden, ConversationalGolden, Golden
from spanscore_scorer.judging.client import Consultation, Judge, JudgeClient
from spanscore_scorer.judging.faults import DryRun, JudgeFailed, JudgeStopped
from spanscore_scorer.judging.prompts import Block, compose, object_schema, text_of
from spanscore_scorer.judging.questions import Finding, Question, decide
from spanscore_scorer.judging.quotes import Quotable, figures, quoted_pieces
from spanscore_scorer.judging.spend import Spend

MOST_GOLDENS = 10_000
MOST_PER_SOURCE = 6

_VERDICTS = ("sound", "unsupported", "off_the_point", "unclear")
_DROPPED = {
    "unsupported": "not supported by the source",
    "off_the_point": "not answering the question",
    "unclear": "unclear without the source",
}
_TRIES_PER_GOLDEN = 3
"""So that material, or a model, that yields nothing does not cost a call for every passage."""
_WORDS = 40


@dataclass
class Generated:
    goldens: list[AnyGolden] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """How many drafts were left out, by cause."""
    sources_read: int = 0
    errors: list[str] = field(default_factory=list)
    """One for each source about which the model gave no usable reply."""
    stopped: JudgeStopped | None = None
    """Why the judge could be asked no more, such as the spend cap. The goldens made until then are kept."""
    spend: Spend = field(default_factory=Spend)


class _Draft(Struct):
    request: str
    answer: str
    user: str = ""


class _Drafts(Struct):
    goldens: list[_Draft]


class _Job(NamedTuple):
    client: JudgeClient
    conversations: bool
    per_source: int


def generate_goldens(
    sources: Sequence[Source],
    count: int,
    *,
    judge: Judge | str,
    conversations: bool = False,
    besides: Iterable[AnyGolden] = (),
    on_progress: Callable[[int], None] = lambda goldens: None,
) -> Generated:
    """Up to `count` goldens. None repeats one of `besides`, or comes from a source that one of its kind came from."""
    if not 1 <= count <= MOST_GOLDENS:
        raise SpanscoreError(f"the number of goldens to write must be from 1 to {MOST_GOLDENS:,}, got {count}")
    known = [golden for golden in besides if isinstance(golden, ConversationalGolden) == conversations]
    used = {str(golden.metadata.get("source_passage")) for golden in known}
    unused = [source for source in sources if source.id not in used]
    if not unused:
        raise SpanscoreError("every passage has goldens in the dataset already; add material, or name a new dataset")
    # Where sources are few, some to spare, since a source is asked only once.
    per_source = 1 if len(unused) >= 1.25 * count else min(MOST_PER_SOURCE, math.ceil(1.25 * count / len(unused)))

    async def work() -> Generated:
        async with (Judge(judge) if isinstance(judge, str) else judge).connect() as client:
            return await _generate(_Job(client, conversations, per_source), unused, count, Seen(known), on_progress)

    return run_blocking(work())


async def _generate(
    job: _Job, sources: Sequence[Source], count: int, seen: Seen, on_progress: Callable[[int], None]
) -> Generated:
    made = Generated(spend=job.client.spend)
    pending = iter(sources[: _TRIES_PER_GOLDEN * count + 5])
    is_dry = job.client.judge.dry_run
    while (missing := count - len(made.goldens)) and not made.stopped:
        wanted = math.ceil(missing / job.per_source)
        if not (wave := list(islice(pending, wanted if is_dry else min(wanted, 4 * job.client.judge.concurrency)))):
            break
        # Taken in the sources' order, not as the replies come, so that a rerun from the cache gives the same goldens.
        for goldens in await asyncio.gather(*(_from_source(job, source, made) for source in wave)):
            for golden in goldens:
                if not seen.admit(golden):
                    made.dropped["duplicate"] += 1
                elif len(made.goldens) < count:
                    made.goldens.append(golden)
                    on_progress(1)
        if is_dry:
            break
    return made


async def _from_source(job: _Job, source: Source, made: Generated) -> list[AnyGolden]:
    judge = job.client.consult()
    try:
        drafts = await _write(job, judge, source)
        findings = await _check(judge, source, drafts)
    except DryRun:
        return []
    except JudgeStopped as stop:
        made.stopped = made.stopped or stop
        return []
    except JudgeFailed as failure:
        made.errors.append(str(failure))
        return []
    made.sources_read += 1
    made.dropped.update(_DROPPED[finding.verdict] for finding in findings if finding.verdict != "sound")
    pairs = zip(drafts, findings, strict=True)
    return [_golden(job, source, draft, finding.quote) for draft, finding in pairs if finding.verdict == "sound"]


async def _write(job: _Job, judge: Consultation, source: Source) -> list[_Draft]:
    keys = ("user", "request", "answer") if job.conversations else ("request", "answer")
    item = object_schema({key: {"type": "string"} for key in keys})
    schema = object_schema({"goldens": {"type": "array", "items": item}})
    task = text_of("write_conversations" if job.conversations else "write_questions").format(count=job.per_source)
    blocks = [*_shown(source), *([Block("real_question", source.asked)] if source.asked else [])]
    prompt = compose(task, blocks, schema, reply_tokens=3 * _WORDS * job.per_source)
    try:
        return await judge.ask(prompt, partial(_read, job.per_source))
    except DryRun:  # so that the check is counted too
        return [_Draft("word " * _WORDS, "word " * _WORDS)] * job.per_source


def _read(most: int, reply: dict[str, Any]) -> list[_Draft]:
    drafts = msgspec.convert(reply, _Drafts).goldens
    return [draft for draft in drafts if draft.request.strip() and draft.answer.strip()][:most]


async def _check(judge: Consultation, source: Source, drafts: list[_Draft]) -> list[Finding]:
    title, passage = _shown(source)
    body = [Block("golden", f"Request: {draft.request}\nExpected: {draft.answer}") for draft in drafts]
    verify = partial(Quotable([passage]).verify, claimed="sound", otherwise="unsupported")
    question = Question("check_goldens", _VERDICTS, body, sources=[title, passage], extra="quote", verify=verify)
    findings = []
    for draft, finding in zip(drafts, await decide(judge, question), strict=True):
        # A model that checks its own work lets its own slips through.
        is_invented = not figures(draft.answer) <= figures(f"{source.title}\n{source.text}\n{draft.request}")
        findings.append(msgspec.structs.replace(finding, verdict="unsupported") if is_invented else finding)
    return findings


def _shown(source: Source) -> tuple[Block, Block]:
    return Block("title", source.title), Block("source", source.text)


def _golden(job: _Job, source: Source, draft: _Draft, quote: str) -> AnyGolden:
    marks = {"model_written": True, "written_by": job.client.judge.model, "source_passage": source.id}
    fields: dict[str, Any] = {"metadata": marks | source.metadata}
    if source.is_document:  # the quoted words are found whichever way the application cuts its documents
        fields["context"] = [
            piece for piece in quoted_pieces(quote) if len(piece.split()) > 2 or len(piece) > 12
        ] or None
    request, answer = draft.request.strip(), draft.answer.strip()
    if job.conversations:
        user = draft.user.strip() or None
        return ConversationalGolden(scenario=request, expected_outcome=answer, user_description=user, **fields)
    return Golden(input=request, expected_output=answer, **fields)
