"""What the conversation metrics share: one verdict on each reply, read in the light of all that came before it."""

from typing import ClassVar

from msgspec import structs

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.questions import Finding, Question, decide
from spanscore_scorer.judging.tally import tally, unanswered, unless_gap
from spanscore_scorer.judging.transcript import instructions, request_gap, transcript, transcript_gap
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable


class TurnByTurn(JudgedMetric):
    """The score is the share of replies that get the good verdict."""

    conversational: ClassVar[bool] = True
    labels: ClassVar[tuple[str, str]]
    """The bad verdict and the good one."""
    sees_actions: ClassVar[bool] = False
    judges_tool_calls: ClassVar[bool] = False
    looks_back: ClassVar[bool] = False
    """It compares a reply with earlier ones, so the first is not judged."""
    answers_the_user: ClassVar[bool] = False
    """It holds a reply to the user's message. So that has to be known, and a crash in place of a reply is a fault."""

    async def ask(self, case: Case, judge: Consultation) -> Result:
        return await self._review(case, judge, [])

    async def _hold_to(self, tag: str, given: str | None, case: Case, judge: Consultation) -> Result:
        """Checks the replies against a standard: the one given, else the system prompts in the trace."""
        standard = [Block(tag, given)] if given and given.strip() else instructions(case, tag)
        if not standard:
            return not_applicable(f"no {tag} was given, and no system prompt was recorded", evidence_missing=True)
        cut = any(block.attributes for block in standard)
        result = await self._review(case, judge, standard)
        return unless_gap(result, "the system prompt was cut when it was recorded" if cut else None, passed=True)

    async def _review(self, case: Case, judge: Consultation, standard: list[Block]) -> Result:
        blocks = transcript(case, actions=self.sees_actions)
        replies = [block for block in blocks if block.tag in ("reply", "earlier_reply")]
        findings = unanswered(case, self.labels[0]) if self.answers_the_user else []
        if not findings and not any(block.tag == "reply" for block in replies):
            return not_applicable("no reply was recorded", evidence_missing=True)
        if self.looks_back and len(replies) < 2:
            return unless_gap(not_applicable("there is only one reply"), transcript_gap(case), passed=True)
        tags = ("reply", "tool_call") if self.judges_tool_calls else ("reply",)
        question = Question(
            self.prompts[0],
            self.labels,
            blocks,
            judged=lambda block: block.tag in tags and not (self.looks_back and block is replies[0]),
            sources=standard,
            in_order=True,
        )
        findings += [_as_a_choice(finding) for finding in await decide(judge, question)]
        noun = "replies and tool calls" if self.judges_tool_calls else "replies"
        result = tally(findings, {self.labels[0]: 0, self.labels[1]: 1}, threshold=self.threshold, noun=noun)
        gap = transcript_gap(case) or (request_gap(case) if self.answers_the_user else None)
        return unless_gap(result, gap, passed=True)


def _as_a_choice(finding: Finding) -> Finding:
    """A call that should not have been made is a fault of choice, even if it then failed."""
    if finding.block.tag != "tool_call":
        return finding
    return structs.replace(finding, block=finding.block._replace(stage="tool_choice"))
