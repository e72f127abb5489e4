"""Gets one verdict for each numbered block: in one call if the question fits the model, and in parts if not.

A prompt is split when it exceeds `max_prompt_chars` or asks for over 120 verdicts, when the endpoint refuses its
length, or when the endpoint has dropped part of it. That shows in a reported token count of 2,000 or more: it is below
the number of words, or it is within three of a power of two, where Ollama cuts, and does not grow when the prompt is
sent again with a sentence added.

Support in any part of the evidence counts, and so does a violation of any part of a policy or role. Claims and
documents are judged in batches. For a transcript, the judge takes notes on each part and reads those in its place.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, count
from typing import Any, Literal

import msgspec
from msgspec import Struct

from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.faults import BadReply, DryRun, JudgeFailed, TooLong
from spanscore_scorer.judging.prompts import Block, Prompt, compose, object_schema, text_of

MOST_VERDICTS_PER_CALL = 120
MOST_VERDICTS = 3000
MOST_CHARS = 10_000_000
_SHORTEST_JUDGED_TO_CUT = 1500  # the longest sentence, so a claim is never judged in halves
_SHORTEST_TO_CONDENSE = 1500
_STEPS = ("retrieval", "tool_call", "reply", "crash")


class Finding(Struct, frozen=True):
    """The judge's verdict on one block."""

    block: Block
    verdict: str
    why: str
    quote: str = ""
    step: Block | None = None
    """Where the judge says that things went wrong."""


@dataclass(frozen=True)
class Question:
    prompt: str
    labels: tuple[str, ...]
    """The possible verdicts. When the parts of a split question disagree, the earliest of these stands."""
    body: Sequence[Block]
    judged: Callable[[Block], bool] = lambda block: True
    """Which blocks of the body get a verdict. The others are context for the blocks after them."""
    sources: Sequence[Block] = ()
    """What the body is checked against, word for word. If it is too long, each part is asked about in turn."""
    background: Sequence[Block] = ()
    """What the judge has to know. If it is too long, the judge takes notes on each part and reads those."""
    in_order: bool = False
    """The body is a transcript, so that one part of it is background to the next."""
    extra: Literal["quote", "step", None] = None
    """What else a verdict holds: the words of a source that it rests on, or a step of the background."""
    verify: Callable[[Finding], Finding] = lambda finding: finding
    """Overrules a verdict that code can tell is wrong."""


class _Verdict(Struct):
    verdict: str
    why: str | None = None
    quote: str | None = None
    step: int | None = None


class _Notes(Struct):
    notes: str


async def decide(judge: Consultation, question: Question) -> list[Finding]:
    """One finding for each judged block, in order."""
    ids = count(1)
    body = [block._replace(id=next(ids)) if question.judged(block) else block for block in question.body]
    background = question.background
    if question.extra == "step":
        background = [
            block._replace(step=step) if block.tag in _STEPS else block for step, block in enumerate(background, 1)
        ]
    judged = [block for block in body if block.id]
    if len(judged) > MOST_VERDICTS or size([*body, *question.sources, *background]) > MOST_CHARS:
        raise JudgeFailed(
            f"the case is past a judge's limits of {MOST_CHARS:,} characters and {MOST_VERDICTS:,} verdicts"
        )
    inquiry = _Inquiry(judge, judged, {block.step: block for block in background if block.step})
    await inquiry.pursue(replace(question, body=body, background=background))
    if inquiry.dry_run:
        raise DryRun
    return [inquiry.findings[number] for number in range(1, len(judged) + 1)]


