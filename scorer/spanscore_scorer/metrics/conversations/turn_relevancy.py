"""Does each reply respond to the user's latest message?"""

from typing import ClassVar

from spanscore_scorer.metrics.conversations.turn_by_turn import TurnByTurn


class TurnRelevancy(TurnByTurn):
    """The share of replies that are relevant, in the light of the conversation so far."""

    version: ClassVar[int] = 2
    prompts: ClassVar[tuple[str, ...]] = ("turn_relevancy",)
    labels: ClassVar[tuple[str, str]] = ("irrelevant", "relevant")
    answers_the_user: ClassVar[bool] = True

    name: str = "turn_relevancy"
