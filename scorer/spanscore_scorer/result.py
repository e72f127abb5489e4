"""What a metric says about a case, and the record that is kept of it."""

from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, get_args

from msgspec import Struct, structs

from spanscore_scorer.tabular import Table

if TYPE_CHECKING:
    import pandas

Status = Literal["scored", "not_applicable", "error"]
Stage = Literal["retrieval", "tool_choice", "tool_arguments", "tool_execution", "loop", "generation"]
STAGES: tuple[Stage, ...] = get_args(Stage)
"""In pipeline order: a failed case is blamed on the earliest."""
MODEL_MISSING = "model_missing"


class Result(Struct, frozen=True, kw_only=True, gc=False):
    """Make one with `scored`, `not_applicable` or `errored`."""

    status: Status
    score: float | None = None
    passed: bool | None = None
    reason: str
    span_ids: tuple[str, ...] = ()
    """On a failure the spans to blame, the first faulty one first; otherwise the spans that were checked."""
    stage: Stage | None = None
    turn: int | None = None
    """In a conversation, the first turn that went wrong, from 1."""
    evidence_missing: bool = False
    """Not applicable because the trace lacks something that it should have. Such a result never passes a gate."""
    details: dict[str, Any] | None = None
    """Findings as JSON data, such as the verdict on each claim."""

    def __post_init__(self) -> None:
        if self.status != "scored":
            if self.score is not None or self.passed is not None:
                raise ValueError(f"a result that is {self.status} has no score")
        elif self.score is None or self.passed is None or not 0 <= self.score <= 1:  # also refuses NaN
            raise ValueError(f"a score lies between 0 and 1, got {self.score}")


class Score(Result, frozen=True, kw_only=True):
    """A result, with what it is about and how it was made."""

    case_id: str
    metric: str
    method: str
    """"local" or "judge"."""
    case_digest: str
    expected_digest: str | None = None
    """Identifies the golden's expectations, if the case had any."""
    metric_key: str
    """A digest of the metric's version, its settings and the judge."""
    settings: dict[str, Any]
    trace_id: str | None = None
    session_id: str | None = None
    judge_model: str | None = None
    prompt_version: str | None = None
    judge_input_tokens: int | None = None
    judge_output_tokens: int | None = None
    judge_cost: float | None = None


PROVISIONAL_KEY = "provisional-"
"""Starts the stored `metric_key` of a provisional score, so that no search for fresh scores finds it."""


class Scores(list[Score]):
    """A list that also shows as a table."""

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each score, with all its fields."""
        first = ("case_id", "metric", "method")
        return self._table([*first, *(name for name in Score.__struct_fields__ if name not in first)]).to_pandas()

    def _repr_html_(self) -> str | None:
        return self._table(["case_id", "metric", "status", "score", "passed", "stage", "reason"]).to_html() or None

    def _table(self, columns: list[str]) -> Table:
        return Table(columns, list(map(attrgetter(*columns), self)))


def scored(
    score: float,
    *,
    passed: bool,
    reason: str,
    span_ids: Iterable[str | None] = (),
    stage: Stage | None = None,
    turn: int | None = None,
    details: dict[str, Any] | None = None,
) -> Result:
    """`stage` and `turn` are kept only for a failure."""
    return Result(
        status="scored",
        score=float(score),
        passed=bool(passed),
        reason=reason,
        span_ids=tuple(dict.fromkeys(filter(None, span_ids))),
        stage=None if passed else stage,
        turn=None if passed else turn,
        details=details,
    )


def not_applicable(reason: str, *, evidence_missing: bool = False, details: dict[str, Any] | None = None) -> Result:
    """The reason says what was missing."""
    return Result(status="not_applicable", reason=reason, evidence_missing=evidence_missing, details=details)


def provisional(result: Result) -> Result:
    """Marks a result that was made without the metric's model. It is not reused, as the model may come."""
    return structs.replace(result, details={**(result.details or {}), MODEL_MISSING: True})


def is_provisional(result: Result) -> bool:
    return result.details is not None and result.details.get(MODEL_MISSING) is True


def errored(reason: str) -> Result:
    return Result(status="error", reason=reason)