class _Inquiry:
    """Parts are asked one after another, so a model that refuses every size costs a few calls, not a whole tree."""

    def __init__(self, judge: Consultation, judged: list[Block], steps: dict[int, Block]) -> None:
        self._judge = judge
        self._judged = judged
        self._steps = steps
        self.findings: dict[int, Finding] = {}
        self.dry_run = False

    async def pursue(self, question: Question) -> None:
        ids = [block.id for block in question.body if block.id]
        if not ids:
            return
        largest = "body" if len(ids) > MOST_VERDICTS_PER_CALL else _largest_part(question)
        if len(ids) <= MOST_VERDICTS_PER_CALL and await self._ask(question, ids, can_split=largest is not None):
            return
        for part in await self._split(question, largest):
            await self.pursue(part)

    async def _ask(self, question: Question, ids: list[int], *, can_split: bool) -> bool:
        """False if the question has to be split."""
        try:
            verdicts = await self._judge.ask(
                _prompt(question, ids), partial(_read, ids, question.labels), can_split=can_split
            )
        except TooLong:
            if can_split:
                return False
            raise
        except DryRun:
            self.dry_run = True
            return True
        for number, said in verdicts.items():
            step = self._steps.get(said.step or 0)
            new = question.verify(
                Finding(self._judged[number - 1], said.verdict, said.why or "", said.quote or "", step)
            )
            old = self.findings.get(number, new)
            self.findings[number] = min(old, new, key=lambda finding: question.labels.index(finding.verdict))
        return True

    async def _split(self, question: Question, part: str | None) -> list[Question]:
        if part == "sources":
            return [replace(question, sources=half) for half in self._halves(question.sources)]
        if part == "background":
            notes = await self._condense(question.background, _focus(question))
            if size(notes) > 0.8 * size(question.background):
                raise JudgeFailed("the case is too long for the judge, and its notes on it were no shorter")
            return [replace(question, background=notes)]
        first, second = self._halves(question.body)
        earlier = [block._replace(id=None) for block in first if question.in_order]
        return [
            replace(question, body=first),
            replace(question, body=second, background=[*question.background, *earlier]),
        ]

    async def _condense(self, blocks: Sequence[Block], focus: list[Block]) -> list[Block]:
        words = min(size(blocks) // 25, 1500)
        schema = object_schema({"notes": {"type": "string"}})
        prompt = compose(
            text_of("notes").format(words=max(words, 20)), [*focus, *blocks], schema, reply_tokens=2 * words
        )
        can_split = can_halve(blocks)
        try:
            return [Block("notes", await self._judge.ask(prompt, _read_notes, can_split=can_split))]
        except DryRun:
            self.dry_run = True
            return [Block("notes", "words " * words)]
        except TooLong:
            if not can_split:
                raise
        return [note for half in self._halves(blocks) for note in await self._condense(half, focus)]

    def _halves(self, blocks: Sequence[Block]) -> tuple[Sequence[Block], Sequence[Block]]:
        """A text is masked before it is cut, since half of a secret is not recognised."""
        if len(blocks) == 1:
            blocks = [blocks[0]._replace(text=self._judge.veil.mask(blocks[0].text))]
        return halves(blocks)


def _largest_part(question: Question) -> str | None:
    """The largest of the parts that can still be made smaller."""
    sizes = {}
    if size(question.background) > _SHORTEST_TO_CONDENSE:
        sizes["background"] = 2 * size(question.background)  # early, so that the halves of the rest share the notes
    if can_halve(question.sources):
        sizes["sources"] = size(question.sources)
    if can_halve(question.body, shortest=_SHORTEST_JUDGED_TO_CUT):
        sizes["body"] = size(question.body)
    return max(sizes, key=sizes.__getitem__, default=None)


def _focus(question: Question) -> list[Block]:
    """What notes are for: the prompt's opening paragraph, and the criteria or goal if they are short."""
    texts = [text_of(question.prompt).partition("\n\n")[0]]
    if not question.in_order and size(question.body) < 2000:
        texts += [block.text for block in question.body]
    return [Block("focus", text) for text in texts]


def _prompt(question: Question, ids: list[int]) -> Prompt:
    """Verdicts are keyed by id, not listed, so that a schema alone can demand one for each."""
    fields: dict[str, Any] = {"why": {"type": "string"}}
    example: dict[str, object] = {"why": "..."}
    if question.extra:
        fields[question.extra] = {"type": "string" if question.extra == "quote" else "integer"}
        example[question.extra] = "..." if question.extra == "quote" else 0
    fields["verdict"] = {"type": "string", "enum": list(question.labels)}
    example["verdict"] = "..."
    schema = object_schema({str(number): {"$ref": "#/$defs/verdict"} for number in ids})
    schema["$defs"] = {"verdict": object_schema(fields)}
    span = str(ids[0]) if len(ids) == 1 else f"{ids[0]} to {ids[-1]}"
    form = text_of("verdicts").format(ids=span, example=json.dumps({ids[0]: example}))
    blocks = [*question.sources, *question.background, *question.body]
    reply_tokens = len(ids) * (70 if question.extra == "quote" else 40)
    return compose(f"{text_of(question.prompt)}\n\n{form}", blocks, schema, reply_tokens=reply_tokens)


def _read(ids: list[int], labels: tuple[str, ...], reply: dict[str, Any]) -> dict[int, _Verdict]:
    with suppress(ValueError):
        [wrapped] = reply.values()  # with no schema to hold it, a model may put the object under a key of its own
        if isinstance(wrapped, dict) and str(ids[0]) in wrapped:
            reply = wrapped
    if missing := [str(number) for number in ids if not reply.get(str(number))]:
        raise BadReply(f"the reply gave {len(ids) - len(missing)} of {len(ids)} verdicts, none for id {missing[0]}")
    if len(reply) > len(ids):
        raise BadReply("the reply gave verdicts for ids that were not asked about")
    verdicts = {number: msgspec.convert(reply[str(number)], _Verdict, strict=False) for number in ids}
    for said in verdicts.values():
        said.verdict = said.verdict.strip().lower().replace(" ", "_")
        if said.verdict not in labels:
            raise BadReply(f"a verdict was not one of {', '.join(labels)}: {said.verdict[:40]!r}")
    return verdicts


def _read_notes(reply: dict[str, Any]) -> str:
    notes = msgspec.convert(reply, _Notes).notes
    if not notes.strip():
        raise BadReply("the notes were empty")
    return notes


SHORTEST_TO_CUT = 600
_OVERLAP = 150
_TAG_CHARS = 50
_VERDICT_CHARS = 200


def size(blocks: Sequence[Block]) -> int:
    """The room that the blocks and their verdicts take, in characters."""
    return sum(len(block.text) + _TAG_CHARS + (_VERDICT_CHARS if block.id else 0) for block in blocks)


def can_halve(blocks: Sequence[Block], *, shortest: int = SHORTEST_TO_CUT) -> bool:
    return len(blocks) > 1 or any(len(block.text) > shortest for block in blocks)


def halves(blocks: Sequence[Block]) -> tuple[Sequence[Block], Sequence[Block]]:
    if len(blocks) > 1:
        ends = list(accumulate(size([block]) for block in blocks))
        middle = min(range(1, len(blocks)), key=lambda count: abs(2 * ends[count - 1] - ends[-1]))
        return blocks[:middle], blocks[middle:]
    [block] = blocks
    text, middle = block.text, len(block.text) // 2
    overlap = min(_OVERLAP, middle // 4)
    # At a space where there is one, as half of a number would read as another number.
    end = max(text.find(" ", middle + overlap, middle + 2 * overlap), middle + overlap)
    space = text.rfind(" ", middle - 2 * overlap, middle - overlap)
    start = space + 1 if space >= 0 else middle - overlap
    return [block._replace(text=text[:end])], [block._replace(text=text[start:])]
