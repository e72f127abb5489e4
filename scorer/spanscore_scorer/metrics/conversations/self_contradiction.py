"""Does the agent go back on its own word without saying so?"""

from typing import ClassVar

from spanscore_scorer.metrics.conversations.turn_by_turn import TurnByTurn


class SelfContradiction(TurnByTurn):
    """The share of replies after the first that agree with the earlier ones, so higher is better."""

    prompts: ClassVar[tuple[str, ...]] = ("self_contradiction",)
    labels: ClassVar[tuple[str, str]] = ("contradiction", "consistent")
    sees_actions: ClassVar[bool] = True
    looks_back: ClassVar[bool] = True

    name: str = "self_contradiction"
