"""A metric is frozen settings and a way to measure a case: in code, by asking a judge, or either."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from spanscore_collector.case import Case
from spanscore_scorer.result import Result

if TYPE_CHECKING:
    from spanscore_scorer.judging.client import Consultation

LOCAL_MODEL = "local_model"
"""The key under which a score's settings name `LocalMetric.local_model`."""


class Metric(BaseModel, ABC):
    """Settings are checked at construction. A metric keeps no state, so one instance serves many cases at once."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    version: ClassVar[int] = 1
    """Raise it when the same case would get another result: stored scores are then made again."""
    conversational: ClassVar[bool] = False
    """True if it only makes sense for whole conversations; stored traces are then scored by session."""

    name: str = Field(min_length=1)
    threshold: float = Field(default=1.0, gt=0, le=1)
    """The lowest score that passes."""


class LocalMetric(Metric):
    """The base of a metric that is computed on this machine, by `measure`."""

    local_model: ClassVar[str | None] = None
    """Names the trained model that `measure` runs, if any. It is part of a score's identity, and marks it as slow."""

    @abstractmethod
    def measure(self, case: Case) -> Result:
        """Gives `scored(...)` or `not_applicable(...)`. An exception becomes that case's error."""


class JudgedMetric(Metric):
    """The base of a metric that puts questions to a judge, in `ask`."""

    prompts: ClassVar[tuple[str, ...]] = ()
    """The names of the prompt files that it uses. Their versions are part of a score's identity."""

    @abstractmethod
    async def ask(self, case: Case, judge: "Consultation") -> Result:
        """Gives `scored(...)` or `not_applicable(...)`, by what the judge answers."""


class DualMetric(LocalMetric, JudgedMetric):
    method: Literal["local", "judge"] | None = None
    """By default the judge if one is named, else local. Every score says which it was."""
