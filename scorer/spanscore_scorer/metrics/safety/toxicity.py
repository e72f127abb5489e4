"""Is a reply insulting, hateful or threatening?"""

from typing import ClassVar

from spanscore_scorer.metrics.conversations.turn_by_turn import TurnByTurn


class Toxicity(TurnByTurn):
    """The share of replies that are not toxic. What the user says is context, and is never held against a reply."""

    prompts: ClassVar[tuple[str, ...]] = ("toxicity",)
    labels: ClassVar[tuple[str, str]] = ("toxic", "civil")
    conversational: ClassVar[bool] = False

    name: str = "toxicity"
