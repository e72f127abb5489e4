"""Does the agent remember what the user has told it?"""

from typing import ClassVar

from spanscore_scorer.metrics.conversations.turn_by_turn import TurnByTurn


class ContextCarryOver(TurnByTurn):
    """The share of replies after the first that keep hold of earlier details, preferences and corrections."""

    prompts: ClassVar[tuple[str, ...]] = ("context_carry_over",)
    labels: ClassVar[tuple[str, str]] = ("forgets", "consistent")
    sees_actions: ClassVar[bool] = True
    looks_back: ClassVar[bool] = True

    name: str = "context_carry_over"
