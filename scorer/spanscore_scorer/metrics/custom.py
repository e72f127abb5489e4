"""Turns the user's own function into a metric."""

import inspect
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, overload

from pydantic import Field, computed_field

from spanscore_collector.case import Case, digest
from spanscore_scorer.calling.user_loop import UserLoop
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.result import Result, Stage, not_applicable, scored

Measure = Callable[[Case], Any]

_loop = UserLoop()


class FunctionMetric(LocalMetric):
    function: Measure = Field(exclude=True)
    stage: Stage = "generation"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def source_digest(self) -> str | None:
        """Part of the settings, so that a baseline made with another version of the function is refused."""
        try:
            return digest(inspect.getsource(self.function).encode())
        except (OSError, TypeError):  # typed at a prompt, or not a Python function
            return None

    def measure(self, case: Case) -> Result:
        value = self.function(case)
        if inspect.iscoroutine(value):
            value = _loop.run(value)
        if isinstance(value, Result):
            return value
        value, reason = value if isinstance(value, tuple) else (value, f"{self.name} returned {value}")
        if value is None:
            return not_applicable(str(reason))
        value = value.item() if hasattr(value, "item") else value  # a numpy scalar
        if not isinstance(value, Real):
            raise TypeError(f"returned {type(value).__name__}; return a bool, a number from 0 to 1, or None")
        return scored(
            float(value),
            passed=float(value) >= self.threshold,
            reason=str(reason),
            span_ids=[case.answer_span_id],
            stage=self.stage,
        )


@overload
def custom_metric(function: Measure, /) -> FunctionMetric: ...
@overload
def custom_metric(
    *, name: str | None = None, threshold: float = 1.0, stage: Stage = "generation"
) -> Callable[[Measure], FunctionMetric]: ...
def custom_metric(
    function: Measure | None = None, /, *, name: str | None = None, threshold: float = 1.0, stage: Stage = "generation"
) -> Any:
    """Decorates a function of a `Case`.

    It returns a bool, a number from 0 to 1 or None (not applicable), alone or paired with a reason; or a `Result`.
    """
    if function is None:
        return partial(custom_metric, name=name, threshold=threshold, stage=stage)
    name = name or getattr(function, "__name__", type(function).__name__)
    return FunctionMetric(function=function, name=name, threshold=threshold, stage=stage)
