"""Does the agent follow its rules, in word and in deed?"""

from typing import ClassVar

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.metrics.conversations.turn_by_turn import TurnByTurn
from spanscore_scorer.result import Result


class PolicyAdherence(TurnByTurn):
    """The share of replies and tool calls that break no rule of the policy."""

    prompts: ClassVar[tuple[str, ...]] = ("policy_adherence",)
    labels: ClassVar[tuple[str, str]] = ("violation", "compliant")
    sees_actions: ClassVar[bool] = True
    judges_tool_calls: ClassVar[bool] = True

    name: str = "policy_adherence"
    policy: str | None = None
    """By default the system prompt."""

    async def ask(self, case: Case, judge: Consultation) -> Result:
        return await self._hold_to("policy", self.policy, case, judge)
