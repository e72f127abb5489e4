"""Did the agent get done what the user wanted?"""

from typing import ClassVar

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.questions import Question, decide
from spanscore_scorer.judging.tally import tally, unless_gap
from spanscore_scorer.judging.transcript import (
    instructions,
    outcome,
    request_gap,
    transcript,
    transcript_gap,
    user_messages,
)
from spanscore_scorer.metric import JudgedMetric
from spanscore_scorer.result import Result, not_applicable

_POINTS = {"not_completed": 0, "partly_completed": 0.5, "completed": 1, "no_task": None}


class TaskCompletion(JudgedMetric):
    """1, 0.5 or 0, by what the tools did. The goal is the golden's expected outcome, else what the user asked for."""

    version: ClassVar[int] = 2
    prompts: ClassVar[tuple[str, ...]] = ("task_completion",)

    name: str = "task_completion"

    async def ask(self, case: Case, judge: Consultation) -> Result:
        goal, scenario = case.expected.outcome, case.expected.scenario
        if not (goal or scenario or user_messages(case)):
            return not_applicable("the user's request was not recorded", evidence_missing=True)
        record = transcript(case)
        if (last := outcome(record)) is None:
            return not_applicable("neither an answer nor an action was recorded", evidence_missing=True)
        question = Question(
            "task_completion",
            tuple(label for label in _POINTS if label != "no_task" or not (goal or scenario)),
            [last._replace(tag="goal", text=goal or "Whatever the user asked for.", attributes="")],
            background=[*instructions(case), *([Block("scenario", scenario)] if scenario else []), *record],
            extra="step",
        )
        result = tally(await decide(judge, question), _POINTS, threshold=self.threshold, noun="goals")
        result = unless_gap(result, None if goal or scenario else request_gap(case), passed=True)
        return unless_gap(result, transcript_gap(case), passed=False)
