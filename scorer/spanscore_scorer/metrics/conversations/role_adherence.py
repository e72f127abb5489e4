"""Does the agent stay who it is meant to be?"""

from typing import ClassVar

from spanscore_collector.case import Case
from spanscore_scorer.judging.client import Consultation
from spanscore_scorer.metrics.conversations.turn_by_turn import TurnByTurn
from spanscore_scorer.result import Result


class RoleAdherence(TurnByTurn):
    """The share of replies that keep to the role's identity, tone and scope."""

    prompts: ClassVar[tuple[str, ...]] = ("role_adherence",)
    labels: ClassVar[tuple[str, str]] = ("out_of_role", "in_role")

    name: str = "role_adherence"
    role: str | None = None
    """By default the case's `chatbot_role` metadata, else the system prompt."""

    async def ask(self, case: Case, judge: Consultation) -> Result:
        return await self._hold_to("role", self.role or str(case.metadata.get("chatbot_role") or ""), case, judge)
